"""The disk and database ports on real files."""

import fcntl
import os
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from rollcheck.impl.ports import T


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class FileDisk:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.locks: dict[str, BinaryIO] = {}
        self.named: set[str] = set()  # Files whose names this process has synced.

    async def names(self) -> list[str]:
        return os.listdir(self.folder)

    async def size(self, name: str) -> int:
        return os.path.getsize(self.folder / name)

    async def read(self, name: str, start: int, end: int) -> bytes:
        with open(self.folder / name, "rb") as file:
            file.seek(start)
            return file.read(end - start)

    async def append(self, name: str, data: bytes) -> None:
        with open(self.folder / name, "ab") as file:
            file.write(data)

    async def sync(self, name: str) -> None:
        _sync(self.folder / name)
        # Whoever renamed it may have died before syncing the folder.
        if name not in self.named and name.endswith(".jsonl"):
            _sync(self.folder)
            self.named.add(name)

    async def rewrite(self, name: str) -> None:
        with open(self.folder / name, "r+b", 0) as file:
            data = file.read()
            if os.pwrite(file.fileno(), data, 0) < len(data):
                raise OSError(f"cannot rewrite all of {name}")

    async def rename(self, name: str, to: str) -> None:
        os.rename(self.folder / name, self.folder / to)
        named, self.named = self.named, set()  # If this sync fails, the next log's must do for it.
        _sync(self.folder)
        self.named = named | {to}

    async def lock(self, thread: str) -> bool:
        if thread not in self.locks:
            file = (self.folder / f"{thread}.lock").open("wb")
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                file.close()
                return False
            self.locks[thread] = file
        return True

    def close(self) -> None:
        while self.locks:
            self.locks.popitem()[1].close()


class SqliteDatabase:
    """Wraps a connection that was opened with `isolation_level=None`."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    async def query(self, query: Callable[[sqlite3.Connection], T]) -> T:
        return query(self.connection)

    async def transact(self, change: Callable[[sqlite3.Connection], T]) -> T:
        self.connection.execute("BEGIN IMMEDIATE")
        try:
            result = change(self.connection)
            self.connection.execute("COMMIT")
        finally:
            self.connection.rollback()  # Does nothing after a commit.
        return result
