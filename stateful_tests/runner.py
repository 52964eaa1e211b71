"""Runs steps on one site, keeps the model in step with it, and has everything judged.

Every scenario ends with `settle`: kill, recover, append twice, recover again. Most real bugs
show only at that second recovery. A crash state is checked by the same method, on a copy of the
runner that is given the crash image for its site.
"""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from functools import lru_cache

from rollcheck.model import calls
from rollcheck.model.calls import Call, Death, Injection, Outcome, Strike
from rollcheck.model.conversation import Change, State, Thread
from rollcheck.model.copying import copy
from rollcheck.model.errors import HarnessError
from rollcheck.model.observations import Called, CommitSeen, ThreadsSeen
from rollcheck.model.results import Breach
from rollcheck.model.script import Mishap, Script
from rollcheck.stateful_tests.judge import Judge
from rollcheck.stateful_tests.observer import Observer
from rollcheck.stateful_tests.specimens import Specimen
from rollcheck.stateful_tests.step import Step
from rollcheck.stateful_tests.targets.base import CrashImage, Site

scripted = lru_cache(maxsize=64)(Script)  # The crash images of one call all say the same.
THREADS_MAX = 4  # Older threads stay in storage, but no step names them.
TURNS_READ = 64  # More than any generated scenario has before its first fault.

# Updates a runner's model with a call's outcome. It may be applied to many copies of a runner.
Effect = Callable[["Runner", Thread | None, Outcome], None]
Select = Callable[["Runner", list[CrashImage]], Iterator[CrashImage]]


class Violated(AssertionError):
    """`strike` is set if it showed in a crash image: the crash that leads there."""

    def __init__(self, breaches: list[Breach], strike: Strike | None = None) -> None:
        first = breaches[0]
        super().__init__(f"{first.invariant}: expected {first.expected}, observed {first.observed}")
        self.breaches, self.strike = breaches, strike
        self.specimen: Specimen | None = None  # What the failed recovery started from.


def every_image(runner: "Runner", images: list[CrashImage]) -> Iterator[CrashImage]:
    return iter(images)


