"""`replay`: one scenario, exactly as it is written."""

from collections.abc import Callable
from pathlib import Path

from rollcheck.model.errors import Unsupported
from rollcheck.model.results import Result
from rollcheck.model.step import Step
from rollcheck.stateful_tests.run import Run
from rollcheck.stateful_tests.running import saved as specimens
from rollcheck.stateful_tests.running.execution import execute_whole, recover_saved
from rollcheck.stateful_tests.running.runner import Runner


def noting_misses(run: Run, prefix: str = "") -> Callable[[Runner, Step], None]:
    """A written scenario that names a point which its call never passes has tested nothing.

    It gets one entry among the skipped, however many of its steps miss.
    """
    skipped, entry = run.result.skipped, len(run.result.skipped)
    misses: dict[int, str] = {}

    def watch(runner: Runner, step: Step) -> None:
        if runner.missed is not None:
            misses[runner.steps] = f"step {runner.steps} never reached {runner.missed or 'a point'}"
            skipped[entry:] = [prefix + "; ".join(misses.values())]

    return watch


def replay(run: Run, path: Path, steps: list[Step]) -> Result:
    missing = run.menu.missing(steps)
    if missing:
        raise Unsupported(f"{run.result.target} cannot run {path}: it lacks {', '.join(missing)}")
    failure = execute_whole(run.target, steps, run.judge, watch=noting_misses(run), record=True)
    if not failure and (specimen := specimens.load(specimens.path_beside(path), run.target.claims)):
        failure = recover_saved(run.target, steps, specimen, run.judge)
    run.note(steps, None)
    run.result.violations.clear()  # The verdict is on this scenario, not on the known failures.
    run.result.fixed.clear()
    known = failure and run.findings.group_of(failure)
    if not known:
        run.result.known.clear()
    if failure and not known:
        run.result.violations.append(run.findings.describe(failure, str(path.resolve())))
    return run.finish()
