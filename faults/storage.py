"""What outlives a process of the reference: its files and database, in memory or on disk."""

import shutil
import sqlite3
import tempfile
from abc import ABC, abstractmethod
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rollcheck.faults.tears import after_power_loss
from rollcheck.impl.files import FileDisk
from rollcheck.impl.ports import Disk
from rollcheck.impl.projector import SCHEMA


class Image(NamedTuple):
    """Storage at one instant. Ids and time are counted, so equal histories give equal bytes."""

    files: dict[str, bytes]
    synced: dict[str, int]
    database: bytes
    clock: int

    def appended(self, name: str, data: bytes) -> "Image":
        return self._replace(files=self.files | {name: self.files.get(name, b"") + data})

    def powered_off(self, unsynced: str) -> "Image":
        files = {
            name: after_power_loss(data, self.synced.get(name, 0), unsynced)
            for name, data in self.files.items()
        }
        return self._replace(files=files, synced={name: len(d) for name, d in files.items()})


@cache
def empty_image() -> Image:
    connection = sqlite3.connect(":memory:")
    connection.executescript(f"PRAGMA page_size = 1024; {SCHEMA}")
    database = connection.serialize()
    connection.close()
    return Image({}, {}, database, 0)


class Storage(ABC):
    connection: sqlite3.Connection
    synced: dict[str, int]
    clock: int

    @abstractmethod
    def mount(self) -> Disk:
        """The disk as a new process sees it."""

    @abstractmethod
    def unmount(self, disk: Disk) -> None:
        """Release the locks of a process that has ended."""

    @abstractmethod
    def files(self) -> dict[str, bytes]: ...

    @abstractmethod
    def restore(self, image: Image) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def image(self) -> Image:
        return Image(dict(self.files()), dict(self.synced), self.connection.serialize(), self.clock)

    def all_synced(self) -> bool:
        return all(len(data) == self.synced.get(name) for name, data in self.files().items())

    def mint(self) -> str:
        self.clock += 1
        return f"00000000-0000-7000-8000-{self.clock:012x}"

    def now(self) -> int:
        return 1_800_000_000 + self.clock


class MemoryDisk:
    def __init__(self, storage: "MemoryStorage") -> None:
        self.files, self.synced, self.locks = storage.data, storage.synced, storage.locks

    async def names(self) -> list[str]:
        return list(self.files)

    async def size(self, name: str) -> int:
        return len(self.files[name])

    async def read(self, name: str, start: int, end: int) -> bytes:
        return self.files[name][start:end]

    async def append(self, name: str, data: bytes) -> None:
        self.files[name] = self.files.get(name, b"") + data

    async def sync(self, name: str) -> None:
        self.synced[name] = len(self.files[name])

    async def rename(self, name: str, to: str) -> None:
        self.files[to], self.synced[to] = self.files.pop(name), self.synced.pop(name, 0)

    async def lock(self, thread: str) -> bool:
        return self.locks.setdefault(thread, self) is self


class MemoryStorage(Storage):
    # Connections are reused, because preparing their statements costs more than a whole check.
    spare: list[sqlite3.Connection] = []  # noqa: RUF012

    def __init__(self, image: Image) -> None:
        self.data: dict[str, bytes] = {}
        self.locks: dict[str, Disk] = {}
        spare = MemoryStorage.spare
        self.connection = (
            spare.pop() if spare else sqlite3.connect(":memory:", isolation_level=None)
        )
        self.restore(image)

    def mount(self) -> Disk:
        return MemoryDisk(self)

    def unmount(self, disk: Disk) -> None:
        for thread in [thread for thread, holder in self.locks.items() if holder is disk]:
            del self.locks[thread]

    def files(self) -> dict[str, bytes]:
        return self.data

    def restore(self, image: Image) -> None:
        self.data, self.synced, self.clock = dict(image.files), dict(image.synced), image.clock
        self.connection.deserialize(image.database)

    def close(self) -> None:
        MemoryStorage.spare.append(self.connection)


class CountedDisk(FileDisk):
    """Keeps count of what is synced, which a real disk does not tell."""

    def __init__(self, storage: "FileStorage") -> None:
        super().__init__(storage.folder)
        self.synced = storage.synced

    async def sync(self, name: str) -> None:
        await super().sync(name)
        self.synced[name] = await self.size(name)

    async def rename(self, name: str, to: str) -> None:
        await super().rename(name, to)
        self.synced[to] = self.synced.pop(name, 0)


class FileStorage(Storage):
    def __init__(self, image: Image) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="rollcheck-"))
        self._connect(image.database)
        self.synced, self.clock = {}, 0
        self.restore(image._replace(database=self.connection.serialize()))

    def _connect(self, database: bytes) -> None:
        path = self.folder / "history.sqlite"
        path.write_bytes(database)
        self.connection = sqlite3.connect(path, isolation_level=None)
        self.connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")

    def mount(self) -> Disk:
        return CountedDisk(self)

    def unmount(self, disk: Disk) -> None:
        assert isinstance(disk, FileDisk)
        disk.close()

    def files(self) -> dict[str, bytes]:
        return {path.name: path.read_bytes() for path in self.folder.glob("rollout-*")}

    def restore(self, image: Image) -> None:
        present = self.files()
        for name, data in image.files.items():
            if present.get(name) != data:
                (self.folder / name).write_bytes(data)
        if image.database != self.connection.serialize():
            self.connection.close()
            self._connect(image.database)
        self.synced, self.clock = dict(image.synced), image.clock

    def close(self) -> None:
        self.connection.close()
        shutil.rmtree(self.folder)
