"""What every kind of storage offers: to the store's processes, to faults, and to the harness."""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Protocol, TypeVar

from rollcheck.faults.storage.images import Image
from rollcheck.faults.storage.points import Points
from rollcheck.model.calls import Clock, Strike

T = TypeVar("T")


class Disturbed(Exception):
    """The harness made a call fail as no real disk would, so nothing that follows counts."""


class Process(Protocol):
    """One that works on a storage."""

    def exit(self) -> bool:
        """Ask it to end. Whether it then ended well."""

    def signal(self) -> None:
        """Begin to kill it, and do not wait."""

    def kill(self) -> object: ...


class Storage(ABC):
    path: Path  # As the store is told it.
    copies_beside: bool  # An image opens beside it. Otherwise it takes its place, for good.
    clock_needs_restart: bool  # A process that started before the clock was set never notices.

    def __init__(self) -> None:
        self.processes: list[Process] = []
        self.points = Points()  # Of the call under way.
        self.clock: Clock | None = None

    @abstractmethod
    def close(self) -> None:
        """End every process, and delete the data."""

    # Processes

    def starting(self) -> AbstractContextManager[None]:
        """Around the start of a process, until it is ready for calls."""
        return nullcontext()

    def kill(self, process: Process) -> None:
        if process in self.processes:
            self.processes.remove(process)
            process.kill()

    def kill_all(self) -> None:
        for process in self.processes[:]:
            self.kill(process)

    # Faults

    @contextmanager
    def striking(self, points: Points) -> Iterator[None]:
        """Around one call, and the end of its process if it dies."""
        self.points = points
        try:
            yield
        finally:
            self.points = Points()

    def pause(self, point: str) -> None:
        """The call waits here for any interlude, whose own calls meet none of its faults."""
        if interlude := (points := self.points).interlude_at(point):
            self.points = Points()
            try:
                interlude.action()
            finally:
                self.points = points

    def settle(self, died: bool) -> None:  # noqa: B027
        """The call has ended: wait for the rest of its interlude."""

    @abstractmethod
    def now(self) -> int:
        """What the store's clock shows."""

    def set_clock(self, clock: Clock | None) -> None:
        self.clock = clock

    def set_block_size(self, size: int | None) -> None:
        """block-size"""
        raise NotImplementedError

    @abstractmethod
    def replied(self) -> None:
        """The call has reached `END`."""

    def death(self) -> Strike | None:
        """The one that has struck the call. None can from now on."""
        return self.points.death

    @abstractmethod
    def unsynced(self) -> bool:
        """Whether it is known to hold something that a power loss would take."""

    @abstractmethod
    def power_off(self, unsynced: str) -> None: ...

    # Images

    @abstractmethod
    def image(self) -> Image:
        """As a kill would leave it now."""

    @abstractmethod
    def opened(self, image: Image) -> AbstractContextManager["Storage"]:
        """Storage that holds one of its images."""

    # Files, by their paths inside it

    @abstractmethod
    def names(self, pattern: str) -> list[str]: ...

    @abstractmethod
    def read(self, name: str) -> bytes: ...

    def size(self, name: str) -> int:
        return len(self.read(name))

    @abstractmethod
    def write(self, name: str, data: bytes | None) -> None:
        """While no process runs. None deletes the file."""

    @abstractmethod
    def query(self, name: str, query: Callable[[sqlite3.Connection], T]) -> T | None:
        """Read a database without changing it. None if there is no such file."""

    def still(self) -> AbstractContextManager[None]:
        """Keeps every process from changing it."""
        return nullcontext()

    # The harness's own failures

    @property
    def interruptions(self) -> int:
        """A count for `require_undisturbed`."""
        return 0

    def require_undisturbed(self, interruptions: int) -> None:  # noqa: B027
        """After a failure with no fault: raise `Disturbed` if the harness may have caused it."""

    def vouch(self) -> None:  # noqa: B027
        """Before the store is blamed: raise `HarnessError` if its surroundings failed it."""
