"""The Python API. Each function does what the command of its name does, and returns the result.

Keyword options are the fields of `Options`. Nothing is written unless `out` names a folder.
Wrong use or a failed harness raises `HarnessError`.
Whatever ends a run early, such as `KeyboardInterrupt`, has what was found so far as its `result`.
"""

import math
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from attrs import evolve

from rollcheck.model.errors import HarnessError
from rollcheck.model.results import Result
from rollcheck.reports.files import VERBATIM, load_result, locked
from rollcheck.reports.merging import (
    claimed,
    clear_workers,
    load_run,
    merged_shards,
    set_aside,
    shard_name,
)
from rollcheck.stateful_tests import plugins, scenario
from rollcheck.stateful_tests.drivers import campaign
from rollcheck.stateful_tests.drivers.corpus import Corpus
from rollcheck.stateful_tests.run import Options, Run, require_lists, unchecked
from rollcheck.stateful_tests.triage import known
from rollcheck.targets import load_target

__all__ = [
    "HarnessError",
    "Options",
    "Result",
    "check",
    "explore",
    "fuzz",
    "load_result",
    "merge",
    "merge_corpora",
    "replay",
]
Progress = Callable[[float, str], None] | None  # Takes the share that is done, and a status.


def check(
    target: str = "reference",
    *,
    generated_only: bool = False,
    scenarios: Iterable[Path | str] = (),
    progress: Progress = None,
    **options: Any,
) -> Result:
    from rollcheck.stateful_tests.drivers import check as driver

    with claimed(options.get("out")):
        require_lists({"scenarios": scenarios})
        folders = [] if generated_only else [scenario.SAVED, *map(Path, scenarios)]
        return _run(
            "check", target, _options(options), partial(driver.check, folders=folders), progress
        )


def replay(path: Path | str, target: str = "reference", **options: Any) -> Result:
    """`path` may also be the scenario itself, as JSON."""
    from rollcheck.stateful_tests.drivers.replay import replay as driver

    with claimed(options.get("out")):
        settings, file = _options(options), None if scenario.inline(path) else Path(path)
        steps = scenario.load(file) if file else scenario.from_json(scenario.parse(str(path)))
        return _run("replay", target, settings, lambda run: driver(run, file, steps))


def explore(
    target: str = "reference",
    *,
    depth: int,
    max_faults: int = 1,
    progress: Progress = None,
    **options: Any,
) -> Result:
    from rollcheck.stateful_tests.drivers.explore import Explorer

    def drive(run: Run) -> None:
        Explorer(run, max_faults).explore(depth)

    with claimed(options.get("out")):
        return _run("explore", target, _options(options), drive, progress)


def fuzz(
    target: str = "reference",
    *,
    workers: int | None = None,
    corpus: Path | str | None = None,
    shard: str = "1/1",
    progress: Progress = None,
    **options: Any,
) -> Result:
    """With no `workers`, the campaign runs in this process."""
    from rollcheck.stateful_tests.drivers.fuzz import fuzz as driver

    with claimed(options.get("out")) as locks:
        settings, folder = _options(options), Path(corpus).resolve() if corpus else None
        name = shard_name(shard)
        if workers is None:
            return _run(
                "fuzz",
                target,
                settings,
                lambda run: driver(run, Corpus(folder), shard),
                progress,
                name,
            )
        # Wrong use is said once, not by each worker.
        with closing(load_target(target, settings.env)) as loaded:
            Run("fuzz", target, loaded, evolve(settings, known=None))
            budget = None if settings.seconds is not None else settings.steps or loaded.steps_budget
        with tempfile.TemporaryDirectory(prefix="rollcheck-") as scratch:
            deadline = None if settings.seconds is None else time.time() + settings.seconds
            shared = evolve(settings, steps=budget)
            plan = campaign.Plan(
                target, shared, folder, shard, workers, deadline, os.getpid(), Path(scratch)
            )
            result, interrupt = campaign.run_workers(plan, progress, locks)
        with _publishing(result, settings.out):
            if interrupt:
                raise interrupt
            result.errors += list(unchecked(result, settings))
            return result


def merge(folders: Iterable[Path | str], out: Path | str) -> Result:
    with merging(folders, out) as result:
        return result


@contextmanager
def merging(folders: Iterable[Path | str], out: Path | str) -> Iterator[Result]:
    """A merge that is published when the block ends, and cannot pass if the block fails."""
    paths, out = list(map(Path, folders)), Path(out)
    with locked(out):
        try:
            result = merged_shards([load_run(path) for path in paths])
        finally:
            set_aside(out)  # Only now, since it may be one of the inputs.
        with _publishing(result, out):
            for folder in (path if path.is_dir() else path.parent for path in paths):
                if (folder / "scenarios").is_dir() and not folder.samefile(out):
                    shutil.copytree(folder / "scenarios", out / "scenarios", dirs_exist_ok=True)
            yield result


def merge_corpora(folders: Iterable[Path | str], into: Path | str) -> int:
    """Returns the number of entries. One that adds no behaviour is left out."""
    corpus = Corpus(Path(into))
    for folder in map(Path, folders):
        if not folder.is_dir():
            raise HarnessError(f"{folder} is no corpus folder")
        corpus.absorb(folder)
    if corpus.unreadable:
        raise HarnessError(f"merged all but {len(corpus.unreadable)}: {corpus.unreadable[0]}")
    return len(corpus.entries)


def _options(given: dict[str, Any]) -> Options:
    require_lists(given)
    settings = VERBATIM.structure(VERBATIM.unstructure(Options(**given)), Options)
    if settings.seconds is not None and math.isnan(settings.seconds):
        raise HarnessError("the time to run must be a number of seconds, not nan")
    plugins.load(settings.plugins)
    if settings.known:
        known.load(settings.known)
    return settings


def _publish(result: Result, out: Path | None) -> None:
    if out:
        from rollcheck.reports.publish import publish

        if publish(result, out):
            clear_workers(out)


@contextmanager
def _publishing(result: Result, out: Path | None) -> Iterator[None]:
    try:
        yield
        _publish(result, out)
    except BaseException as error:
        result.errors = result.errors or [f"the run ended early: {str(error) or 'interrupted'}"]
        error.result = result  # type: ignore[attr-defined]
        _publish(result, out)
        raise


def _run(
    command: str,
    target: str,
    options: Options,
    drive: Callable[[Run], None],
    progress: Progress = None,
    shard: str = "",
) -> Result:
    with closing(load_target(target, options.env)) as loaded:
        run, ending = Run(command, target, loaded, options, progress, shard), None
        try:
            with run.saving([options.out] if options.out else []):
                drive(run)
                if command != "replay":
                    run.errors += list(unchecked(run.result(), options))
        except BaseException as error:
            ending = error
        with _publishing(result := run.result(), options.out):
            if ending:
                raise ending
            return result
