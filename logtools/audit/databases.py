"""Private copies of a home's SQLite databases.

SQLite creates and writes files beside a WAL database even when it opens it read-only, so the
originals are only ever copied. A copy of the database and then its WAL is consistent if the WAL
was not restarted meanwhile: every page that a checkpoint changed under us is still in it.
"""

import re
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from rollcheck.impl.projector import SCHEMA
from rollcheck.logtools.paths import FOLDERS
from rollcheck.model.errors import HarnessError
from rollcheck.model.records import Json

ATTEMPTS = 20
WAL_HEADER = 32  # Bytes. Its salts change at each restart.
DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
STORED_PATH = re.compile(rf"(.*)/((?:{'|'.join(FOLDERS)})/.*?)(?:\.zst)?", re.S)
# Codex's own names, so that only a database from elsewhere gains anything.
PAGED = """
CREATE INDEX IF NOT EXISTS idx_thread_turns_page ON thread_turns (thread_id, rollout_ordinal);
CREATE INDEX IF NOT EXISTS idx_thread_items_page ON thread_items (thread_id, rollout_ordinal);
"""


class ThreadRow(NamedTuple):
    """The path that it names is never opened."""

    id: str
    home: str  # Empty if the path is in no folder of logs.
    log: str  # The plain log's path in that home.
    version: str

    @property
    def name(self) -> str:
        return self.log.rpartition("/")[2].removesuffix(".zst")


class Index(NamedTuple):
    rows: dict[str, ThreadRow]
    complete: bool  # Codex has finished filling it from the logs.


def newest(home: Path, stem: str) -> Path | None:
    """Codex numbers a database by its generation, and leaves older ones behind."""
    found = (re.fullmatch(rf"{stem}_(\d+)\.sqlite", path.name) for path in home.glob(f"{stem}_*"))
    names = sorted((int(match[1]), match[0]) for match in found if match)
    return home / names[-1][1] if names and (home / names[-1][1]).is_file() else None


def is_damage(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in DAMAGED


def connect(copy: str | Path) -> sqlite3.Connection:
    return sqlite3.connect(copy, isolation_level=None, timeout=60)


def _generation(database: Path, wal: Path) -> object:
    with suppress(FileNotFoundError), wal.open("rb") as file:
        if header := file.read(WAL_HEADER):
            return header
    status = database.stat()
    return status.st_mtime_ns, status.st_size


def copied(database: Path, folder: Path) -> Path:
    wal, copy = Path(f"{database}-wal"), folder / database.name
    for _ in range(ATTEMPTS):
        before = _generation(database, wal)
        shutil.copyfile(database, copy)
        Path(f"{copy}-wal").unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            shutil.copyfile(wal, f"{copy}-wal")
        if _generation(database, wal) == before:
            return copy
    raise HarnessError(f"{database} changes faster than it can be copied: try again when idle")


def prepare_projection(copy: Path) -> None:
    """Fold the WAL in, so that each worker need not. Codex may not have made the tables yet."""
    with closing(connect(copy)) as db:
        db.executescript(f"PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; {SCHEMA} {PAGED}")


def read_index(copy: Path) -> Index:
    with closing(connect(copy)) as db:
        db.execute("PRAGMA synchronous = OFF")
        db.row_factory = sqlite3.Row
        tables = {row[0] for row in db.execute("SELECT name FROM sqlite_master")}
        if "threads" not in tables:
            return Index({}, False)
        rows = map(_thread_row, map(dict, db.execute("SELECT * FROM threads")))
        filling = "SELECT 1 FROM backfill_state WHERE status != 'complete'"
        complete = "backfill_state" not in tables or not db.execute(filling).fetchone()
        return Index({row.id: row for row in rows}, complete)


def _thread_row(row: Json) -> ThreadRow:
    thread, path = str(row["id"]), str(row["rollout_path"]).replace("\\", "/")
    home, log = found.groups() if (found := STORED_PATH.fullmatch(path)) else ("", path)
    return ThreadRow(thread, home, log, str(row.get("cli_version")))
