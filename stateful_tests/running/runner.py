"""Runs steps on one site, keeps the model in step with it, and has everything judged.

Every scenario ends with `settle`, which ends the process and runs the `recovery`. A crash state
goes through the same recovery, on a twin of the runner that is given the crash image for its site.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache

from rollcheck.model import calls
from rollcheck.model.calls import END, Call, Injection, Outcome, Strike
from rollcheck.model.claims import Death
from rollcheck.model.codex.observations import CommitSeen
from rollcheck.model.conversation import Change, State, Thread, declined
from rollcheck.model.copying import copy
from rollcheck.model.errors import HarnessError
from rollcheck.model.observations import Called
from rollcheck.model.results import NO_FAULT, Breach
from rollcheck.model.script import Mishap, Script
from rollcheck.model.step import Step
from rollcheck.stateful_tests.running.checker import Judge, Violated
from rollcheck.stateful_tests.running.copies import Copies, CrashState, Performed, rehearse
from rollcheck.stateful_tests.running.observer import Observer
from rollcheck.stateful_tests.running.recovery import recover
from rollcheck.targets.base import CrashImage, Disturbed, Exited, ReadFailed, Site

scripted = lru_cache(maxsize=64)(Script)  # The crash images of one call all say the same.
THREADS_MAX = 4  # Older threads stay in storage, but no step names them.
TURNS_READ = 64  # More than any generated scenario has before its first fault.

# Updates a runner's model with a call's outcome. It may be applied to many copies of a runner.
Effect = Callable[["Runner", Thread | None, Outcome], None]
Select = Callable[["Runner", list[CrashState]], Iterator[CrashState]]


class Stranded(Exception):
    """The store can start no thread, and that is no fault of its own or has been noted."""


def every_image(runner: "Runner", images: list[CrashState]) -> Iterator[CrashState]:
    return iter(images)


class Runner:
    def __init__(self, site: Site, judge: Judge, select: Select = every_image) -> None:
        self.site, self.judge, self.select = site, judge, select
        self.observer = Observer(site, judge)
        self.threads: list[Thread] = []
        self.strangers: frozenset[str] = frozenset()  # Threads that are no longer followed.
        self.turns = self.steps = 0
        self.projections: list[bytes] = []  # As it stood before each of the last few steps.
        self.outcome: Outcome | None = None  # Of the last call that a step made.
        self.interrupted = False  # A call that makes a thread was cut short.
        self.sync_failed = False  # In the process that is running.
        self.forfeit = False  # It has met a death that it does not claim to survive.
        self.cut_short = self.disturbed = False  # Nothing more can be judged.
        self.broken: list[str] | None = None  # If a list, it takes breaches and the run goes on.
        # What the fault steps around an operation ask of its call.
        self.injections: list[Injection] = []
        self.mishap: Mishap | None = None
        self.sweeping = False
        self.fired: set[Injection] = set()
        self.missed: str | None = None  # A point that the last step was to strike, in vain.
        self.active: list[tuple[str, int]] = []  # Each fault step, and the injections before it.
        # The kinds that have struck, each with the number of comparisons that came before.
        self.faults: dict[str, int] = {}
        self.credits: defaultdict[str, set[str]] = defaultdict(set)  # Shared with its twins.
        self.copies = Copies()

    @property
    def capabilities(self) -> frozenset[str]:
        return self.site.claims.capabilities

    @property
    def points(self) -> tuple[str, ...]:
        return self.outcome.points if self.outcome else ()

    def close(self) -> None:
        self.tally()
        self.judge.disturbed += self.disturbed
        self.judge.credit(self.credits, self.observer.breaches)
        self.site.close()

    def tally(self) -> None:
        checked = self.observer.checked
        self.judge.invariants.update(checked)
        self.credits[NO_FAULT].update(checked[: min(self.faults.values(), default=None)])
        for fault, start in self.faults.items():
            self.credits[fault].update(checked[start:])

    # Steps

    def run(self, step: Step) -> None:
        self.judge.steps_run += 1
        self.steps += 1
        self.missed = None
        if self.cut_short:
            return
        if "projection-file" in self.capabilities and not self.injections:
            self.projections = [*self.projections[-3:], self.site.save_projection()]
        with self.guarded(), self.reading():
            self.run_nested(step)
        if self.site.copies_beside:
            self.copies.check(self)

    def run_nested(self, step: Step) -> None:
        outer = self.active
        self.active = [*outer, (step.name, len(self.injections))] if step.fault else outer
        try:
            if step.run(self) is not False:
                self.judge.count(step)
                if step.fault:
                    self.strike()
        finally:
            self.active = outer

    def strike(self, fault: str = "") -> None:
        """Note that a fault has struck: by default that of the step under way."""
        self.faults.setdefault(fault or self.active[-1][0], len(self.observer.checked))

    def settle(self) -> None:
        self.observer.step = None
        if not self.cut_short:
            # The next process's sync would save what a failed one has dropped.
            death = self.site.claims.survives[-1] if self.sync_failed else "kill"
            if any(thread.loaded for thread in self.threads):
                self.strike(death)
            self.stop(death)
            recover(self, self.threads[:])
        self.copies.check(self)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except Disturbed:
            self.cut_short = self.disturbed = True
        except Stranded:
            self.cut_short = True
        except ReadFailed as failed:
            self.cut_short = True
            if not self.forfeit:
                self.observer.breaches.append(Breach.of("operations-succeed", "ok", str(failed)))
            self.verdict()

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except Exited:
            self.stop("kill")

    def verdict(self) -> None:
        if breaches := self.observer.breaches:
            if self.broken is None:
                self.site.vouch()
                raise Violated(breaches, list(self.faults), self.steps)
            self.broken += [breach.invariant for breach in breaches]
            breaches.clear()

    # Threads

    def pick(self, back: int) -> Thread | None:
        """A thread by age, the newest being 0. It may not be loaded."""
        return self.threads[-1 - back % len(self.threads)] if self.threads else None

    def thread(self, back: int) -> Thread:
        """A loaded thread: resumed, or started if there is none. No fault strikes this."""
        with self.shielded():
            while thread := self.pick(back):
                if thread.loaded or self.resume(thread):
                    return thread
            return self.started()

    def started(self) -> Thread:
        if self.start(legacy=False).status != "ok":
            raise Stranded
        return self.threads[-1]

    @contextmanager
    def shielded(self) -> Iterator[None]:
        pending = self.injections, self.mishap, self.sweeping
        self.injections, self.mishap, self.sweeping = [], None, False
        try:
            yield
        finally:
            self.injections, self.mishap, self.sweeping = pending

    def follow(self, thread: Thread) -> None:
        for other in self.threads[:]:  # The id of a thread that was never saved is free again.
            if other.ref == thread.ref and not other.established:
                self.forget(other)
        thread.forfeit = self.forfeit
        self.threads.append(thread)
        if len(self.threads) > THREADS_MAX:
            self.forget(self.threads[0])

    def forget(self, thread: Thread) -> None:
        self.threads.remove(thread)
        self.strangers |= {thread.ref}
        thread.loaded = False

    # Calls

    def start(self, legacy: bool) -> Outcome:
        def effect(runner: Runner, _: Thread | None, outcome: Outcome) -> None:
            runner.created(outcome, lambda ref: Thread(ref, runner.site.claims, legacy, [State()]))

        return self.perform(None, calls.Start(legacy), effect)

    def resume(self, thread: Thread) -> bool:
        """False if it did not load. If it cannot, and need not, it is forgotten."""
        outcome = self.perform(thread, calls.Resume(thread.ref), _resumed)
        if outcome.status != "ok" and not outcome.struck:
            self.forget(thread)
        return thread.loaded

    def converse(self, thread: Thread, **options: object) -> Outcome:
        self.turns += 1
        script = scripted(self.turns, mishap=self.mishap, **options)

        def effect(runner: Runner, thread: Thread | None, outcome: Outcome) -> None:
            assert thread is not None
            runner.observer.see_requests(thread, script, outcome)
            if not declined(script, outcome):
                _settled(thread, outcome)

        before = self.observer.views.get(thread.ref) if self.observer.looking else None
        outcome = self.perform(thread, calls.Converse(thread.ref, script), effect)
        if before and outcome.status == "ok":
            self.observer.see_turn(thread, script, outcome, before)
            self.verdict()
        return outcome

    def fork(self, thread: Thread, call: calls.Fork, change: Change) -> Outcome:
        def effect(runner: Runner, source: Thread | None, outcome: Outcome) -> None:
            assert source is not None
            runner.created(outcome, lambda ref: source.child(ref, change))

        return self.perform(thread, call, effect)

    def undo(self, thread: Thread, call: Call, change: Change) -> Outcome:
        def effect(runner: Runner, thread: Thread | None, outcome: Outcome) -> None:
            assert thread is not None
            if outcome.status != "refused" or outcome.struck:
                thread.change(change, certain=outcome.status == "ok")
                thread.since, thread.loaded = "revert", outcome.status == "ok"
                _settled(thread, outcome)

        return self.perform(thread, call, effect)

    def created(self, outcome: Outcome, make: Callable[[str], Thread]) -> None:
        """Follow the thread that a call made. A failed call may have left one, which must work."""
        if outcome.thread is not None:
            self.follow(make(outcome.thread))
            self.threads[-1].current = not outcome.struck
            return
        again, self.interrupted = self.interrupted, True
        listed: list[str] | None = None if "thread-list" in self.capabilities else []
        while listed is None:  # If the process has exited, the next one is asked.
            with self.reading():
                listed = self.site.threads()
        new = [
            ref for ref in listed if ref not in (*self.strangers, *(t.ref for t in self.threads))
        ]
        if again:  # There is no telling which of the calls has left it.
            self.strangers |= set(new)
        for ref in () if again else new:
            self.follow(thread := make(ref))
            thread.loaded, thread.established = False, True
            thread.only_listed = outcome.death != "power-loss"

    def perform(self, thread: Thread | None, call: Call, effect: Effect) -> Outcome:
        """Make a call under the pending faults, update the model, and look at the result."""
        images: list[CrashImage] = []
        deadly = any(isinstance(e, Strike) and e.death and e.at != END for e in self.injections)
        before = self.site.clone() if deadly and self.site.claims.retains is None else None
        if self.sweeping:
            outcome, images = self.site.sweep(call, self.injections)
        else:
            outcome = self.site.call(call, self.injections)
        self.outcome, performed = outcome, Performed(thread, call, effect, outcome)
        worked = self.turns > 1 or (isinstance(call, calls.Converse) and call.script.awkward)
        if outcome.status == "died" and not (outcome.struck or self.faults or worked):
            self.site.vouch()
            raise HarnessError(f"the target failed before it had done any work: {outcome.message}")
        self.count_strikes(outcome)
        if images:
            self.copies.keep_images(self, performed, images)
        if before and outcome.death and any(each.summary for each in outcome.requests):
            rehearse(self, performed, before)
        self.observer.see_call(Called(thread, call, outcome, excused=self.forfeit))
        for commit in outcome.commits:
            self.observer.see(CommitSeen(commit))
        newest = self.pick(0)
        self.apply(performed)
        for seen in {thread: None, self.pick(0) if self.pick(0) is not newest else None: None}:
            self.verdict()
            if seen is not None and seen.loaded:
                with self.reading():
                    resumed = isinstance(call, calls.Resume)
                    self.observer.look(seen, resumed, self.projection_due(call))
        self.verdict()
        return outcome

    def apply(self, performed: Performed) -> None:
        thread, call, effect, outcome = performed
        if thread is not None and not isinstance(call, calls.Resume | calls.Fork):
            self.observer.forget_view(thread)
        self.forfeit |= outcome.death not in (None, *self.site.claims.survives)
        effect(self, thread, outcome)
        if outcome.death or outcome.status == "died":
            self.stopped(
                outcome.death or "kill", idle=outcome.status != "died" and not outcome.struck
            )

    def projection_due(self, call: Call) -> bool:
        """Reading it all after every turn would make a long lead-up to a fault cost its square."""
        if self.turns <= TURNS_READ or self.faults or self.injections or self.mishap:
            return True
        spacing = 1 << self.turns.bit_length() - 3  # Four times while the thread doubles.
        return not isinstance(call, calls.Converse) or self.turns % spacing == 0

    def count_strikes(self, outcome: Outcome) -> None:
        """Each goes to the step that asked for it. The recovery's own death has none."""
        if not (self.active or outcome.struck):
            return
        struck = [point[:-1] for point in outcome.points if point.endswith("!")]
        for place, injection in enumerate(self.injections):
            if isinstance(injection, Strike):
                name = injection.at.partition("#")[0]
                point = next((p for p in struck if name in (p, p.partition(":")[0])), None)
                if point is None:
                    continue
                self.judge.points[f"{injection.effect} {point}"] += 1
                self.sync_failed |= injection.effect == "error" and ".sync" in point
            elif not outcome.raced:
                continue
            self.fired.add(injection)
            for name in [name for name, start in self.active if start <= place][-1:]:
                self.strike(name)
        if self.mishap and calls.met(self.mishap, outcome):
            self.strike("summary-fails" if self.mishap == "summary-fails" else "hook-stop")

    # Processes

    def stop(self, death: Death | None, unsynced: str = "lost") -> None:
        saved = self.site.stop(death, unsynced)
        self.observer.note(death or "exit")
        for thread in self.threads:
            if saved and thread.loaded and thread.established and not thread.failed:
                thread.acknowledge()
        self.stopped(death, idle=True)

    def stopped(self, death: Death | None, idle: bool = False) -> None:
        """Unless the process was `idle`, its last write may be torn."""
        self.forfeit |= death not in (None, *self.site.claims.survives)
        self.sync_failed = False
        for thread in self.threads:
            thread.stop(death)
            if not idle or (death == "power-loss" and (self.forfeit or not thread.current)):
                self.observer.accept_log(thread)

    def twin(self, site: Site) -> "Runner":
        """A runner with the same model on other storage."""
        twin = copy(self)
        twin.site, twin.observer = site, self.observer.twin(site)
        twin.threads = [thread.copy() for thread in self.threads]
        twin.faults = dict.fromkeys(self.faults, 0)
        twin.injections, twin.mishap, twin.sweeping, twin.active = [], None, False, []
        return twin


def _resumed(runner: Runner, thread: Thread | None, outcome: Outcome) -> None:
    assert thread is not None
    thread.loaded, thread.current = outcome.status == "ok", not outcome.struck
    thread.only_listed &= not thread.loaded


def _settled(thread: Thread, outcome: Outcome) -> None:
    """Only a call that did its work shows that what a failed one left has been written over."""
    thread.current = outcome.status == "ok" and not outcome.struck
    idle = thread.failed and outcome.ending in ("failed", "interrupted")
    thread.failed |= outcome.status != "ok"
    if outcome.status == "ok" and outcome.saved and not idle:
        thread.acknowledge()
