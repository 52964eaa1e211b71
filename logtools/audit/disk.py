"""Log files as people have them: in dated folders, compressed, renamed, huge or hostile.

Nothing here opens a file for writing, except the nameless one that a `.zst` log is unpacked to.
"""

import os
import re
import tempfile
from collections.abc import AsyncIterator, Coroutine, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any, TypeVar

from rollcheck.impl import wire
from rollcheck.impl.logs import Logs, rollout_id
from rollcheck.impl.ports import StoreError
from rollcheck.logtools.audit.lines import flaw_of
from rollcheck.model.codex.records import BAD, BLANK
from rollcheck.model.records import Json

T = TypeVar("T")

SUFFIXES = (".jsonl", ".jsonl.zst")
FOLDERS = ("sessions", "archived_sessions")
UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
BLOCK = 1 << 20
LINE_MAX = 256 << 20
RATIO_MAX = 4000  # Of unpacked to packed bytes, beyond the first RATIO_FREE.
RATIO_FREE = 256 << 20
LINES_FREE = 100_000  # Beyond these, a real line costs more than one packed byte.


class PastLimit(StoreError):
    """The input is beyond what we agree to read."""


class NoLog(StoreError):
    """The file does not start with a header."""


def finished(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine whose ports never wait."""
    try:
        work.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    raise AssertionError("a port waited")


def logs_under(folder: Path) -> list[Path]:
    """Sorted. Where a log is there both plain and compressed, the plain one counts."""

    def fail(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    found = {
        os.path.join(parent, name)
        for parent, _, names in os.walk(folder, onerror=fail)
        for name in names
        if name.endswith(SUFFIXES)
    }
    plain = (name for name in found if not (name.endswith(".zst") and name[:-4] in found))
    return [Path(name) for name in sorted(plain) if os.path.isfile(name)]


def relatives(log: Path) -> Iterator[Path]:
    """Where a log's ancestors may be, nearest first."""
    folder = log.absolute().parent
    yield from sorted(p for suffix in SUFFIXES for p in folder.glob(f"*{suffix}") if p.is_file())
    yield from logs_under(folder / "ancestors")
    store = next((each for each in (folder, *folder.parents) if each.name in FOLDERS), None)
    for name in FOLDERS if store else ():
        assert store is not None
        yield from logs_under(store.with_name(name))


def named_id(path: Path | str) -> str | None:
    """The rollout id in a file's name."""
    found = rollout_id(os.path.basename(path))
    return found if UUID.fullmatch(found) else None


def _refuse_bomb(name: str, packed: int, size: int, lines: int) -> None:
    if size > RATIO_FREE + RATIO_MAX * packed or lines > LINES_FREE + packed:
        yields = f"its first {packed} bytes unpack to {size} bytes in {lines} lines"
        raise PastLimit(f"{name} is refused as a zstd bomb: {yields}")


def unpacked(name: str) -> IO[bytes]:
    import zstandard

    plain = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        with open(name, "rb") as packed:
            frame, data, lines = None, b"", 0
            while data := data or packed.read(512):  # Which unpacks to 16 MB at most.
                frame = frame or zstandard.ZstdDecompressor().decompressobj()
                text = frame.decompress(data)
                lines += text.count(b"\n")
                _refuse_bomb(name, packed.tell(), plain.tell() + len(text), lines)
                plain.write(text)
                frame, data = (None, frame.unused_data) if frame.eof else (frame, b"")
            if frame:
                raise NoLog(f"{name}: the zstd stream is cut short at byte {packed.tell()}")
        plain.flush()
        return plain
    except BaseException as error:
        plain.close()
        if isinstance(error, zstandard.ZstdError):
            raise NoLog(f"{name}: {error}") from None
        raise


class ReadOnlyDisk:
    """The reference's disk port, by path. A file keeps the size it had when first opened."""

    def __init__(self) -> None:
        self.files: dict[str, tuple[IO[bytes], int]] = {}
        self.measured = ("", 0, 0)  # The last long line that was found to be within the limit.

    def opened(self, name: str) -> tuple[int, int]:
        if name not in self.files:
            if os.path.exists(name) and not os.path.isfile(name):
                raise NoLog(f"{name} is no rollout: it is not a regular file")
            file = unpacked(name) if name.endswith(".zst") else open(name, "rb")  # noqa: SIM115
            self.files[name] = file, os.fstat(file.fileno()).st_size
        file, size = self.files[name]
        return file.fileno(), size

    def close(self) -> None:
        while self.files:
            self.files.popitem()[1][0].close()

    def part(self, name: str, start: int, end: int) -> bytes:
        descriptor, size = self.opened(name)
        return os.pread(descriptor, max(min(end, size) - start, 0), start)

    def measure_line(self, name: str, inside: int) -> None:
        """Refuse an endless line before any reader has gathered it in memory."""
        known, start, end = self.measured
        if known == name and start <= inside < end:
            return
        start = end = inside
        while start and inside - start <= LINE_MAX:
            block = self.part(name, max(start - BLOCK, 0), start)
            start -= len(block) - 1 - block.rfind(b"\n")
            if b"\n" in block or not block:
                break
        while end - start <= LINE_MAX and (block := self.part(name, end, end + BLOCK)):
            end += len(block) if b"\n" not in block else block.find(b"\n")
            if b"\n" in block:
                break
        if end - start > LINE_MAX:
            place = f"at byte {start}" if inside - start <= LINE_MAX else f"around byte {inside}"
            raise PastLimit(f"{name}: the line {place} is longer than {LINE_MAX >> 20} MiB")
        self.measured = name, start, end

    async def size(self, name: str) -> int:
        return self.opened(name)[1]

    async def read(self, name: str, start: int, end: int) -> bytes:
        data = self.part(name, start, end)
        if len(data) >= BLOCK and b"\n" not in data:
            self.measure_line(name, start)
        return data

    async def sync(self, name: str) -> None:
        if not name.endswith(".zst"):
            os.fsync(self.opened(name)[0])

    async def names(self) -> list[str]:
        return list(self.files)

    async def append(self, name: str, data: bytes) -> None:
        raise PermissionError(f"{name} is only read")

    async def rewrite(self, name: str) -> None:
        raise PermissionError(f"{name} is only read")

    async def rename(self, name: str, to: str) -> None:
        raise PermissionError(f"{name} is only read")

    async def lock(self, thread: str) -> bool:
        return False


class StoredLogs(Logs):
    """The reference's reader. Ancestors are sought `near` a log, among `paths` if given."""

    disk: ReadOnlyDisk
    block = BLOCK

    def __init__(self, near: Path | None = None, paths: dict[str, list[str]] | None = None) -> None:
        super().__init__(ReadOnlyDisk())
        self.near, self.paths = near, paths
        self.index: dict[str, str] | None = None

    def close(self) -> None:
        self.disk.close()

    def size(self, name: str) -> int:
        return self.disk.opened(name)[1]

    def batches(self, name: str, start: int, end: int) -> Iterator[list[bytes]]:
        """The lines between two offsets. One past the file's size, a newline is assumed."""
        source, size = self.forwards(name, start, min(end, self.size(name))), self.size(name)
        while (lines := finished(_next(source))) is not None:
            start += sum(map(len, lines)) + len(lines)
            yield lines
        if start < size < end:
            yield [self.disk.part(name, start, size)]

    def lines(self, name: str, start: int, end: int) -> Iterator[tuple[int, bytes]]:
        for line in chain.from_iterable(self.batches(name, start, end)):
            yield start, line
            start += len(line) + 1

    def nearest(self, copies: list[str]) -> str:
        if len(copies) == 1:
            return copies[0]
        return max(copies, key=lambda path: len(os.path.commonpath([path, self.near or path])))

    async def names(self) -> dict[str, str]:
        if self.index is None and self.paths is not None:
            self.index = {rollout: self.nearest(each) for rollout, each in self.paths.items()}
        elif self.index is None:
            self.index = {}
            for path in relatives(self.near) if self.near else ():
                self.index.setdefault(identity(path), str(path))
        return self.index

    async def header(self, name: str) -> Json:
        """As the reference reads it, but it may lack its newline, and a refusal says why."""
        lines = self.lines(name, 0, self.size(name) + 1)
        return _header(name, next((line for _, line in lines if line.strip()), b""))


async def _next(source: AsyncIterator[T]) -> T | None:
    return await anext(source, None)


def _header(name: str, line: bytes) -> Json:
    record = wire.decode(line)
    if record.kind == BLANK:
        raise NoLog(f"{name} is no rollout: it is empty")
    if record.kind == BAD:
        raise NoLog(f"{name} is no rollout: its first line is bad, as {flaw_of(line).cause}")
    if record.kind != "session_meta":
        raise NoLog(f"{name} is no rollout: it starts with {record.kind}, not session_meta")
    if record.payload.get("history_mode", "legacy") not in ("legacy", "paginated"):
        raise StoreError(f"{name} has a history_mode other than legacy or paginated")
    return record.payload


def identity(path: Path) -> str:
    """What keys a log's rows: the id in its name, or else in its header. Empty for no log."""
    if found := named_id(path):
        return found
    logs = StoredLogs()
    try:
        return str(finished(logs.header(str(path)))["id"])
    except (StoreError, OSError):
        return ""
    finally:
        logs.close()
