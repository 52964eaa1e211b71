"""One process of the reference: its disk and database ports, passing through the await points."""

import sqlite3
from collections.abc import Callable

from rollcheck.faults.lines import decode
from rollcheck.faults.storage.points import Points
from rollcheck.faults.storage.simulated import Storage
from rollcheck.faults.storage.tears import torn
from rollcheck.impl.files import SqliteDatabase
from rollcheck.impl.ports import T
from rollcheck.model.codex.observations import Commit
from rollcheck.model.codex.records import Position

LINE_CACHED_MAX = 4096


def positions(connection: sqlite3.Connection) -> dict[str, Position]:
    rows = connection.execute("SELECT * FROM thread_history_projection_state")
    return {key: Position(offset, ordinal) for key, offset, ordinal in rows}


class Process:
    """Serves as both the disk and the database port."""

    def __init__(self, storage: Storage) -> None:
        self.storage, self.disk = storage, storage.mount()
        self.database = SqliteDatabase(storage.connection)
        self.points = Points()
        self.commits: list[Commit] | None = None  # Recorded while this is a list.

    def bypass_points(self) -> None:
        """For a process that no fault will strike: calls go straight to the storage."""
        vars(self).update(query=self.database.query, transact=self.database.transact)
        for name in ("names", "size", "read", "append", "sync", "lock"):
            setattr(self, name, getattr(self.disk, name))

    async def at(self, point: str) -> None:
        if self.points.armed:
            await self.points.visit(point)
        else:
            self.points.passed.append(point)

    async def names(self) -> list[str]:
        await self.at("log.list")
        return await self.disk.names()

    async def size(self, name: str) -> int:
        await self.at("log.size")
        return await self.disk.size(name)

    async def read(self, name: str, start: int, end: int) -> bytes:
        await self.at("log.read")
        return await self.disk.read(name, start, end)

    async def append(self, name: str, data: bytes) -> None:
        if name.endswith(".jsonl"):
            point = "log.append:repair" if data == b"\n" else f"log.append:{decode(data[:-1]).kind}"
        else:
            point = "log.append:draft"
        if not self.points.armed:
            self.points.passed.append(point)
        elif strike := await self.points.reach(point, (name, data)):
            await self.disk.append(name, torn(data, strike.cut))
            raise self.points.fail(strike)
        elif self.points.contest:  # A reader can see a write that is half done.
            half = len(data) // 2
            await self.disk.append(name, data[:half])
            await self.points.give_way()
            data = data[half:]
        await self.disk.append(name, data)

    async def sync(self, name: str) -> None:
        try:
            await self.at("log.sync")
        except OSError:
            self.storage.note_sync(name, self.disk.process, fails=True)
            raise
        await self.disk.sync(name)

    async def rewrite(self, name: str) -> None:
        await self.at("log.rewrite")
        await self.disk.rewrite(name)

    async def rename(self, name: str, to: str) -> None:
        await self.at("log.rename")
        await self.disk.rename(name, to)

    async def lock(self, thread: str) -> bool:
        await self.at("log.lock")
        return await self.disk.lock(thread)

    async def query(self, query: Callable[[sqlite3.Connection], T]) -> T:
        await self.at("db.read")
        return await self.database.query(query)

    async def transact(self, change: Callable[[sqlite3.Connection], T]) -> T:
        """A transaction is isolated, so one point before it stands for all inside it."""
        await self.at("db.commit")
        if self.commits is None:
            return await self.database.transact(change)
        connection = self.database.connection
        before, changes = positions(connection), connection.total_changes
        result = await self.database.transact(change)
        if connection.total_changes != changes:
            self.commits.append(Commit(before, positions(connection)))
        return result
