"""What there is to audit under a path, and whether a home's index agrees with its files."""

import sqlite3
from pathlib import Path

from rollcheck.logtools.audit import databases
from rollcheck.logtools.audit.databases import Index, ThreadRow
from rollcheck.logtools.audit.findings import Audited, Finding, only
from rollcheck.logtools.audit.thread import Job, Setting
from rollcheck.logtools.paths import FOLDERS, logs_under, named_rollout, named_thread
from rollcheck.logtools.stored import key_at
from rollcheck.model.errors import HarnessError


def survey(path: Path, scratch: Path, setting: Setting) -> tuple[list[Job], Setting, list[Audited]]:
    """The jobs, their setting, and the results for rows with no log and for the home as a whole.

    The databases are copied before any log is opened, so no row can be newer than its log.
    """
    if not path.is_dir():
        return [Job(str(path), named_thread(path))], setting, []
    others: list[Audited] = []
    state, history = databases.newest(path, "state"), databases.newest(path, "thread_history")
    index = _index(state, scratch, others) if state else None
    # Codex has run here, so a database that is missing was lost, and not just left uncopied.
    used = bool(state or history) or (path / "installation_id").exists()
    projection = _projection(history, scratch, others) if used else None
    folders = [path / name for name in FOLDERS if (path / name).is_dir()]
    is_home = bool(folders) or used
    files = [log for folder in (folders if is_home else [path]) for log in logs_under(folder)]
    if not (files or is_home):
        raise HarnessError(f"{path} holds no .jsonl or .jsonl.zst log")
    rows = index.rows if index else {}
    places = {log.relative_to(path).as_posix().removesuffix(".zst") for log in files}
    jobs = []
    for log in _current(files, rows):
        thread, misindexed = named_thread(log), None
        row = rows.get(thread or "")
        unindexed = bool(thread and not row and used)
        if row and row.log not in places and row.name in log.name:
            misindexed = Finding("path-stale", str(log), "its row names another folder")
        elif unindexed and index and index.complete:
            misindexed = Finding("log-without-row", str(log), "it has no row")
        jobs.append(Job(str(log), thread, row.version if row else "", unindexed, misindexed))
    if state:
        others += _rows_alone(state, rows, files)
    paths: dict[str, list[str]] = {}
    for log in files:
        paths.setdefault(key_at(log), []).append(str(log))
    current = frozenset(job.path for job in jobs)
    return jobs, setting._replace(paths=paths, current=current, projection=projection), others


def _index(state: Path, scratch: Path, others: list[Audited]) -> Index | None:
    try:
        return databases.read_index(databases.copied(state, scratch))
    except (sqlite3.Error, KeyError) as error:
        others.append(unreadable(state, "index-unreadable", error))
        return None


def _projection(history: Path | None, scratch: Path, others: list[Audited]) -> str | None:
    """A home that has lost this database has an empty projection."""
    copy = databases.copied(history, scratch) if history else scratch / "empty.sqlite"
    try:
        databases.prepare_projection(copy)
    except sqlite3.Error as error:
        others.append(unreadable(history or copy, "projection-unreadable", error))
        return None
    return str(copy)


def unreadable(database: Path, code: str, error: Exception) -> Audited:
    if isinstance(error, sqlite3.Error) and databases.is_damage(error):
        return only(None, Finding(code, str(database), f"SQLite says: {error}"))
    return Audited(None, str(database), [], f"{database} cannot be read as Codex's: {error}")


def _current(files: list[Path], rows: dict[str, ThreadRow]) -> list[Path]:
    """Leave out the files that a revert replaced: all but the row's, or else the newest."""
    ranks: dict[str, list[tuple[bool, bool, str]]] = {}
    for log in files:
        if thread := named_thread(log):
            named = thread in rows and rows[thread].name == log.name.removesuffix(".zst")
            rollout = named_rollout(log) or ""
            ranks.setdefault(thread, []).append((named, rollout != thread, rollout))
    chosen = {max(each)[2] for each in ranks.values()}
    return [log for log in files if not named_thread(log) or named_rollout(log) in chosen]


def _rows_alone(state: Path, rows: dict[str, ThreadRow], files: list[Path]) -> list[Audited]:
    names = {log.name.removesuffix(".zst") for log in files}
    lost = "no file under sessions/ or archived_sessions/ has its name"
    alone = (row for row in rows.values() if row.name not in names)
    found = [only(row.id, Finding("row-without-log", row.name, lost)) for row in alone]
    here = "", str(state.parent.resolve()), str(state.parent.absolute())
    if any(row.home not in here for row in rows.values()):
        moved = Finding("home-moved", str(state), "its rows name logs in another folder")
        found.append(only(None, moved))
    return found
