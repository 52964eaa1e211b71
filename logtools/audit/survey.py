"""What there is to audit under a path, and whether a home's index agrees with its files."""

import re
import sqlite3
from pathlib import Path
from typing import NamedTuple

from rollcheck.logtools.audit import databases
from rollcheck.logtools.audit.databases import Index, ThreadRow
from rollcheck.logtools.audit.diagnoses import Audited, Place, Sighting
from rollcheck.logtools.audit.disk import FOLDERS, UUID, identity, logs_under, named_id
from rollcheck.logtools.audit.thread import Job, Setting
from rollcheck.model.errors import HarnessError

NAME = re.compile(rf"rollout-.*?({UUID.pattern})(?:_{UUID.pattern})?\.jsonl(?:\.zst)?")
STORED_PATH = re.compile(rf"(.*)/((?:{'|'.join(FOLDERS)})/.*?)(?:\.zst)?", re.S)


class Survey(NamedTuple):
    jobs: list[Job]
    setting: Setting
    indexed: dict[str, Sighting]  # What is wrong with the row of a job, by its path.
    others: list[Audited]  # Rows with no log, and the home as a whole.


def thread_of(path: Path) -> str | None:
    found = NAME.fullmatch(path.name)
    return found[1] if found else None


def whole(path: Path, code: str, detail: str) -> Audited:
    return Audited(None, str(path), [Sighting(code, str(path), Place(), detail)])


def survey(path: Path, scratch: Path) -> Survey:
    """The databases are copied before any log is opened, so no row can be newer than its log."""
    if not path.is_dir():
        return Survey([Job(str(path), thread_of(path))], Setting(None), {}, [])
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
    jobs, indexed = [], {}
    for log in _current(files, rows):
        thread = thread_of(log)
        row = rows.get(thread or "")
        unindexed = bool(thread and not row and used)
        jobs.append(Job(str(log), thread, row.version if row else "", unindexed))
        if row and _stored(row)[1] not in places and _stored_name(row) in log.name:
            detail = "its row names another folder"
            indexed[str(log)] = Sighting("path-stale", str(log), Place(), detail)
        elif unindexed and index and index.complete:
            indexed[str(log)] = Sighting("log-without-row", str(log), Place(), "it has no row")
    if state:
        others += _rows_alone(state, rows, files)
    paths: dict[str, list[str]] = {}
    for log in files:
        paths.setdefault(identity(log), []).append(str(log))
    setting = Setting(paths, frozenset(job.path for job in jobs), projection)
    return Survey(jobs, setting, indexed, others)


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
        return whole(database, code, f"SQLite says: {error}")
    return Audited(None, str(database), [], f"{database} cannot be read as Codex's: {error}")


def _stored(row: ThreadRow) -> tuple[str, str]:
    """The home that a row names, and the plain log's path in it. Neither is ever opened."""
    found = STORED_PATH.fullmatch(row.path.replace("\\", "/"))
    return (found[1], found[2]) if found else ("", row.path.replace("\\", "/"))


def _stored_name(row: ThreadRow) -> str:
    return _stored(row)[1].rpartition("/")[2].removesuffix(".zst")


def _current(files: list[Path], rows: dict[str, ThreadRow]) -> list[Path]:
    """Leave out the files that a revert replaced: all but the row's, or else the newest."""
    ranks: dict[str, list[tuple[bool, bool, str]]] = {}
    for log in files:
        if thread := thread_of(log):
            named = thread in rows and _stored_name(rows[thread]) == log.name.removesuffix(".zst")
            rollout = named_id(log) or ""
            ranks.setdefault(thread, []).append((named, rollout != thread, rollout))
    chosen = {max(each)[2] for each in ranks.values()}
    return [log for log in files if not thread_of(log) or named_id(log) in chosen]


def _rows_alone(state: Path, rows: dict[str, ThreadRow], files: list[Path]) -> list[Audited]:
    names = {log.name.removesuffix(".zst") for log in files}
    found, lost = [], "no file under sessions/ or archived_sessions/ has its name"
    for row in rows.values():
        if (name := _stored_name(row)) not in names:
            found.append(Audited(row.id, name, [Sighting("row-without-log", name, Place(), lost)]))
    homes = {_stored(row)[0] for row in rows.values()}
    if homes - {"", str(state.parent.resolve()), str(state.parent.absolute())}:
        found.append(whole(state, "home-moved", "its rows name logs in another folder"))
    return found
