"""The Python API. Each function does what the command of its name does, and returns the result.

Keyword options are the fields of `rollcheck.stateful_tests.run.Options`. Nothing is written
unless `out` names a folder. Wrong use or a failed harness raises `HarnessError`.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from rollcheck.model.results import Result
from rollcheck.stateful_tests import scenario
from rollcheck.stateful_tests.run import Options, Run
from rollcheck.stateful_tests.targets import load_target

Progress = Callable[[float, str], None] | None  # Takes the share that is done, and a status.


@contextmanager
def running(
    command: str, target: str, progress: Progress, options: dict[str, Any]
) -> Iterator[Run]:
    settings = Options(**options)
    if settings.out:
        settings.out.mkdir(parents=True, exist_ok=True)
    with closing(load_target(target)) as loaded:
        run = Run(command, target, loaded, settings, progress)
        try:
            yield run
        except BaseException as error:
            run.result.errors.append(f"the run ended early: {str(error) or 'interrupted'}")
            run.finish()
            raise
        finally:
            if settings.out:
                from rollcheck.reports.publish import publish

                publish(run.result, settings.out)


def check(
    target: str = "reference",
    *,
    generated_only: bool = False,
    scenarios: Iterable[Path] = (),
    progress: Progress = None,
    **options: Any,
) -> Result:
    from rollcheck.stateful_tests.drivers import check as driver

    with running("check", target, progress, options) as run:
        return driver.check(run, [] if generated_only else [scenario.SAVED, *map(Path, scenarios)])


def replay(path: Path | str, target: str = "reference", **options: Any) -> Result:
    from rollcheck.stateful_tests.drivers.replay import replay as driver

    steps = scenario.load(Path(path))
    with running("replay", target, None, options) as run:
        return driver(run, Path(path), steps)
