"""Running one whole scenario."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple

from rollcheck.faults.deaths import Sweep
from rollcheck.model.errors import HarnessError
from rollcheck.model.results import Breach, Evidence
from rollcheck.model.step import SWEEP, Step
from rollcheck.stateful_tests.running.checker import Judge, Violated
from rollcheck.stateful_tests.running.evidence import Recorder
from rollcheck.stateful_tests.running.recovery import recover
from rollcheck.stateful_tests.running.runner import Runner, Select, every_image
from rollcheck.stateful_tests.running.saved import Specimen
from rollcheck.targets.base import TOO_MANY_SIGNALS, Target

ATTEMPTS_MAX = 20


class Failure(NamedTuple):
    steps: list[Step]  # Up to the one that failed.
    breaches: list[Breach]
    faults: list[str]  # Those that had struck.
    evidence: Evidence | None = None
    specimen: Specimen | None = None

    @property
    def invariant(self) -> str:
        return self.breaches[0].invariant

    @property
    def unprovoked_death(self) -> bool:
        return "died: " in str(self.breaches[0].observed)


def _blamed(steps: Sequence[Step], violated: Violated) -> list[str]:
    """In place of a sweep, the last step: the one crash that it was narrowed to."""
    narrowed = [step.name for step in steps[-1:] if SWEEP in violated.faults]
    return [name for name in violated.faults if name != SWEEP] + narrowed


def failure_of(steps: Sequence[Step], violated: Violated) -> Failure:
    """A sweep that failed becomes the one crash that did it. Those that passed add nothing."""
    steps = steps[: violated.steps]
    done = [step.during or step if isinstance(step, Sweep) else step for step in steps]
    if violated.strike and isinstance(steps[-1], Sweep):
        done[-1] = steps[-1].narrowed(violated.strike)
    return Failure(done, violated.breaches, _blamed(done, violated), specimen=violated.specimen)


def execute(
    target: Target,
    steps: Iterable[Step],
    judge: Judge | None = None,
    select: Select = every_image,
    watch: Callable[[Runner, Step], None] | None = None,
    record: bool = False,
) -> Failure | None:
    """`watch` is called after each step."""
    with closing(Runner(target.open(), judge or Judge(target.claims), select)) as runner:
        runner.observer.recorder = recorder = Recorder(runner.site) if record else None
        done: list[Step] = []
        try:
            for runner.observer.step, step in enumerate(steps):
                done.append(step)
                runner.run(step)
                if watch:
                    watch(runner, step)
            runner.settle()
        except Violated as violated:
            evidence = recorder.evidence() if recorder else None
            return failure_of(done, violated)._replace(evidence=evidence)
    return None


def execute_whole(
    target: Target, steps: list[Step], judge: Judge, **options: Any
) -> Failure | None:
    """Again, if the harness disturbed it before its end."""
    for _ in range(ATTEMPTS_MAX):
        disturbed = judge.disturbed
        failure = execute(target, steps, judge, **options)
        if failure or judge.disturbed == disturbed:
            return failure
    raise HarnessError(TOO_MANY_SIGNALS)


def all_broken(target: Target, steps: list[Step], only: Collection[str] | None) -> list[str]:
    """The invariants that a scenario breaks if it goes on past each breach."""
    broken: list[str] = []
    with closing(Runner(target.open(), Judge(target.claims, only))) as runner:
        runner.broken = broken
        with suppress(HarnessError):  # A store that is broken may also break the protocol.
            for step in steps:
                runner.run(step)
            runner.settle()
    return broken


def recover_saved(
    target: Target, steps: list[Step], specimen: Specimen, judge: Judge
) -> Failure | None:
    """Run the closing recovery on storage that these steps once left."""
    with closing(Runner(target.restored(specimen.snapshot), judge)) as runner:
        runner.threads, runner.turns = specimen.threads[:], specimen.turns
        runner.interrupted, runner.faults = specimen.interrupted, dict.fromkeys(specimen.faults, 0)
        runner.forfeit = any(thread.forfeit for thread in runner.threads)
        runner.observer.texts, runner.steps = specimen.texts, len(steps)
        runner.observer.recorder = recorder = Recorder(runner.site)
        recorder.note(None, "the steps passed this time; restore the image saved beside them")
        try:
            for thread in runner.threads:
                runner.observer.accept_log(thread)
            recover(runner, [each for each in runner.threads if each.ref in specimen.written])
        except Violated as violated:
            return Failure(steps, violated.breaches, _blamed(steps, violated), recorder.evidence())
    return None
