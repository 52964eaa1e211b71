"""Does what steps ask: makes each call on a store, tells the model, and has the result checked.

`model.runner` says what each public method is for.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from attrs import Factory, define, evolve, frozen

from rollcheck.faults.storage.base import Disturbed
from rollcheck.faults.storage.images import Image
from rollcheck.faults.storage.points import Points
from rollcheck.model import calls, phrases
from rollcheck.model.calls import END, Call, Clock, Fault, Outcome, Overlapping, Strike, met
from rollcheck.model.claims import Death, Policy
from rollcheck.model.codex.observations import CommitSeen
from rollcheck.model.conversation import Thread
from rollcheck.model.errors import HarnessError
from rollcheck.model.observations import Called, HistorySeen
from rollcheck.model.runner import Edit, Runner
from rollcheck.model.script import Script
from rollcheck.model.step import Step
from rollcheck.model.threads import Threads
from rollcheck.stateful_tests.operations import Turn
from rollcheck.stateful_tests.running.checker import Checker
from rollcheck.stateful_tests.running.harms import harms_of, two_writers
from rollcheck.stateful_tests.running.observer import Observer
from rollcheck.stateful_tests.running.overlap import Rival
from rollcheck.targets.store import Exited, ReadFailed, Store


class Stranded(Exception):
    """The store can start no thread, and that is no fault of its own or has been noted."""


class CutShort(Exception):
    """A fault has taken the thread from a step that meant to go on with it."""


@define
class Injected:
    fault: Fault
    step: str  # The one that asked for it. The recovery's own death has none.
    fired: bool = False


class Swept(NamedTuple):
    """A call whose crash images are still to be checked."""

    before: Observer
    called: Called
    points: Points


class Copied(NamedTuple):
    """A copy of the storage that is still to be checked."""

    then: Observer
    image: Image
    check: Callable[[Runner], object]


@frozen
class StoreRunner(Runner):
    stores: list[Store]  # The one that takes the calls, and any second process's.
    observer: Observer  # With the model and the checker.
    swept: list[Swept] = Factory(list)
    copied: list[Copied] = Factory(list)
    faults: tuple[Injected, ...] = ()
    fault_step: str = ""  # The innermost that is under way.
    passed: list[str] = Factory(list)  # The points of the step's calls so far.
    is_rival: bool = False

    @property
    def store(self) -> Store:
        return self.stores[0]

    @property
    def model(self) -> Threads:
        return self.observer.model

    @property
    def checker(self) -> Checker:
        return self.observer.checker

    @property
    def capabilities(self) -> frozenset[str]:
        return self.store.claims.capabilities

    # Steps and their faults

    def run(self, step: Step | None) -> None:
        step = step or Turn()
        taken = None
        with suppress(CutShort):
            taken = step.run(evolve(self, fault_step=step.name) if step.fault else self)
        self.model.trim()
        if taken is not False:
            self.checker.coverage.count(step)
            if step.fault:
                self.blame(step.name)

    def under(self, fault: Fault) -> "StoreRunner":
        if not self.faults:
            self.passed.clear()
        return evolve(self, faults=(*self.faults, Injected(fault, self.fault_step)))

    def spared(self) -> "StoreRunner":
        return evolve(self, faults=(), passed=[])

    @property
    def fired(self) -> bool:
        return self.faults[-1].fired

    def blame(self, fault: str) -> None:
        self.checker.blame(fault)

    def miss(self, why: str) -> None:
        self.checker.misses[len(self.checker.steps)] = why

    # Operations

    def pick(self, age: int) -> Thread | None:
        return self.model.pick(age)

    def thread(self, age: int) -> Thread:
        while thread := self.pick(age):
            if thread.loaded or self.spared().resume(thread):
                return thread
        return self.started()

    def renew(self, thread: Thread) -> None:
        self.model.renew(thread)

    def started(self) -> Thread:
        if self.spared().call(None, calls.Start()).status != "ok":
            raise Stranded
        return self.model.followed[-1]

    def converse(self, thread: Thread, **options: Any) -> Outcome:
        for each in self.faults:
            if isinstance(each.fault, str):  # A mishap, which needs a compaction to befall.
                options["mishap"] = each.fault
                if options.get("prompt", "plain") and "auto-compaction" in self.capabilities:
                    options["overflow"] = options.get("overflow") or "tool"
        return self.call(thread, calls.Converse(thread.ref, self.model.script(**options)))

    def call(self, thread: Thread | None, call: Call) -> Outcome:
        store, model, checker = self.store, self.model, self.checker
        lost = thread and not thread.loaded and not isinstance(call, calls.Resume)
        if lost and any(each.fired for each in self.faults):
            raise CutShort
        faults, beside = self._faults_for(thread, call)
        points = Points(faults, tuple(self.passed))
        deadly = any(each.strike.death and each.name != END for each in points.countdowns)
        image = store.storage.image() if deadly and store.claims.retains is None else None
        outcome = store.call(call, points)
        if beside:
            beside.store.stop("kill")
        rival = self.is_rival and isinstance(call, calls.Resume)
        excused = model.forfeit or (thread is not None and thread.outdated)
        called = Called(thread, call, outcome, rival, excused, self.is_rival)
        checker.thread = thread
        self._require_some_work(called)
        self._count(points, called, beside)
        if points.looks:
            self.swept.append(Swept(self.observer.twin(), called, points))
        if image and thread and outcome.death and any(each.summary for each in outcome.requests):
            self._rehearse(thread, call, image)
        for seen in (called, *map(CommitSeen, outcome.commits)):
            checker.check(seen)
        if not (rival or (beside and self._overlap(called, beside))):
            self._follow(called)
        if beside and thread and thread.outdated:  # Only a new process must show both.
            checker.harms.append(two_writers(thread.ref))
            self.stop("kill")
        checker.verdict(died=outcome.status == "died" and not outcome.struck)
        return outcome

    def _faults_for(self, thread: Thread | None, call: Call) -> tuple[list[Fault], Rival | None]:
        faults, rival = list[Fault](), None
        for each in self.faults:
            if not isinstance(each.fault, Overlapping):
                faults.append(each.fault)
            elif not (each.fired or rival):
                rival = Rival(each.fault, self.store, self.model, thread, call)
                faults.append(rival.interlude)
        return faults, rival

    def _overlap(self, called: Called, rival: Rival) -> bool:
        """Returns whether the model has taken the call, together with the rival's."""
        beside = rival.observations()
        for seen in beside:
            self.checker.check(seen)
        if called.thread and not all(isinstance(each.call, calls.Resume) for each in beside):
            self.observer.forget(called.thread)
        if (taken := self.model.overlap(called, beside)) and called.outcome.death:
            self.stop(called.outcome.death)
        return taken

    def _require_some_work(self, called: Called) -> None:
        call, outcome = called.call, called.outcome
        if outcome.status != "died" or outcome.struck or self.faults or self.checker.faults:
            return
        plain = not isinstance(call, calls.Converse) or call.script == Script(call.script.number)
        if plain and self.model.turns <= 1:
            self.store.storage.vouch()
            raise HarnessError(f"the target failed before it had done any work: {outcome.message}")

    def _count(self, points: Points, called: Called, rival: Rival | None) -> None:
        self.passed.extend(points.passed if END in points.passed else [*points.passed, END])
        for each in self.faults:
            fault = rival.interlude if rival and each.fault is rival.fault else each.fault
            if fault in points.fired or (isinstance(fault, str) and met(fault, called.outcome)):
                each.fired = True
                self.checker.coverage.reached.add(points.fired.get(fault))
                if each.step:
                    self.blame(each.step)
                if isinstance(fault, Strike):
                    self.model.strike(fault, points.fired[fault])
                    if each.step:
                        self.checker.count_strike(fault, points.fired[fault])

    def _follow(self, called: Called) -> None:
        """Tell the model, and look at each thread that the call has changed or made."""
        thread, outcome, newest = called.thread, called.outcome, self.pick(0)
        earlier = self.observer.views.get(thread.ref) if thread else None
        for seen in self.apply(called):
            self.checker.check(seen)
        if thread and not thread.outdated:
            self.observer.rollouts.see_installs(self.store, thread, outcome)
        for each in (thread, self.pick(0) if self.pick(0) not in (newest, thread) else None):
            if each and each.loaded and not each.outdated:
                self.checker.verdict()
                with self.reading():
                    self.observer.look(self.store, each, called, earlier)

    def apply(self, called: Called, binding: bool = True) -> list[HistorySeen]:
        thread, call, outcome = called.thread, called.call, called.outcome
        if thread and not isinstance(call, calls.Resume | calls.Fork):
            self.observer.forget(thread)
        unnamed = isinstance(call, calls.Start | calls.Fork) and outcome.thread is None
        before = self.model.followed[:]
        shown = self.model.apply(called, self._listed() if unnamed else (), binding)
        if outcome.fell:
            made = [each.ref for each in self.model.followed if each not in before]
            self.checker.harms += harms_of(called, made)
        if outcome.death or outcome.status == "died":
            for other in self.stores[1:]:
                other.stop("kill")
            self.accept_logs(outcome.death, torn=outcome.status == "died" or outcome.struck)
        return shown

    def _listed(self) -> list[str]:
        while "thread-list" in self.capabilities:  # If the process has exited, the next is asked.
            with self.reading():
                return self.store.threads()
        return []

    def _rehearse(self, thread: Thread, call: Call, before: Image) -> None:
        """Learn what a compaction that a death has struck would have kept."""
        left, model = self.store.storage.image(), self.model.copy()
        unstruck = model.followed[self.model.followed.index(thread)]
        with suppress(ReadFailed, Disturbed), self.store.opened(before) as store:
            if store.call(calls.Resume(thread.ref)).status == "ok":
                model.apply(Called(unstruck, call, store.call(call)), binding=False)
                unstruck.show(store.history(thread.ref), "read", binding=False)
                thread.learn(unstruck)
        self.store.replace(left)

    # Processes

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except Exited:
            self.stop("kill")

    def stop(self, death: Death | None, unsynced: str = "lost") -> None:
        running = any(each.process for each in self.stores)
        self._stop_second(death and "kill")
        self.model.stop(death, saved=self.store.stop(death, unsynced))
        if death == "power-loss":
            self.checker.note(f"power cut, {phrases.UNSYNCED[unsynced]}")
        elif running:
            self.checker.note(death or "exit")
        self.accept_logs(death, torn=False)

    def accept_logs(self, death: Death | None, torn: bool = True) -> None:
        """Take each as it is, if the death may have changed it."""
        for thread in self.model.followed:
            if torn or (death == "power-loss" and (self.model.forfeit or not thread.current)):
                self.observer.rollouts.update(self.store, thread)

    def _second(self) -> Store:
        """One with no process starts afresh, under the claims of today."""
        if not (self.stores[1:] and self.stores[1].process):
            self.stores[1:] = [self.store.on(self.store.storage)]
        return self.stores[1]

    def _stop_second(self, death: Death | None) -> None:
        for second in self.stores[1:]:
            self.model.stop(death, second.stop(death), alone=self.model.process ^ 1)

    def hand_over(self, end: str) -> None:
        self.checker.note(f"another process takes over, and this one {end}")
        self.stores[:] = self._second(), self.store
        self.model.process ^= 1
        if end != "stays":
            self._stop_second("kill" if end == "dies" else None)

    @contextmanager
    def rival(self, thread: Thread) -> Iterator["StoreRunner | None"]:
        if not thread.saved or self.store.may_exit or self._second().may_exit:
            yield None
            return
        self.blame(self.fault_step)
        turns = self.model.turns
        yield evolve(self, stores=[self._second(), self.store], is_rival=True)
        if self.model.turns > turns:
            self._stop_second(None)
            self.checker.note("the second process exits")
            self.model.share(thread)
            self.checker.harms.append(two_writers(thread.ref))

    # Surroundings

    def set_clock(self, back: int, still: bool) -> None:
        storage, model = self.store.storage, self.model
        if model.clock is None and storage.clock_needs_restart:
            self.stop(None)
        behind = back + (model.clock.behind if model.clock else 0)
        model.clock = Clock(behind, storage.now() if still else None)
        storage.set_clock(model.clock)

    def set_block_size(self, size: int | None) -> None:
        self.stop(None)
        self.store.storage.set_block_size(size)

    # Closed files

    def edit(self, thread: Thread | None, edit: Edit, damaging: bool, untold: bool) -> bool:
        files, observer, edited = self.store.files, self.observer, set()
        own = observer.rollouts.lineage(self.store, thread)[-1:] if thread else []
        for name in [log.name for log in own] if thread else files.line_logs():
            if (data := edit(old := files.storage.read(name))) is not None:
                files.storage.write(name, data)
                edited.add(name)
                if not data.startswith(old):
                    observer.rewritten()
        if edited:
            self.checker.note("edit the log" if thread else "edit the logs")
            for each in self.model.followed:
                if thread is None or edited & {log.name for log in files.lineage(each.ref)}:
                    self.model.edit(each, damaging, untold and thread in (None, each))
                    observer.forget(each)
            self.accept_logs(None)
        return bool(edited)

    def rewind_projection(self, steps: int) -> bool:
        kept = list(self.observer.projections)
        if len(kept) < 2:
            return False
        self.stop("kill")
        self.store.files.restore_projection(kept[-1 - steps :][0])
        return True

    def delete_projection(self, ordinals: Policy | None = None) -> None:
        self.observer.keep_listings(self.store)
        self.stop("kill")
        self.store.files.restore_projection({})
        self.checker.note("delete the projection")
        if ordinals:
            self.store.claims = self.store.claims._replace(ordinals=ordinals)
            self.observer.rewritten()
            self.accept_logs(None)

    # Further looks

    def on_copy(self, check: Callable[[Runner], object]) -> None:
        then = self.observer.twin()
        then.checker.note("copy the storage, and go on with the copy")
        self.copied.append(Copied(then, self.store.storage.image(), check))

    def read_pages(self, thread: Thread, size: int) -> bool:
        done = self.observer.read_pages(self.store, thread, size)
        self.checker.verdict()
        return done

    def see_threads(self) -> None:
        with self.reading():
            self.observer.see_threads(self.store)
        self.checker.verdict()

    def read_back(self, thread: Thread) -> None:
        self.model.forget(thread)
        self.observer.rollouts.read_back(self.store, thread)
        self.checker.verdict()
