"""The threads of one store, and what every call, death and edit does to them.

This is the model's one entrance for transitions. `Thread` and `Turning` hold the details.
"""

from collections.abc import Hashable, Sequence
from copy import copy
from typing import Any

from rollcheck.model import calls
from rollcheck.model.calls import Outcome, Request, Strike, View
from rollcheck.model.claims import Claims, Death
from rollcheck.model.conversation import Thread
from rollcheck.model.observations import Called, HistorySeen
from rollcheck.model.script import TOKEN, Script, tokens_of, told_cwd
from rollcheck.model.states import State
from rollcheck.model.turns import Turning, declined

THREADS_MAX = 4  # Older threads stay in storage, but no step names them.
Said = tuple[Script, Outcome]


class Threads:
    def __init__(self, claims: Claims) -> None:
        self.claims = claims
        self.followed: list[Thread] = []  # Oldest first.
        self.strangers: frozenset[str] = frozenset()  # Those that are no longer followed.
        self.turns = 0
        self.texts: dict[str, str] = {}  # All that was said, by token.
        self.interrupted = False  # A call that makes a thread was cut short.
        self.sync_failed = False  # In the process that is running.
        self.forfeit = False  # The store has met a death that it does not claim to survive.

    def copy(self) -> "Threads":
        twin = copy(self)
        twin.followed, twin.texts = [each.copy() for each in self.followed], self.texts.copy()
        return twin

    def pick(self, age: int) -> Thread | None:
        return self.followed[-1 - age % len(self.followed)] if self.followed else None

    def script(self, **options: Any) -> Script:
        """That of the next turn."""
        self.turns += 1
        return Script(self.turns, **options)

    def fingerprint(self) -> Hashable:
        """Equal for models that allow the same from now on."""
        threads = (
            (frozenset(t.live), frozenset(t.behind), t.loaded, t.established, t.current, t.failed)
            for t in self.followed
        )
        excuses = ((t.damaged, t.untold) for t in self.followed)
        return self.turns, self.interrupted, self.sync_failed, *threads, *excuses

    # Calls

    def apply(
        self, called: Called, listed: Sequence[str] = (), binding: bool = True
    ) -> list[HistorySeen]:
        """Returns what its requests to the model showed, each beside what was allowed just then.

        `listed` are the store's threads, if the call was to make one and named none.
        """
        thread, call, outcome = called.thread, called.call, called.outcome
        shown = []
        if thread is None or isinstance(call, calls.Fork):
            if not isinstance(call, calls.Exit):
                self._create(called, listed)
        elif isinstance(call, calls.Resume):
            thread.resume(outcome)
            if outcome.status != "ok" and not outcome.struck:
                self.forget(thread)
        elif isinstance(call, calls.Revert):
            thread.undo(lambda state: state.reverted(call.before), outcome)
        elif isinstance(call, calls.RollBack):
            thread.undo(lambda state: state.rolled_back(call.turns), outcome)
        elif isinstance(call, calls.Converse):
            shown = self._converse(thread, call.script, outcome, binding and not thread.outdated)
        if outcome.death or outcome.status == "died":
            self.stop(outcome.death or "kill")
        return shown

    def _converse(
        self, thread: Thread, script: Script, outcome: Outcome, binding: bool
    ) -> list[HistorySeen]:
        shown = []

        def show(request: Request) -> None:
            if binding:
                shown.append(self.seen(thread.copy(), request.view, request.kind, script))
            thread.show(request.view, request.kind, binding)

        self._note(script, outcome)
        Turning(thread, script, outcome).apply(show)
        if not declined(script, outcome):
            thread.conclude(outcome)
        return shown

    def _note(self, script: Script, outcome: Outcome) -> None:
        self.texts |= script.texts
        for request in outcome.requests:
            if found := TOKEN.match(request.summary):
                self.texts[found[1]] = request.summary

    def seen(
        self, thread: Thread, view: View, source: str, script: Script | None = None
    ) -> HistorySeen:
        cwd = told_cwd(view.items) if source == "turn" else None
        return HistorySeen(thread, view, tokens_of(view.items), source, self.texts, script, cwd)

    def _create(self, called: Called, listed: Sequence[str]) -> None:
        """Follow the thread that a call made. A failed call may have left one, which must work."""
        outcome = called.outcome
        if outcome.thread is not None:
            self._follow(called, outcome.thread).current = not outcome.struck
            return
        again, self.interrupted = self.interrupted, True
        known = {*self.strangers, *(thread.ref for thread in self.followed)}
        for ref in (ref for ref in listed if ref not in known):
            if again:  # There is no telling which of the calls has left it.
                self.strangers |= {ref}
            else:
                thread = self._follow(called, ref)
                thread.loaded, thread.established = False, True
                thread.only_listed = outcome.death != "power-loss"

    def _follow(self, called: Called, ref: str) -> Thread:
        source, call = called.thread, called.call
        if source and isinstance(call, calls.Fork):
            thread = source.forked(ref, call.through, call.subagent)
        else:
            thread = Thread(ref, self.claims, call == calls.Start(legacy=True), [State()])
        for other in self.followed[:]:  # The id of a thread that was never saved is free again.
            if other.ref == ref and not other.established:
                self.forget(other)
        thread.forfeit = self.forfeit
        self.followed.append(thread)
        if len(self.followed) > THREADS_MAX:
            self.forget(self.followed[0])
        return thread

    def forget(self, thread: Thread) -> None:
        self.followed.remove(thread)
        self.strangers |= {thread.ref}
        thread.loaded = False

    # Faults

    def strike(self, strike: Strike, point: str) -> None:
        """It has fallen on this point."""
        self.sync_failed |= strike.effect == "error" and ".sync" in point
        self.forfeit |= strike.death not in (None, *self.claims.survives)

    def stop(self, death: Death | None, saved: bool = False) -> None:
        """The process has ended: cleanly if `death` is None, and perhaps with everything saved."""
        self.forfeit |= death not in (None, *self.claims.survives)
        self.sync_failed = False
        for thread in self.followed:
            if saved and thread.loaded and thread.established and not thread.failed:
                thread.acknowledge()
            thread.stop(death)

    def edit(self, thread: Thread, damaging: bool, untold: bool) -> None:
        """A closed log that it is read from has been changed."""
        thread.damaged |= damaging
        thread.untold |= untold

    def share(self, thread: Thread) -> None:
        """Another process has taken a turn, which this one need not see until it resumes."""
        thread.outdated = True

    def overtake(self, thread: Thread, compaction: Said, turns: Sequence[Said]) -> None:
        """Another process has taken these turns while the compaction waited for its summary.

        The summary cannot cover them, so the store must keep them after it, or give it up.
        """
        asked = {token for each in compaction[1].requests for token in tokens_of(each.view.items)}
        noticed = any(f"u{script.number}" in asked for script, _ in turns)  # It asked again.
        for script, outcome in [*turns, compaction] if noticed else [compaction, *turns]:
            abandoned = thread.live if script.prompt is None else []
            self._note(script, outcome)
            Turning(thread, script, outcome).apply()
            thread.live = thread.live + abandoned
        if any(outcome.status == "ok" and outcome.saved for _, outcome in turns):
            thread.acknowledge()
        self.share(thread)
