"""What outlives a process of the reference: its files and database, in memory or on disk."""

import shutil
import sqlite3
import tempfile
from abc import ABC, abstractmethod
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

from rollcheck.faults.storage.durability import Synced
from rollcheck.faults.storage.images import ROOT, File, Image
from rollcheck.impl.files import FileDisk
from rollcheck.impl.ports import Disk
from rollcheck.impl.projector import SCHEMA

NOTHING = Synced()
PROCESSES = count(1)


class Stored(NamedTuple):
    """Storage at one instant. Ids and time are counted, so equal histories give equal bytes.

    Files are known by their names, which are always synced. Each commit is synced too.
    """

    image: Image
    database: bytes
    clock: int


@cache
def empty_storage() -> Stored:
    connection = sqlite3.connect(":memory:")
    connection.executescript(f"PRAGMA page_size = 1024; {SCHEMA}")
    database = connection.serialize()
    connection.close()
    return Stored(Image.of({}), database, 0)


class Storage(ABC):
    connection: sqlite3.Connection
    synced: dict[str, Synced]
    clock: int

    @abstractmethod
    def mount(self) -> "MemoryDisk | CountedDisk":
        """The disk as a new process sees it."""

    @abstractmethod
    def unmount(self, disk: Disk) -> None:
        """Release the locks of a process that has ended."""

    @abstractmethod
    def files(self) -> dict[str, bytes]: ...

    @abstractmethod
    def restore(self, stored: Stored) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def image(self) -> Image:
        synced = self.synced.get
        files = {name: File(data, synced(name, NOTHING)) for name, data in self.files().items()}
        names = {(ROOT, name): name for name in files}
        return Image(files, names, names)

    def stored(self, image: Image | None = None) -> Stored:
        return Stored(image or self.image(), self.connection.serialize(), self.clock)

    def all_synced(self) -> bool:
        synced = self.synced.get
        return all(data == synced(name, NOTHING).data for name, data in self.files().items())

    def note_sync(self, name: str, process: int, fails: bool = False) -> None:
        synced = self.synced.get(name, NOTHING)
        change = synced.failed_sync if fails else synced.sync
        self.synced[name] = change(self.read(name), process)

    def note_rewrite(self, name: str) -> None:
        self.synced[name] = self.synced.get(name, NOTHING).written(0, len(self.read(name)))

    def read(self, name: str) -> bytes:
        return self.files()[name]

    def mint(self) -> str:
        self.clock += 1
        return f"00000000-0000-7000-8000-{self.clock:012x}"

    def now(self) -> int:
        return 1_800_000_000 + self.clock


class MemoryDisk:
    def __init__(self, storage: "MemoryStorage") -> None:
        self.storage, self.process = storage, next(PROCESSES)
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
        self.storage.note_sync(name, self.process)

    async def rewrite(self, name: str) -> None:
        self.storage.note_rewrite(name)

    async def rename(self, name: str, to: str) -> None:
        self.files[to], self.synced[to] = self.files.pop(name), self.synced.pop(name, NOTHING)

    async def lock(self, thread: str) -> bool:
        return self.locks.setdefault(thread, self) is self


class MemoryStorage(Storage):
    # Connections are reused, because preparing their statements costs more than a whole check.
    spare: list[sqlite3.Connection] = []  # noqa: RUF012

    def __init__(self, stored: Stored) -> None:
        self.data: dict[str, bytes] = {}
        self.locks: dict[str, Disk] = {}
        spare = MemoryStorage.spare
        self.connection = (
            spare.pop() if spare else sqlite3.connect(":memory:", isolation_level=None)
        )
        self.restore(stored)

    def mount(self) -> MemoryDisk:
        return MemoryDisk(self)

    def unmount(self, disk: Disk) -> None:
        for thread in [thread for thread, holder in self.locks.items() if holder is disk]:
            del self.locks[thread]

    def files(self) -> dict[str, bytes]:
        return self.data

    def restore(self, stored: Stored) -> None:
        files = stored.image.files.items()
        self.data = {name: file.data for name, file in files}
        self.synced, self.clock = {name: file.synced for name, file in files}, stored.clock
        self.connection.deserialize(stored.database)

    def close(self) -> None:
        MemoryStorage.spare.append(self.connection)


class CountedDisk(FileDisk):
    """Keeps count of what is synced, which a real disk does not tell."""

    def __init__(self, storage: "FileStorage") -> None:
        super().__init__(storage.folder)
        self.storage, self.synced, self.process = storage, storage.synced, next(PROCESSES)

    async def sync(self, name: str) -> None:
        await super().sync(name)
        self.storage.note_sync(name, self.process)

    async def rewrite(self, name: str) -> None:
        await super().rewrite(name)
        self.storage.note_rewrite(name)

    async def rename(self, name: str, to: str) -> None:
        await super().rename(name, to)
        self.synced[to] = self.synced.pop(name, NOTHING)


class FileStorage(Storage):
    def __init__(self, stored: Stored) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="rollcheck-"))
        self._connect(stored.database)
        self.synced, self.clock = {}, 0
        self.restore(stored._replace(database=self.connection.serialize()))

    def _connect(self, database: bytes) -> None:
        path = self.folder / "history.sqlite"
        path.write_bytes(database)
        self.connection = sqlite3.connect(path, isolation_level=None)
        self.connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")

    def mount(self) -> CountedDisk:
        return CountedDisk(self)

    def unmount(self, disk: Disk) -> None:
        assert isinstance(disk, FileDisk)
        disk.close()

    def files(self) -> dict[str, bytes]:
        return {path.name: path.read_bytes() for path in self.folder.glob("rollout-*")}

    def read(self, name: str) -> bytes:
        return (self.folder / name).read_bytes()

    def restore(self, stored: Stored) -> None:
        present, files = self.files(), stored.image.files
        for name, file in files.items():
            if present.get(name) != file.data:
                (self.folder / name).write_bytes(file.data)
        if stored.database != self.connection.serialize():
            self.connection.close()
            self._connect(stored.database)
        self.synced, self.clock = {name: file.synced for name, file in files.items()}, stored.clock

    def close(self) -> None:
        self.connection.close()
        shutil.rmtree(self.folder)
