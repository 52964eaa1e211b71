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
        self.fault, self.first, self.held, self.script = fault, store, held, model.script()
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
        else:
            resumed = self._call(calls.Resume(self.thread.ref)).status == "ok"
            ref = self.thread.ref if resumed and self._may_write(self.thread) else None
        if ref:
            self._call(calls.Converse(ref, self.script))
        self.store.stop(None)

    def _call(self, call: Call) -> Outcome:
        self.made.append((call, self.store.call_beside(call)))
        return self.made[-1][1]

    def _may_write(self, thread: Thread) -> bool:
        held, claims = self.held, self.store.claims
        if self.fault.other != "turn":
            return False
        if not isinstance(held, calls.Converse):
            return isinstance(held, calls.Resume) and not thread.loaded
        if claims.second_writer != "shared" or len(thread.live) > 1 or thread.live[0].unseen:
            return False
        asked = bool(self.first.player.requests)
        return bool(held.script.prompt) or (
            asked and "concurrent-compaction" in claims.capabilities
        )

    def observations(self) -> list[Called]:
        """An error is allowed. A hang is not, nor a resume of a thread that the first holds."""
        locks = self.store.claims.second_writer == "refused"
        holds = locks and isinstance(self.held, calls.Converse) and not self.first.may_exit
        seen = []
        for call, outcome in self.made:
            answered = isinstance(call, calls.Resume) and outcome.status in ("ok", "refused")
            seen.append(Called(self.thread, call, outcome, rival=holds and answered))
        return seen
