"""A process that starts, makes whole calls and exits, while another is held inside one call."""

from contextlib import suppress

from rollcheck.model import calls
from rollcheck.model.calls import Call, Interlude, Outcome, Overlapping
from rollcheck.model.conversation import Thread
from rollcheck.model.observations import Called
from rollcheck.model.threads import Threads
from rollcheck.targets.child import Gone
from rollcheck.targets.store import Store


class Rival:
    """It does as much of what the fault asks as the model can judge beside the held call."""

    def __init__(
        self, fault: Overlapping, store: Store, model: Threads, thread: Thread | None, held: Call
    ) -> None:
        self.fault, self.first, self.held = fault, store, held
        self.script = model.script(prompt=None if fault.other == "compact" else "plain")
        sound = (
            thread and thread.saved and not (thread.archived or thread.outdated or thread.forfeit)
        )
        self.thread = thread if sound and fault.other != "start" else None  # Else it starts one.
        self.made: list[tuple[Call, Outcome]] = []
        self.interlude = Interlude(fault.at, self._act, disturbs=True)
        self.store = store.on(store.storage)
        with suppress(Gone):
            self.store.connect()

    def _act(self) -> None:
        if self.thread is None:
            ref = self._call(calls.Start()).thread
            if ref and self.script.prompt:
                self._call(calls.Converse(ref, self.script))
        else:
            resumed = self._call(calls.Resume(self.thread.ref)).status == "ok"
            if resumed and (change := self._change(self.thread)):
                self._call(change)
        self.store.stop(None)

    def _call(self, call: Call) -> Outcome:
        self.made.append((call, self.store.call_beside(call)))
        return self.made[-1][1]

    def _change(self, thread: Thread) -> Call | None:
        held, claims, other = self.held, self.store.claims, self.fault.other
        converse = calls.Converse(thread.ref, self.script)
        if isinstance(held, calls.Resume) and not thread.loaded:
            if other == "revert" and "revert" in claims.capabilities and not thread.legacy:
                ended = [] if thread.untold or thread.damaged else thread.ended_turns()
                return calls.Revert(thread.ref, ended[-1]) if ended else None
            compacts = other == "compact" and claims.summarises_all
            has_history = all(state.history for state in thread.live)
            return converse if other == "turn" or (compacts and has_history) else None
        if other != "turn" or not isinstance(held, calls.Converse):
            return None
        if claims.second_writer != "shared" or len(thread.live) > 1 or thread.live[0].unseen:
            return None
        asked = bool(self.first.player.requests) and "concurrent-compaction" in claims.capabilities
        return converse if held.script.prompt or asked else None

    def observations(self) -> list[Called]:
        """An error is allowed. A hang is not, nor a resume of a thread that the first holds."""
        locks = self.store.claims.second_writer == "refused"
        holds = locks and isinstance(self.held, calls.Converse) and not self.first.may_exit
        seen = []
        for call, outcome in self.made:
            answered = isinstance(call, calls.Resume) and outcome.status in ("ok", "refused")
            seen.append(Called(self.thread, call, outcome, rival=holds and answered, second=True))
        return seen
