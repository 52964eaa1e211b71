"""`replay`: one scenario, exactly as it is written."""

from functools import partial
from pathlib import Path

from rollcheck.model.errors import Unsupported
from rollcheck.model.step import Step
from rollcheck.stateful_tests.run import Run
from rollcheck.stateful_tests.running import saved
from rollcheck.stateful_tests.running.execution import Execution, Watch, execute, recover_saved
from rollcheck.targets.base import undisturbed


def noting_misses(run: Run, prefix: str = "") -> Watch:
    """A written scenario that names a point which its call never passes has tested nothing.

    It gets one entry among the skipped, however many of its steps miss.
    """
    entry = len(run.skipped)

    def watch(execution: Execution, step: Step) -> None:
        if misses := execution.checker.misses.items():
            run.skipped[entry:] = [prefix + "; ".join(f"step {n} {why}" for n, why in misses)]

    return watch


def replay(run: Run, path: Path, steps: list[Step]) -> None:
    target = run.target
    if missing := run.menu.missing(steps):
        raise Unsupported(f"{run.spec} cannot run {path}: it lacks {', '.join(missing)}")
    violated = execute(target, steps, run.coverage, watch=noting_misses(run), record=True)
    if not violated and (image := saved.load(saved.path_beside(path), target.claims)):
        violated = undisturbed(partial(recover_saved, target, steps, image, run.coverage))
    run.note(steps, None)
    run.triage.conclude(violated, path.resolve())
