"""A whole audit: every thread under a path, on every core, safely while Codex is writing."""

import gc
import os
import signal
import sqlite3
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from rollcheck.logtools.audit.findings import Audited, Finding
from rollcheck.logtools.audit.survey import survey, unreadable
from rollcheck.logtools.audit.thread import Job, Setting, audit_thread
from rollcheck.logtools.stored import key_at
from rollcheck.model.codex.releases import Release
from rollcheck.model.errors import HarnessError

Progress = Callable[[float, str], None]

POOL_BYTES = 8 << 20  # Less is read before a pool of workers has started.
SETTLE_SECONDS = 0.3  # For Codex to finish making, moving or deleting a file and its row.
RECENT_SECONDS = 2
IN_PASSING = {
    *("no-header", "invalid-utf8", "ancestor-unusable", "reverted-turns-hidden"),
    *("log-without-row", "row-without-log", "path-stale"),
}

_setting = Setting()  # A worker's.


def audit(
    path: Path,
    release: Release | None = None,
    threads: frozenset[str] = frozenset(),
    excerpts: bool = False,
    progress: Progress | None = None,
) -> list[Audited]:
    """Paths in the results are absolute. `threads`, if given, are the only ones audited."""
    path.stat()
    path, setting, began = Path(os.path.abspath(path)), Setting(release, excerpts), time.time()
    results = _look(path, setting, threads, progress)
    if missing := threads - {each.thread for each in results}:
        raise HarnessError(f"there is no thread {min(missing)} in {path}")
    doubted = frozenset(each.thread for each in results if each.thread and _in_doubt(each))
    if doubted and _changed_since(path, began - RECENT_SECONDS):
        time.sleep(SETTLE_SECONDS)
        before = {_spot(each) for result in results for each in result.findings}
        again = [each for each in _look(path, setting, doubted, None) if each.thread]
        for result in again:
            lasting = [f for f in result.findings if f.code not in IN_PASSING or _spot(f) in before]
            result.findings[:] = lasting
        results = [each for each in results if each.thread not in doubted] + again
    if results and all([f.code for f in each.findings] == ["not-a-log"] for each in results):
        raise HarnessError(f"{results[0].file} is no rollout: {results[0].findings[0].detail}")
    return sorted(results, key=lambda each: each.file)


def _spot(finding: Finding) -> object:
    return finding.code, finding.file, finding.place


def _in_doubt(result: Audited) -> bool:
    """A file and its row do not change at one instant, so a look between the two proves nothing."""
    vanished = result.error and not os.path.exists(result.file)
    return bool(vanished) or any(each.code in IN_PASSING for each in result.findings)


def _changed_since(path: Path, moment: float) -> bool:
    try:
        for parent, _, names in os.walk(path):
            paths = [parent, *(os.path.join(parent, name) for name in names)]
            if any(os.lstat(each).st_mtime > moment for each in paths):
                return True
        return path.stat().st_mtime > moment
    except FileNotFoundError:
        return True


def _look(
    path: Path, setting: Setting, threads: frozenset[str], progress: Progress | None
) -> list[Audited]:
    with tempfile.TemporaryDirectory(prefix="rollcheck-") as scratch:
        jobs, setting, others = survey(path, Path(scratch), setting)
        if threads:
            jobs = [job for job in jobs if (job.thread or key_at(Path(job.path))) in threads]
            others = [each for each in others if each.thread in threads or not each.thread]
        sizes = {job.path: _size(job.path) for job in jobs}
        jobs.sort(key=lambda job: -sizes[job.path])
        results, total, done = [], sum(sizes.values()), 0
        for result, database in _each(jobs, setting, total):
            results.append(result)
            if database and not any(each.file == database.file for each in others):
                others.append(database)
            done += sizes[result.file]
            if progress:
                progress(done / (total or 1), f"{len(results):,} of {len(jobs):,} threads")
        return results + others


def _size(path: str) -> int:
    with suppress(OSError):
        return os.path.getsize(path)
    return 0


def _each(jobs: list[Job], setting: Setting, size: int) -> Iterator[tuple[Audited, Audited | None]]:
    workers = min(os.cpu_count() or 1, len(jobs))
    if workers < 2 or size < POOL_BYTES:
        yield from (_one(job, setting) for job in jobs)
        return
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import active_children

    strangers = set(active_children())
    pool = ProcessPoolExecutor(workers, initializer=_begin_worker, initargs=(setting,))
    try:
        yield from pool.map(_one_in_worker, jobs)
    except BaseException:
        for worker in set(active_children()) - strangers:  # A large log would keep it for minutes.
            worker.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _begin_worker(setting: Setting) -> None:
    global _setting
    _setting = setting
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A pool's worker would wait for ever for a parent that was killed."""
    from multiprocessing import parent_process

    parent = parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _one_in_worker(job: Job) -> tuple[Audited, Audited | None]:
    return _one(job, _setting)


def _one(job: Job, setting: Setting) -> tuple[Audited, Audited | None]:
    """The thread's result and, if the database failed on the way, what is wrong with that."""
    collecting = gc.isenabled()
    gc.disable()  # Parsed JSON has no cycles, and searching it for them is slow.
    try:
        return audit_thread(job, setting), None
    except sqlite3.Error as error:
        name = Path(Path(setting.projection or "").name)
        database = unreadable(name, "projection-unreadable", error)
        return audit_thread(job, setting._replace(projection=None)), database
    finally:
        gc.collect(0)
        if collecting:
            gc.enable()
