"""`replay`: one scenario, exactly as it is written."""

from pathlib import Path

from rollcheck.model.errors import HarnessError
from rollcheck.model.results import Result
from rollcheck.stateful_tests.execution import execute
from rollcheck.stateful_tests.findings import describe
from rollcheck.stateful_tests.run import Run
from rollcheck.stateful_tests.step import Step


def replay(run: Run, path: Path, steps: list[Step]) -> Result:
    missing = run.menu.missing(steps)
    if missing:
        raise HarnessError(f"{run.result.target} cannot run {path}: it lacks {', '.join(missing)}")
    failure = execute(run.target, steps, run.judge, record=True)
    run.note(steps, None)
    if failure:
        run.result.violations.append(describe(failure, str(path.resolve())))
    return run.finish()
