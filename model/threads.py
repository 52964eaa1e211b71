"""The threads of one store, and what every call, death and edit does to them.

This is the model's one entrance for transitions. `Thread` and `Turning` hold the details.
"""

from collections.abc import Hashable, Sequence
from copy import copy
from typing import Any

from rollcheck.model import calls
from rollcheck.model.calls import Clock, Outcome, Request, Strike, View
from rollcheck.model.claims import Claims, Death
from rollcheck.model.conversation import Thread
from rollcheck.model.observations import Called, HistorySeen
from rollcheck.model.overlaps import interleaved, overtaken
from rollcheck.model.script import TOKEN, Script, tokens_of, told_cwd
from rollcheck.model.states import State
from rollcheck.model.turns import Turning, declined

THREADS_MAX = 4  # The oldest and the newest. The others stay in storage, but no step names them.


class Threads:
    def __init__(self, claims: Claims) -> None:
        self.claims = claims
        self.followed: list[Thread] = []  # Oldest first.
        self.strangers: frozenset[str] = frozenset()  # Those that are no longer followed.
        self.older: frozenset[str] = frozenset()  # Those of them that must still be listed,
        self.deleted: tuple[str, ...] = ()  # and the last few that must never show again.
        self.process = 0  # Which of two takes the calls.
        self.clock: Clock | None = None  # Until it is set.
        self.turns = 0
        self.texts: dict[str, str] = {}  # All that was said, by token.
        self.interrupted = False  # A call that makes a thread was cut short.
        self.sync_failed = False  # In the process that is running.
        self.forfeit = False  # The store has met a death that it does not claim to survive.

    def copy(self) -> "Threads":
        twin = copy(self)
        twin.followed, twin.texts = [each.copy() for each in self.followed], self.texts.copy()
        for each in twin.followed:
            each.texts = twin.texts
        return twin

    @property
    def within_reach(self) -> list[Thread]:
        """Those that no other process holds."""
        return [thread for thread in self.followed if thread.holder in (None, self.process)]

    def pick(self, age: int) -> Thread | None:
        threads = self.within_reach
        return threads[-1 - age % len(threads)] if threads else None

    def renew(self, thread: Thread) -> None:
        """It counts as the newest."""
        self.followed.append(self.followed.pop(self.followed.index(thread)))

    def trim(self) -> None:
        while len(self.followed) > THREADS_MAX:
            self.forget(thread := self.followed[1])
            if thread.due_in_list and not (thread.archived or thread.only_listed):
                self.older |= {thread.ref}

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
        excuses = ((t.ref, t.damaged, t.untold, t.archived, t.holder) for t in self.followed)
        setting = self.deleted, self.process, self.clock
        return self.turns, self.interrupted, self.sync_failed, setting, *threads, *excuses

    # Calls

    def apply(
        self, called: Called, listed: Sequence[str] = (), binding: bool = True
    ) -> list[HistorySeen]:
        """Returns what its requests to the model showed, each beside what was allowed just then.

        `listed` are the store's threads, if the call was to make one and named none.
        """
        thread, call, outcome = called.thread, called.call, called.outcome
        shown = []
        if thread:
            thread.holder = self.process
        if thread is None or isinstance(call, calls.Fork):
            if not isinstance(call, calls.Exit):
                self._create(called, listed)
        elif isinstance(call, calls.Resume):
            thread.resume(outcome)
            if outcome.status != "ok" and not outcome.struck:
                self.forget(thread)
        elif isinstance(call, calls.Revert):
            thread.revert(call.before, outcome)
        elif isinstance(call, calls.RollBack):
            thread.undo(lambda state: state.rolled_back(call.turns), outcome)
        elif isinstance(call, calls.Misdirected):
            if outcome.status != "refused":
                self.forget(thread)
        elif isinstance(call, calls.Archive):
            thread.archive(outcome)
        elif isinstance(call, calls.Delete):
            self._delete(thread, outcome)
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

    def _delete(self, thread: Thread, outcome: Outcome) -> None:
        """A deletion that failed may have left any of it."""
        if outcome.status != "refused" or outcome.struck:
            self.forget(thread)
        if outcome.status == "ok" and outcome.saved and not self.forfeit:
            self.deleted = (*self.deleted[-1:], thread.ref)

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
        if called.thread:
            called.thread.has_forks = True
        if outcome.thread is not None:
            self._follow(called, outcome.thread).current = not outcome.struck
            return
        again, self.interrupted = self.interrupted, True
        self.deleted = ()  # It may have used such an id again.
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
            thread.has_forks = False
        else:
            start = call if isinstance(call, calls.Start) else calls.Start()
            thread = Thread(ref, self.claims, start.legacy, [State()])
            thread.remote = start.remote
        for other in self.followed[:]:  # The id of a thread that was never saved is free again.
            if other.ref == ref and not other.established:
                self.forget(other)
        self.deleted = tuple(each for each in self.deleted if each != ref)
        thread.forfeit, thread.texts, thread.holder = self.forfeit, self.texts, self.process
        self.followed.append(thread)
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

    def stop(self, death: Death | None, saved: bool = False, alone: int | None = None) -> None:
        """The process has ended: cleanly if `death` is None, and perhaps with everything saved.

        So has any other, unless the one of that number has ended `alone`.
        """
        if death not in (None, *self.claims.survives):
            self.forfeit, self.older, self.deleted = True, frozenset(), ()
        self.sync_failed &= alone is not None
        for thread in (t for t in self.followed if alone in (None, t.holder)):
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

    def overlap(self, held: Called, beside: Sequence[Called]) -> bool:
        """A process has made these calls and ended, while another was held in its own.

        Returns whether both wrote to one thread, so that the held call is applied as well.
        """
        thread = None
        for called in beside:
            call, outcome = called.call, called.outcome
            if isinstance(call, calls.Start):
                self._create(called, ())
                thread = self.followed[-1] if outcome.thread else None
            elif isinstance(call, calls.Revert) and (thread := called.thread):
                thread.revert(call.before, outcome)
            elif isinstance(call, calls.Converse):
                if thread is None and held.thread and isinstance(held.call, calls.Converse):
                    self._note(held.call.script, held.outcome)
                    self._note(call.script, outcome)
                    both = interleaved if held.call.script.prompt else overtaken
                    both(held.thread, (held.call.script, held.outcome), (call.script, outcome))
                    self.share(held.thread)
                    return True
                if thread := thread or called.thread:
                    self._converse(thread, call.script, outcome, binding=False)
        if thread:
            thread.stop("kill")
            thread.outdated = thread is held.thread and self.claims.second_writer == "shared"
        return False
