"""The Python API. Each function does what the command of its name does, and returns the result.

Keyword options are the fields of `rollcheck.stateful_tests.run.Options`. Nothing is written
unless `out` names a folder. Wrong use or a failed harness raises `HarnessError`.
"""

import math
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from attrs import evolve

from rollcheck.model.errors import HarnessError
from rollcheck.model.results import Result
from rollcheck.reports.files import CONVERTER
from rollcheck.stateful_tests import known, plugins, scenario
from rollcheck.stateful_tests.corpus import Corpus
from rollcheck.stateful_tests.drivers import campaign
from rollcheck.stateful_tests.merging import (
    clear_workers,
    load_run,
    merged_shards,
    set_aside,
    shard_name,
)
from rollcheck.stateful_tests.run import Options, Run, require_core, require_lists
from rollcheck.stateful_tests.targets import load_target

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

    settings = _options(options)
    require_lists({"scenarios": scenarios})
    with _running("check", target, progress, settings) as run:
        return driver.check(run, [] if generated_only else [scenario.SAVED, *map(Path, scenarios)])


def replay(path: Path | str, target: str = "reference", **options: Any) -> Result:
    from rollcheck.stateful_tests.drivers.replay import replay as driver

    settings = _options(options)
    steps = scenario.load(Path(path))
    with _running("replay", target, None, settings) as run:
        return driver(run, Path(path), steps)


def explore(
    target: str = "reference",
    *,
    depth: int,
    max_faults: int = 1,
    progress: Progress = None,
    **options: Any,
) -> Result:
    from rollcheck.stateful_tests.drivers.explore import Explorer

    with _running("explore", target, progress, _options(options)) as run:
        return Explorer(run, max_faults).explore(depth)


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
    from rollcheck.stateful_tests.drivers.swarm import Fuzzer

    settings, folder = _options(options), Path(corpus).resolve() if corpus else None
    name = shard_name(shard)
    if workers is None:
        with _running("fuzz", target, progress, settings, name) as run:
            return require_core(Fuzzer(run, Corpus(folder), shard).go(), settings)
    with closing(load_target(target)) as loaded:  # Wrong use is reported once, not by each worker.
        Run("fuzz", target, loaded, evolve(settings, known=None))
        budget = None if settings.seconds is not None else settings.steps or loaded.steps_budget
    with tempfile.TemporaryDirectory(prefix="rollcheck-") as scratch:
        out = settings.out or Path(scratch)
        deadline = None if settings.seconds is None else time.time() + settings.seconds
        shared = evolve(settings, steps=budget)
        plan = campaign.Plan(target, shared, folder, shard, workers, deadline, os.getpid(), out)
        result = require_core(campaign.run_workers(plan, progress), settings)
        if _publish(result, settings.out):
            clear_workers(out)
    return result


def merge(folders: Iterable[Path | str], out: Path | str) -> Result:
    parts = []
    for path in map(Path, folders):
        parts.append(load_run(path))
        folder = path if path.is_dir() else path.parent
        if (folder / "scenarios").is_dir() and folder.resolve() != Path(out).resolve():
            shutil.copytree(folder / "scenarios", Path(out) / "scenarios", dirs_exist_ok=True)
    result = merged_shards(parts)
    _publish(result, Path(out))
    return result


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
    if given.get("out"):
        set_aside(Path(given["out"]))
    require_lists(given)
    settings = CONVERTER.structure(CONVERTER.unstructure(Options(**given)), Options)
    if settings.seconds is not None and math.isnan(settings.seconds):
        raise HarnessError("the time to run must be a number of seconds, not nan")
    plugins.load(settings.plugins)
    if settings.known:
        known.load(settings.known)
    return settings


def _publish(result: Result, out: Path | None) -> bool:
    if out:
        from rollcheck.reports.publish import publish

        try:
            publish(result, out)
        except OSError as error:
            result.errors.append(f"cannot write the reports into {out}: {error.strerror}")
            return False
    return True


@contextmanager
def _running(
    command: str, target: str, progress: Progress, options: Options, shard: str = ""
) -> Iterator[Run]:
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
    with closing(load_target(target)) as loaded:
        run = Run(command, target, loaded, options, progress, shard)
        try:
            with run.saving(options.out):
                yield run
        finally:
            _publish(run.result, options.out)
