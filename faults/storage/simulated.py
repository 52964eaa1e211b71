"""The reference's storage: files and a database, in memory or on disk, whose syncs are simulated.

Files are known by their names, which are always synced. Each commit is synced too. Ids and time
are counted, so equal histories give equal bytes: an image has the count as its database's time.
"""

import fnmatch
import shutil
import sqlite3
import tempfile
import weakref
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from functools import cache
from itertools import cycle
from pathlib import Path
from typing import ClassVar, TypeVar

from rollcheck.faults.storage.base import Storage
from rollcheck.faults.storage.durability import Synced
from rollcheck.faults.storage.images import ROOT, File, Image, Write
from rollcheck.faults.storage.points import Points
from rollcheck.impl.files import FileDisk
from rollcheck.impl.projector import SCHEMA
from rollcheck.model.calls import END
from rollcheck.model.codex.observations import Commit

T = TypeVar("T")
DATABASE = "history.sqlite"
CHANGING = ("log.append", "log.sync", "log.rename", "db.commit")
GIST = """SELECT * FROM thread_history_projection_state
    UNION ALL SELECT '', (SELECT count(*) FROM thread_turns), (SELECT count(*) FROM thread_items)"""
NOTHING = Synced()
PAGE = 64  # Less than a line, or the next append would hide what a failed sync has dropped.


@cache
def empty_database() -> bytes:
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(f"PRAGMA page_size = 1024; {SCHEMA}")
        return connection.serialize()


class Simulated(Storage):
    path, copies_beside, clock_needs_restart = Path("/simulated"), True, False
    block: int | None = 4096  # Small, so that short logs are read and projected in parts too.
    connection: sqlite3.Connection

    def __init__(self, image: Image | None = None) -> None:
        super().__init__()
        self.commits: list[Commit] = []  # Of the last call, if it had a fault.
        self.bursts: Iterator[int] = iter(())  # In a race: how many awaits each task gets,
        self.burst = 0  # and how many the running one has left.
        self.abandoned = False  # The tasks that still run are to stop.
        self.restore(image or Image.of({DATABASE: empty_database()}))

    @abstractmethod
    def mount(self) -> "MemoryDisk | FileDisk":
        """The disk as a new process sees it."""

    @abstractmethod
    def logs(self) -> Mapping[str, bytes]: ...

    @abstractmethod
    def hold(self, logs: dict[str, bytes], database: bytes) -> None:
        """Replace what it holds."""

    def restore(self, image: Image) -> None:
        files = dict(image.files)
        database = files.pop(DATABASE)
        # A number stands for so many first bytes, which spares each sync a copy of the log.
        self.synced: dict[str, Synced | int] = {name: file.synced for name, file in files.items()}
        self.ticks = database.modified or 0
        self.hold({name: file.data for name, file in files.items()}, database.data)

    def mint(self) -> str:
        self.ticks += 1
        return f"00000000-0000-7000-8000-{self.ticks:012x}"

    def now(self) -> int:
        behind, still_at = self.clock or (0, None)
        return still_at or 1_800_000_000 + self.ticks - behind

    def set_block_size(self, size: int | None) -> None:
        self.block = size

    def on_disk(self, name: str) -> Synced:
        synced = self.synced.get(name, NOTHING)
        return Synced(self.read(name)[:synced]) if isinstance(synced, int) else synced

    def note_sync(self, name: str, process: int, fails: bool = False) -> None:
        synced = self.synced.get(name, NOTHING)
        if fails:
            self.synced[name] = self.on_disk(name).failed_sync(self.read(name), process, PAGE)
        elif isinstance(synced, Synced) and synced.dropped:
            self.synced[name] = synced.sync(self.read(name), process)
        else:
            self.synced[name] = self.size(name)

    def note_rewrite(self, name: str) -> None:
        self.synced[name] = self.on_disk(name).written(0, self.size(name))

    def note_rename(self, name: str, to: str) -> None:
        self.synced[to] = self.synced.pop(name, NOTHING)

    def look_before(self, point: str, append: tuple[str, bytes] | None = None) -> None:
        points = self.points
        if not points.sweeping:
            return
        if append:
            name, data = append
            image = self.image(name)
            points.keep(point, image, Write(name, len(image.files[name].data), data))
        elif point == END or not points.passed or points.passed[-1].startswith(CHANGING):
            points.keep(point, self.image())

    # Storage

    @contextmanager
    def striking(self, points: Points) -> Iterator[None]:
        self.commits = []
        if points.projectors:
            self.bursts = cycle(points.projectors.schedule)
            self.burst = next(self.bursts)
        with super().striking(points):
            yield

    def replied(self) -> None:
        if self.points.awaits_end and not self.points.death:
            self.points.ended = True
            self.look_before(END)
            self.points.reach(END)

    def unsynced(self) -> bool:
        return any(data != self.on_disk(name).data for name, data in self.logs().items())

    def power_off(self, unsynced: str) -> None:
        if self.unsynced():
            self.restore(self.image().powered_off(unsynced))

    def image(self, *appended: str) -> Image:
        """An append makes its file."""
        logs = {**dict.fromkeys(appended, b""), **self.logs()}
        files = {name: File(data, self.on_disk(name)) for name, data in logs.items()}
        gist = tuple(self.connection.execute(GIST))
        files[DATABASE] = File(modified=self.ticks, gist=gist).holding(self.connection.serialize())
        names = {(ROOT, name): name for name in files}
        return Image(files, names, names)

    def opened(self, image: Image) -> AbstractContextManager[Storage]:
        other = type(self)(image)
        other.block = self.block
        return closing(other)

    def names(self, pattern: str) -> list[str]:
        return fnmatch.filter([*self.logs(), DATABASE], pattern.removeprefix("**/"))

    def read(self, name: str) -> bytes:
        return self.connection.serialize() if name == DATABASE else self.logs()[name]

    def write(self, name: str, data: bytes | None) -> None:
        """Only the database can be deleted."""
        image = self.image()
        file = image.files[name].holding(empty_database() if data is None else data)
        self.restore(image._replace(files={**image.files, name: file}))

    def query(self, name: str, query: Callable[[sqlite3.Connection], T]) -> T:
        return query(self.connection)