class Runner:
    def __init__(self, site: Site, judge: Judge, select: Select = every_image) -> None:
        self.site, self.judge, self.select = site, judge, select
        self.observer = Observer(site, judge)
        self.threads: list[Thread] = []
        self.strangers: frozenset[str] = frozenset()  # Threads that are no longer followed.
        self.turns = 0
        self.faults: set[str] = set()  # The kinds that have taken effect.
        self.projections: list[bytes] = []  # As it stood before each of the last few steps.
        self.outcome: Outcome | None = None  # Of the last call that a step made.
        # What the fault steps around an operation ask of its call.
        self.injections: list[Injection] = []
        self.mishap: Mishap | None = None
        self.sweeping = False
        self.fired: set[Injection] = set()
        self.missed: str | None = None  # A point that the last step was to strike, in vain.

    @property
    def features(self) -> frozenset[str]:
        return self.site.profile.features

    @property
    def points(self) -> tuple[str, ...]:
        return self.outcome.points if self.outcome else ()

    def close(self) -> None:
        self.judge.tally(self.observer.checked, self.faults, self.observer.breaches)
        self.site.close()

    def run(self, step: Step) -> None:
        self.judge.steps_run += 1
        self.missed = None
        if "projection-file" in self.features and not self.injections:
            self.projections = [*self.projections[-3:], self.site.save_projection()]
        self.run_nested(step)

    def run_nested(self, step: Step) -> None:
        if step.run(self) is not False:
            self.judge.steps[step.name] += 1
            if step.fault:
                self.faults.add(step.name)

    def verdict(self) -> None:
        if self.observer.breaches:
            raise Violated(self.observer.breaches)

    # Threads

    def pick(self, back: int) -> Thread | None:
        """A thread by age, the newest being 0. It may not be loaded."""
        return self.threads[-1 - back % len(self.threads)] if self.threads else None

    def thread(self, back: int) -> Thread:
        """A loaded thread: resumed, or started if there is none. No fault strikes this."""
        with self.shielded():
            while True:
                thread = self.pick(back)
                if thread is None:
                    if self.start(legacy=False).status != "ok":
                        raise HarnessError("the target cannot start a thread")
                elif thread.loaded or self.resume(thread):
                    return thread

    @contextmanager
    def shielded(self) -> Iterator[None]:
        pending = self.injections, self.mishap, self.sweeping
        self.injections, self.mishap, self.sweeping = [], None, False
        try:
            yield
        finally:
            self.injections, self.mishap, self.sweeping = pending

    def follow(self, thread: Thread) -> None:
        self.threads.append(thread)
        if len(self.threads) > THREADS_MAX:
            self.forget(self.threads[0])

    def forget(self, thread: Thread) -> None:
        self.threads.remove(thread)
        self.strangers |= {thread.ref}

    # Calls

    def start(self, legacy: bool) -> Outcome:
        def effect(runner: Runner, _: Thread | None, outcome: Outcome) -> None:
            runner.created(outcome, lambda ref: Thread(ref, runner.site.profile, legacy, [State()]))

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
        self.observer.expect(script)

        def effect(runner: Runner, thread: Thread | None, outcome: Outcome) -> None:
            assert thread is not None
            for request in thread.converse(script, outcome):
                runner.observer.see_history(thread, request.view, request.kind, script)
            runner.observer.see_installs(thread, outcome)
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
        elif "thread-list" in self.features:
            known = self.strangers | {thread.ref for thread in self.threads}
            for ref in self.site.threads():
                if ref not in known:
                    self.follow(make(ref))
                    self.threads[-1].loaded, self.threads[-1].established = False, True

    def perform(self, thread: Thread | None, call: Call, effect: Effect) -> Outcome:
        """Make a call under the pending faults, update the model, and look at the result."""
        if self.sweeping:
            outcome, images = self.site.sweep(call, self.injections)
            self.check_images(thread, effect, outcome, images)
        else:
            outcome = self.site.call(call, self.injections)
        self.outcome = outcome
        if outcome.status == "died" and not (outcome.struck or self.faults or self.turns > 1):
            raise HarnessError(f"the target failed before it had done any work: {outcome.message}")
        self.observer.see_call(Called(thread, call, outcome))
        for commit in outcome.commits:
            self.observer.see(CommitSeen(commit))
        if outcome.struck:
            self.count_strikes(outcome)
        if thread is not None and not isinstance(call, calls.Resume | calls.Fork):
            self.observer.forget_view(thread)
        newest = self.pick(0)
        effect(self, thread, outcome)
        if outcome.status == "died":
            effects = [each.effect for each in self.injections if isinstance(each, Strike)]
            self.stopped("power-loss" if "power-loss" in effects else "kill")
        for seen in {thread: None, self.pick(0) if self.pick(0) is not newest else None: None}:
            if seen is not None and seen.loaded and not self.observer.breaches:
                self.observer.look(seen, isinstance(call, calls.Resume), self.projection_due(call))
        self.verdict()
        return outcome

    def projection_due(self, call: Call) -> bool:
        """Reading it all after every turn would make a long lead-up to a fault cost its square."""
        if self.turns <= TURNS_READ or self.faults or self.injections or self.mishap:
            return True
        spacing = 1 << self.turns.bit_length() - 3  # Four times while the thread doubles.
        return not isinstance(call, calls.Converse) or self.turns % spacing == 0

    def count_strikes(self, outcome: Outcome) -> None:
        struck = [point[:-1] for point in outcome.points if point.endswith("!")]
        for strike in self.injections:
            if isinstance(strike, Strike):
                name = strike.at.partition("#")[0]
                for point in struck:
                    if name in (point, point.partition(":")[0]):
                        self.fired.add(strike)
                        self.judge.points[f"{strike.effect} {point}"] += 1
                        break

    # Processes

    def stop(self, death: Death | None, unsynced: str = "lost") -> None:
        saved = self.site.stop(death, unsynced)
        self.observer.note(death or "exit")
        for thread in self.threads:
            if saved and thread.loaded and thread.established:
                thread.acknowledge()
        for thread in self.threads:
            thread.stop(death)
            if death == "power-loss" and not (
                thread.current and death in self.site.profile.survives
            ):
                self.observer.accept_log(thread)

    def stopped(self, death: Death) -> None:
        """The process died in the middle of a call, so its last write may be torn."""
        for thread in self.threads:
            thread.stop(death)
            self.observer.accept_log(thread)

    def twin(self, site: Site) -> "Runner":
        """A runner with the same model on other storage. Its checks are counted with ours."""
        twin = copy(self)
        twin.site, twin.observer = site, self.observer.twin(site)
        twin.threads = [thread.copy() for thread in self.threads]
        twin.injections, twin.mishap, twin.sweeping = [], None, False
        return twin

    def check_images(
        self, thread: Thread | None, effect: Effect, outcome: Outcome, images: list[CrashImage]
    ) -> None:
        for image in self.select(self, images):
            strike = image.strike
            with closing(image.open()) as site:
                twin = self.twin(site)
                struck = twin.threads[self.threads.index(thread)] if thread else None
                for other in [each for each in twin.threads if each is not struck]:
                    twin.forget(other)
                if struck:
                    twin.observer.forget_view(struck)
                died = Outcome("died", requests=outcome.requests[: image.requests], struck=True)
                with twin.observer.unjudged():
                    effect(twin, struck, died)
                twin.stopped("power-loss" if strike.effect == "power-loss" else "kill")
                try:
                    twin.recover_twice(twin.threads[:])
                except Violated as violated:
                    self.observer.breaches += violated.breaches
                    violated.strike = strike
                    raise
            self.judge.crash_states += 1
            self.judge.points[f"{strike.effect} {strike.at.partition('#')[0]}"] += 1

    def recover_twice(self, threads: list[Thread]) -> None:
        snapshot, specimen = self.site.snapshot(), None
        if snapshot:
            copies = [thread.copy() for thread in threads]
            specimen = Specimen(snapshot, copies, self.turns, self.observer.texts)
        try:
            self._recover_twice(threads)
        except Violated as violated:
            violated.specimen = specimen
            raise

    def _recover_twice(self, threads: list[Thread]) -> None:
        # Where calls are cheap, reading every view after each would be most of the cost, and
        # whatever they did wrong is still there to be seen after the second recovery.
        with self.observer.glancing() if self.site.profile.fast else nullcontext():
            for thread in threads:
                if self.resume(thread) and self.shown_for_good(thread):
                    # If a change of setting is in doubt, ask for the old one back.
                    cwds = max((state.cwds for state in thread.live), key=len)
                    self.converse(thread, cwd=cwds[0] if len(cwds) > 1 else None)
                    self.converse(thread)
                    self.observer.read(thread)
        self.stop(self.site.profile.survives[-1])
        for thread in threads:
            if thread in self.threads:
                self.read_cold(thread)

    def shown_for_good(self, thread: Thread) -> bool:
        """What a resume has shown must outlast a power cut, before any append syncs it."""
        if "power-loss" in self.site.profile.survives and self.site.unsynced(thread.ref):
            self.stop("power-loss")
            return self.resume(thread)
        return True

    def read_cold(self, thread: Thread) -> None:
        if self.resume(thread) and "live" not in self.features:
            self.converse(thread)

    def settle(self) -> None:
        self.observer.step = None
        self.stop("kill")
        self.recover_twice(self.threads[:])
        if "thread-list" in self.features:
            self.observer.see(ThreadsSeen(self.threads, self.site.threads()))
        self.verdict()


def _resumed(runner: Runner, thread: Thread | None, outcome: Outcome) -> None:
    assert thread is not None
    thread.loaded, thread.current = outcome.status == "ok", not outcome.struck
    if thread.loaded and not runner.observer.looking:
        runner.observer.read(thread, resumed=True)


def _settled(thread: Thread, outcome: Outcome) -> None:
    thread.current = outcome.status == "ok" and not outcome.struck
    if outcome.status == "ok" and outcome.saved:
        thread.acknowledge()
