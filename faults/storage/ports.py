"""The ports of one process of the reference. Each await passes a point before it takes effect.

So the store needs no annotation. Tasks switch by a bare yield, which asyncio and a plain loop over
coroutines both understand.
"""

import asyncio
import errno
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import TypeVar

from rollcheck.faults.lines import decode
from rollcheck.faults.storage.simulated import DATABASE, Simulated
from rollcheck.faults.storage.tears import torn
from rollcheck.impl.files import SqliteDatabase
from rollcheck.impl.ports import Agent, Prompt, Reply, finished
from rollcheck.model.codex.observations import Commit
from rollcheck.model.codex.records import Position
from rollcheck.model.records import Json

T = TypeVar("T")
POINTS_MAX = 100_000
PROCESSES = count(1)


class Killed(BaseException):
    """Not an Exception, so that no store can catch it by accident."""


def positions(connection: sqlite3.Connection) -> dict[str, Position]:
    rows = connection.execute("SELECT * FROM thread_history_projection_state")
    return {key: Position(offset, ordinal) for key, offset, ordinal in rows}


def _all_but_commit(action: int, first: str | None, *_: object) -> int:
    commits = (action, first) == (sqlite3.SQLITE_TRANSACTION, "COMMIT")
    return sqlite3.SQLITE_DENY if commits else sqlite3.SQLITE_OK


class PointedPorts:
    """Serves as the disk, the database and the agent."""

    def __init__(self, storage: Simulated, agent: Agent) -> None:
        self.storage, self.disk, self.agent = storage, storage.mount(), agent
        self.database, self.process = SqliteDatabase(storage.connection), next(PROCESSES)

    async def at(self, point: str, file: str = "") -> None:
        if self.storage.points.faults:
            await self.give_way()
        if file:
            self.storage.points.name_file(file)
        self.reach(point)

    def reach(self, point: str, append: tuple[str, bytes] | None = None) -> None:
        points = self.storage.points
        if len(points.passed) > POINTS_MAX:
            raise RuntimeError(f"the call has not ended after {POINTS_MAX} awaits")
        if not points.faults:
            return points.passed.append(point)
        self.storage.pause(point)
        self.storage.look_before(point, append)
        if strike := points.reach(point, ("cancel", "error")):
            if append:
                finished(self.disk.append(append[0], torn(append[1], strike.cut)))
            if strike.effect == "error":
                if point.startswith("db."):
                    raise sqlite3.OperationalError("injected I/O error")
                raise OSError(errno.ENOSPC if append else errno.EIO, "injected I/O error")
            raise Killed if strike.death else asyncio.CancelledError

    async def give_way(self) -> None:
        """Let the next task run if this one's turn is over."""
        storage = self.storage
        if storage.points.projectors:
            if storage.burst <= 0:
                storage.burst = next(storage.bursts)
                await asyncio.sleep(0)
            storage.burst -= 1
        if storage.points.death or storage.abandoned:
            raise Killed

    # The disk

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
            kind = "repair" if data == b"\n" else decode(data[:-1]).kind
        else:
            kind = "draft"
        await self.give_way()
        self.storage.points.name_file(name)
        self.reach(f"log.append:{kind}", (name, data))
        if self.storage.points.projectors:  # A reader can see a write that is half done.
            half = len(data) // 2
            await self.disk.append(name, data[:half])
            await self.give_way()
            data = data[half:]
        await self.disk.append(name, data)

    async def sync(self, name: str) -> None:
        try:
            await self.at("log.sync", name)
        except OSError:
            self.storage.note_sync(name, self.process, fails=True)
            raise
        await self.disk.sync(name)
        self.storage.note_sync(name, self.process)

    async def rewrite(self, name: str) -> None:
        await self.at("log.rewrite", name)
        await self.disk.rewrite(name)
        self.storage.note_rewrite(name)

    async def rename(self, name: str, to: str) -> None:
        await self.at("log.rename", to)
        await self.disk.rename(name, to)
        self.storage.note_rename(name, to)
        await self.at("log.renamed")  # The folder's sync, which can fail too.

    async def lock(self, thread: str) -> bool:
        await self.at("log.lock")
        return await self.disk.lock(thread)

    # The database

    async def query(self, query: Callable[[sqlite3.Connection], T]) -> T:
        await self.at("db.read")
        return await self.database.query(query)

    async def transact(self, change: Callable[[sqlite3.Connection], T]) -> T:
        """A transaction is isolated, so one point before it stands for all inside it.

        An error falls on its `COMMIT` and leaves it open, as a busy database does.
        """
        connection = self.database.connection
        try:
            await self.at("db.commit", DATABASE)
        except sqlite3.OperationalError:
            connection.set_authorizer(_all_but_commit)
            try:
                with suppress(sqlite3.DatabaseError):
                    await self.database.transact(change)
            finally:
                connection.set_authorizer(None)
            raise
        if not self.storage.points.faults:
            return await self.database.transact(change)
        before, changes = positions(connection), connection.total_changes
        result = await self.database.transact(change)
        if connection.total_changes != changes:
            self.storage.commits.append(Commit(before, positions(connection)))
        return result

    # The agent. Its points are reached once the harness has seen what is asked.

    async def respond(self, prompt: Prompt) -> Reply:
        await self.give_way()
        return await self.agent.respond(prompt)

    async def summarise(self, prompt: Prompt) -> Reply:
        await self.give_way()
        return await self.agent.summarise(prompt)

    async def call_tool(self, call: Json) -> str:
        await self.at("tool.call")
        return await self.agent.call_tool(call)

    async def run_hook(self, name: str) -> bool:
        await self.give_way()
        return await self.agent.run_hook(name)

    async def emit(self, event: Json) -> None:
        await self.give_way()
        await self.agent.emit(event)
