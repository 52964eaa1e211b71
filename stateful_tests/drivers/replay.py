"""Scenarios that run exactly as they are written: one for `replay`, and the saved ones."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from rollcheck.model.errors import Unsupported
from rollcheck.model.step import Step
from rollcheck.stateful_tests import scenario
from rollcheck.stateful_tests.choosing.menu import selected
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


def run_saved(run: Run, scenarios: Iterable[tuple[Path, list[Step]]]) -> None:
    for path, steps in scenarios:
        if missing := run.menu.missing(steps):
            run.skipped.append(f"{path.name}: needs {', '.join(missing)}")
        elif not selected(steps, run.menu.faults):
            run.skipped.append(f"{path.name}: has a fault that is not selected")
        elif not run.over:
            ours = path.parent == scenario.SAVED  # Some aim at points that only Codex has.
            run.play(steps, free=True, watch=None if ours else noting_misses(run, f"{path.name}: "))
        else:
            run.skipped.append(f"{path.name}: the run ended first")


def replay(run: Run, path: Path | None, steps: list[Step]) -> None:
    target = run.target
    if missing := run.menu.missing(steps):
        raise Unsupported(f"{run.spec} cannot run {path or 'it'}: it lacks {', '.join(missing)}")
    violated = execute(target, steps, run.coverage, watch=noting_misses(run), record=True)
    if path and not violated and (image := saved.load(saved.path_beside(path), target.claims)):
        violated = undisturbed(partial(recover_saved, target, steps, image, run.coverage))
    run.note(steps, None)
    run.triage.conclude(violated, path and path.resolve())
