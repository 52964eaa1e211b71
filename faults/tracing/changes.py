"""What one system call does to a folder, and its name as a point of a call."""

import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from rollcheck.faults.process import decode
from rollcheck.model.records import BAD, BLANK

Role = Literal["log", "db"] | None  # None: the file is no part of the store.
Roles = Callable[[str], Role]
Action = Literal[
    "create", "empty", "mkdir", "link", "write", "truncate", "sync", "sync-all", "rename", "unlink"
]
UNGATED = ("create", "empty", "mkdir", "link", "sync-all")  # Opening a file creates or empties it.

SQLITE = re.compile(r".*(\.(db|sqlite3?)|-wal|-journal)")
FRAME_HEADER = 24  # Of SQLite's write-ahead log. Bytes 4 to 7 are zero unless the frame commits.


class Change(NamedTuple):
    action: Action
    path: str  # Relative to the folder, which is itself ".".
    data: bytes = b""
    offset: int | None = None  # Of a write, where None appends. The new size, for `truncate`.
    to: str = ""


def role_by_name(path: str) -> Role:
    """SQLite rebuilds its `-shm` files, and writes them through memory, where no trace sees it."""
    return None if path.endswith("-shm") else "db" if SQLITE.fullmatch(path) else "log"


def inside(folder: str, path: str) -> str | None:
    """An absolute path as one relative to the folder, if it lies there."""
    if path.startswith(f"{folder}/"):
        return path[len(folder) + 1 :]
    return "." if path == folder else None


class Namer:
    """Names the changes of one process, in order. Those that no reader could notice get no name."""

    def __init__(self, roles: Roles) -> None:
        self.roles = roles
        self.committing: set[str] = set()  # Write-ahead logs whose next page ends a transaction.

    def point(self, change: Change) -> str | None:
        role = self.roles(change.path)
        if role is None or change.action in UNGATED:
            return None
        if role == "db":
            action = self._database_action(change)
            name = re.sub(r"[^\w-]", "_", PurePosixPath(change.path).stem)
            return action and f"db.{action}:{name}"
        if change.action != "write":
            return f"log.{change.action}"
        if change.data == b"\n":
            return "log.append:repair"
        kind = decode(change.data.lstrip(b"\n").partition(b"\n")[0]).kind
        named = kind not in (BAD, BLANK) and re.fullmatch(r"\w+", kind)
        return f"log.append:{kind}" if named else "log.append"

    def _database_action(self, change: Change) -> str | None:
        path = change.path
        if change.action == "write" and path.endswith("-wal"):
            commits = path in self.committing
            self.committing.discard(path)
            if len(change.data) == FRAME_HEADER and any(change.data[4:8]):
                self.committing.add(path)
            return "commit" if commits else None
        if path.endswith("-journal") and change.action in ("unlink", "truncate"):
            return "commit"
        return change.action
