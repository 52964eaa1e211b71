"""The name of a held call as a point of an operation."""

import os
import re
from contextlib import suppress
from pathlib import PurePosixPath

from rollcheck.faults.storage.durability import DATABASE
from rollcheck.faults.storage.syscalls import Held
from rollcheck.impl.wire import decode
from rollcheck.model.codex.records import BAD, BLANK

COMPANION = re.compile(r"-(wal|journal|shm)$")
FRAME_HEADER = 24  # Of SQLite's write-ahead log. Bytes 4 to 7 are zero unless the frame commits.


def is_database(path: str) -> bool:
    """By its header. A journal goes by its database's, which is still empty at the first commit."""
    database = COMPANION.sub("", path)
    if os.path.isfile(database):
        with suppress(OSError), open(database, "rb", 0) as file:
            header = file.read(len(DATABASE))
            return header == DATABASE or (not header and database != path)
    return False


def is_shared_memory(path: str) -> bool:
    """SQLite rebuilds this index of its log, which it writes through memory and never syncs."""
    return path.endswith("-shm") and is_database(path)


def point_of_append(data: bytes) -> str:
    if data == b"\n":
        return "log.append:repair"
    kind = decode(data.lstrip(b"\n").partition(b"\n")[0]).kind
    named = kind not in (BAD, BLANK) and re.fullmatch(r"\w+", kind)
    return f"log.append:{kind}" if named else "log.append"


class Namer:
    """Names the calls on one folder, in order. Those that no reader could notice get no name."""

    def __init__(self) -> None:
        self.committing: set[str] = set()  # Write-ahead logs whose next page ends a transaction.

    def point(self, held: Held) -> str | None:
        action = _action(held)
        if action is None or is_shared_memory(held.path):
            return None
        if is_database(held.path) or (action == "write" and held.data.startswith(DATABASE)):
            action = self._database_action(held, action)
            name = re.sub(r"[^\w-]", "_", PurePosixPath(COMPANION.sub("", held.path)).stem)
            return action and f"db.{action}:{name}"
        return point_of_append(held.data) if action == "write" else f"log.{action}"

    def _database_action(self, held: Held, action: str) -> str | None:
        path = held.path
        if action == "write" and path.endswith("-wal"):
            commits = path in self.committing
            self.committing.discard(path)
            if held.size == FRAME_HEADER and any(held.data[4:8]):
                self.committing.add(path)
            return "commit" if commits else None
        if path.endswith("-journal") and action in ("unlink", "truncate"):
            return "commit"
        return action


def _action(held: Held) -> str | None:
    action = held.action
    if action in ("label", "bind", "connect"):
        return None
    if action == "open":
        if os.path.lexists(held.path):
            return "empty" if held.flags & os.O_TRUNC and os.path.getsize(held.path) else None
        return "create" if held.flags & os.O_CREAT else None
    if action in ("create", "link"):
        return None if os.path.lexists(held.path) else "create"
    if action in ("unlink", "rename") and not os.path.lexists(held.source or held.path):
        return None
    return action.removesuffix("-all")