class MemoryFiles(Mapping[str, bytes]):
    """An append waits beside its file until the whole is needed, so that it copies nothing."""

    def __init__(self, files: dict[str, bytes]) -> None:
        self.starts, self.ends = files, dict[str, bytes]()

    def __getitem__(self, name: str) -> bytes:
        self.starts[name] += self.ends.pop(name, b"")
        return self.starts[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.starts)

    def __len__(self) -> int:
        return len(self.starts)

    def size(self, name: str) -> int:
        return len(self.starts[name]) + len(self.ends.get(name, b""))


class MemoryDisk:
    def __init__(self, files: MemoryFiles, locks: dict[str, "MemoryDisk"]) -> None:
        self.files, self.locks = files, locks

    async def names(self) -> list[str]:
        return list(self.files.starts)

    def require(self, name: str) -> None:
        if name not in self.files.starts:
            raise FileNotFoundError(name)

    async def size(self, name: str) -> int:
        self.require(name)
        return self.files.size(name)

    async def read(self, name: str, start: int, end: int) -> bytes:
        self.require(name)
        if name in self.files.ends and start >= (offset := len(self.files.starts[name])):
            return self.files.ends[name][start - offset : max(end - offset, 0)]
        return self.files[name][start:end]

    async def append(self, name: str, data: bytes) -> None:
        self.files.starts.setdefault(name, b"")
        self.files.ends[name] = self.files.ends.get(name, b"") + data

    async def sync(self, name: str) -> None:
        self.require(name)

    async def rewrite(self, name: str) -> None:
        self.require(name)

    async def rename(self, name: str, to: str) -> None:
        self.require(name)
        self.files.starts[to] = self.files[name]
        self.files.ends.pop(to, None)
        del self.files.starts[name]

    async def lock(self, thread: str) -> bool:
        return self.locks.setdefault(thread, self) is self

    def close(self) -> None:
        for thread in [thread for thread, holder in self.locks.items() if holder is self]:
            del self.locks[thread]


class InMemory(Simulated):
    # Connections are reused, because preparing their statements costs more than a whole check.
    spare: ClassVar[list[sqlite3.Connection]] = []

    def __init__(self, image: Image | None = None) -> None:
        self.locks: dict[str, MemoryDisk] = {}
        self.connection = (
            self.spare.pop() if self.spare else sqlite3.connect(":memory:", isolation_level=None)
        )
        super().__init__(image)

    def mount(self) -> MemoryDisk:
        return MemoryDisk(self.files, self.locks)

    def logs(self) -> Mapping[str, bytes]:
        return self.files

    def hold(self, logs: dict[str, bytes], database: bytes) -> None:
        self.files = MemoryFiles(logs)
        self.connection.deserialize(database)

    def size(self, name: str) -> int:
        return self.files.size(name)

    def close(self) -> None:
        self.kill_all()
        self.spare.append(self.connection)


class OnDisk(Simulated):
    def __init__(self, image: Image | None = None) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="rollcheck-"))
        # An interrupt can come before anyone holds it, or in the middle of `close`.
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        self.connection = sqlite3.connect(":memory:")
        super().__init__(image)

    def mount(self) -> FileDisk:
        return FileDisk(self.folder)

    def logs(self) -> Mapping[str, bytes]:
        return {path.name: path.read_bytes() for path in self.folder.glob("rollout-*")}

    def hold(self, logs: dict[str, bytes], database: bytes) -> None:
        self.connection.close()
        for name, data in {**logs, DATABASE: database}.items():
            (self.folder / name).write_bytes(data)
        self.connection = sqlite3.connect(self.folder / DATABASE, isolation_level=None)
        self.connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")

    def close(self) -> None:
        self.kill_all()
        self.connection.close()
        shutil.rmtree(self.folder)
