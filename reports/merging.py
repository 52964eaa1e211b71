"""One result from those of several workers or shards."""

import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from attrs import evolve

from rollcheck.model.causes import grouped
from rollcheck.model.errors import HarnessError
from rollcheck.model.results import InvariantCount, Result, Violation
from rollcheck.reports.files import RESULT_NAME, load_result, locked, save_result
from rollcheck.reports.words import some, subject

WORKERS_FOLDER = "workers"  # In a run's folder. It has one for each worker until the run ends.
WORKER_RESULTS = f"{WORKERS_FOLDER}/gw[0-9]*/{RESULT_NAME}"  # As pytest-xdist names its workers.
SHARD = re.compile(r"(\d{1,4})/(\d{1,4})")
MISSING_SHOWN = 12


def shard_name(shard: str) -> str:
    """As a result holds it: empty for a campaign that is not divided."""
    found = SHARD.fullmatch(shard)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise HarnessError(f"the shard {shard!r} is not I/N, with I from 1 to N and N below 10,000")
    return shard if int(found[2]) > 1 else ""


def worker_results(*folders: Path) -> list[Result]:
    """The latest that each worker managed to save in any of the folders."""
    saved: dict[str, list[Result]] = {}
    for folder in folders:
        for path in folder.glob(WORKER_RESULTS):
            saved.setdefault(path.parent.name, []).append(load_result(path))
    return [max(saved[worker], key=lambda part: part.seconds) for worker in sorted(saved)]


def clear_workers(folder: Path) -> None:
    for path in list(folder.glob(WORKER_RESULTS)):
        shutil.rmtree(path.parent)
    with suppress(OSError):
        (folder / WORKERS_FOLDER).rmdir()


def set_aside(folder: Path) -> None:
    """An earlier run's verdict must neither pass for the next one's, nor be lost to a typo."""
    from rollcheck.reports.publish import withdraw

    if not (folder / RESULT_NAME).exists():
        with suppress(HarnessError):  # What the workers of a killed campaign had saved, if any.
            save_result(load_run(folder), folder)
    withdraw(folder)
    clear_workers(folder)


@contextmanager
def claimed(folder: Path | str | None) -> Iterator[list[int]]:
    """Have a folder, if there is one, for a new run alone. Yields the descriptors that lock it."""
    if not folder:
        yield []
        return
    with locked(Path(folder)) as descriptor:
        set_aside(Path(folder))
        yield [descriptor]


def load_run(path: Path) -> Result:
    """From a result file or a run's folder, even that of a campaign which was killed."""
    if (path / RESULT_NAME).exists() or not (parts := worker_results(path)):
        return load_result(path)
    result = merged(parts)
    result.errors.append("the campaign had not finished: this is what its workers had saved")
    return result


def merged_shards(parts: Sequence[Result]) -> Result:
    """It cannot pass unless each shard is there once. A part that names no shard is just added."""
    result = merged(parts)
    matches = filter(None, (SHARD.fullmatch(part.shard) for part in parts))
    given = Counter((int(found[1]), int(found[2])) for found in matches)
    for total in sorted({total for _, total in given}):
        times = {f"{index}/{total}": given[index, total] for index in range(1, total + 1)}
        for trouble, shards in (
            ("missing", [shard for shard in times if not times[shard]]),
            ("given more than once", [shard for shard in times if times[shard] > 1]),
        ):
            if shards:
                result.errors.append(f"shards {trouble}: {some(shards, MISSING_SHOWN)}")
    return evolve(result, command="fuzz", shard="") if given else result


def merged(parts: Sequence[Result]) -> Result:
    if not parts:
        raise HarnessError("there is no result to merge")
    ran = [part for part in parts if part.invariants] or parts  # The rest hold only an error.
    first = ran[0]
    for part in parts:
        version = part.target_version if part in ran else first.target_version
        if (part.target, version) != (first.target, first.target_version):
            raise HarnessError(f"cannot merge results of {subject(first)} and of {subject(part)}")
    invariants: dict[str, list[InvariantCount]] = {}
    for part in parts:
        for name, count in part.invariants.items():
            invariants.setdefault(name, []).append(count)
    return evolve(
        first,
        seconds=max(part.seconds for part in parts),
        cpu_seconds=round(sum(part.cpu_seconds for part in parts), 3),
        scenarios=sum(part.scenarios for part in parts),
        steps=sum(part.steps for part in parts),
        crash_states=sum(part.crash_states for part in parts),
        invariants={
            name: evolve(
                counts[0],
                checks=sum(count.checks for count in counts),
                by_fault=_added(count.by_fault for count in counts),
            )
            for name, counts in invariants.items()
        },
        faults=_added(part.faults for part in parts),
        points=_added(part.points for part in parts),
        violations=grouped(each for part in parts for each in part.violations),
        known=_by_entry(each for part in parts for each in part.known),
        # What one part has missed is not fixed if another met it.
        fixed=[name for name in first.fixed if all(name in part.fixed for part in ran)],
        errors=_joined(part.errors for part in parts),
        limits=_joined(part.limits for part in parts),
        skipped=_joined(part.skipped for part in parts),
        unreached=[name for name in first.unreached if all(name in p.unreached for p in ran)],
        # Parts reach many of the same behaviours, so their counts cannot be added.
        progress=max(
            (part.progress for part in parts), key=lambda line: line[-1][1] if line else 0
        ),
    )


def _added(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for each in counts:
        total.update(each)
    return dict(total)


def _joined(lists: Iterable[list[str]]) -> list[str]:
    return list(dict.fromkeys(entry for each in lists for entry in each))


def _by_entry(known: Iterable[Violation]) -> list[Violation]:
    """A result of version 1 names no entry, but has each one's own steps."""
    first: dict[str, Violation] = {}
    for each in known:
        kept = first.setdefault(each.entry or each.name, evolve(each, count=0))
        kept.count += each.count
    return list(first.values())
