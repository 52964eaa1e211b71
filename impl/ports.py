"""Everything that the store awaits. The caller supplies each port, real or simulated."""

import sqlite3
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple, Protocol, TypeVar

from rollcheck.model.records import Json

T = TypeVar("T")


class StoreError(Exception):
    """An operation could not be done. The message names the cause."""


class Refused(StoreError):
    """An operation was declined, and changed nothing."""


class ModelError(Exception):
    """A request to the model failed."""


class Disk(Protocol):
    """A flat folder of files. Any call may raise OSError; an append may have written a part."""

    async def names(self) -> list[str]: ...
    async def size(self, name: str) -> int: ...
    async def read(self, name: str, start: int, end: int) -> bytes: ...
    async def append(self, name: str, data: bytes) -> None: ...

    async def sync(self, name: str) -> None:
        """One that fails may drop what was unsynced. No later one saves that, if not rewritten."""

    async def rewrite(self, name: str) -> None:
        """Write a file's bytes over themselves."""

    async def rename(self, name: str, to: str) -> None:
        """Rename atomically and durably."""

    async def lock(self, thread: str) -> bool:
        """Take a thread's lock until this process ends. False if another process has it."""


class Database(Protocol):
    async def query(self, query: Callable[[sqlite3.Connection], T]) -> T: ...

    async def transact(self, change: Callable[[sqlite3.Connection], T]) -> T:
        """Run `change` inside one immediate transaction."""


class Prompt(NamedTuple):
    history: list[Json]
    window_header: str  # THREAD:NUMBER


class Reply(NamedTuple):
    item: Json  # An assistant message or a function call.
    tokens: int
    rate_limits: Json | None = None
    reasoning: Json | None = None  # An item that came first. It must be sent back as it is.


class Agent(Protocol):
    """The store's surroundings: the model, tools, hooks and the client."""

    async def respond(self, prompt: Prompt) -> Reply: ...
    async def summarise(self, prompt: Prompt) -> Reply: ...
    async def call_tool(self, call: Json) -> str: ...

    async def run_hook(self, name: str) -> bool:
        """False stops the turn."""

    async def emit(self, event: Json) -> None: ...


class Ports(NamedTuple):
    disk: Disk
    database: Database
    agent: Agent
    mint: Callable[[], str]  # A UUIDv7 greater than every earlier one.
    now: Callable[[], int]  # Seconds since 1970. It can stand still, or step back.


def finished(coroutine: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine whose ports never really wait, with no event loop."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise AssertionError("a port waited")
