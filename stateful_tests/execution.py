"""Running one whole scenario."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from typing import NamedTuple

from rollcheck.model.results import Breach, Evidence
from rollcheck.stateful_tests.evidence import Recorder
from rollcheck.stateful_tests.judge import Judge
from rollcheck.stateful_tests.runner import Runner, Select, Violated, every_image
from rollcheck.stateful_tests.specimens import Specimen
from rollcheck.stateful_tests.step import Step
from rollcheck.stateful_tests.steps.strikes import Sweep
from rollcheck.stateful_tests.targets.base import Target


class Failure(NamedTuple):
    steps: list[Step]  # Up to the one that failed.
    breaches: list[Breach]
    evidence: Evidence | None = None
    specimen: Specimen | None = None

    @property
    def invariant(self) -> str:
        return self.breaches[0].invariant

    @property
    def unprovoked_death(self) -> bool:
        return "died: " in str(self.breaches[0].observed)


def failure_of(steps: Sequence[Step], violated: Violated) -> Failure:
    """A sweep that failed becomes the one crash that did it. Those that passed add nothing."""
    done = [step.during or step if isinstance(step, Sweep) else step for step in steps]
    if violated.strike and isinstance(steps[-1], Sweep):
        done[-1] = steps[-1].narrowed(violated.strike)
    return Failure(done, violated.breaches, specimen=violated.specimen)


def execute(
    target: Target,
    steps: Iterable[Step],
    judge: Judge | None = None,
    select: Select = every_image,
    watch: Callable[[Runner, Step], None] | None = None,
    record: bool = False,
) -> Failure | None:
    """`watch` is called after each step."""
    with closing(Runner(target.open(), judge or Judge(target.profile), select)) as runner:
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


def recover(target: Target, steps: list[Step], specimen: Specimen, judge: Judge) -> Failure | None:
    """Run the closing recovery on storage that these steps once left."""
    with closing(target.open()) as empty:
        site = empty.restored(specimen.snapshot)
    with closing(Runner(site, judge)) as runner:
        runner.threads, runner.turns = specimen.threads, specimen.turns
        runner.observer.texts = specimen.texts
        runner.observer.recorder = recorder = Recorder(site)
        recorder.note(None, "the steps passed this time; restore the image saved beside them")
        try:
            for thread in runner.threads:
                runner.observer.accept_log(thread)
            runner.recover_twice(runner.threads[:])
        except Violated as violated:
            return Failure(steps, violated.breaches, recorder.evidence())
    return None
