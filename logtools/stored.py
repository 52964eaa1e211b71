"""The one reader of stored logs: the reference's own, on files that it did not write."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from rollcheck.faults.lines import classify
from rollcheck.impl import wire
from rollcheck.impl.logs import Logs, Span
from rollcheck.impl.ports import StoreError, finished
from rollcheck.logtools.disk import BLOCK, NoLog, PastLimit, ReadOnlyDisk
from rollcheck.logtools.paths import named_rollout, relatives
from rollcheck.model.codex.records import BAD, BLANK, Record
from rollcheck.model.records import Json


class Batch(NamedTuple):
    """Consecutive lines of a file, oldest first and without their newlines."""

    name: str
    start: int
    lines: list[bytes]


def _length(lines: list[bytes]) -> int:
    return sum(map(len, lines)) + len(lines)


class StoredLogs(Logs):
    """A file's name is its path. Ancestors are sought `near` a log, among `paths` if given."""

    disk: ReadOnlyDisk
    block = BLOCK

    def __init__(self, near: Path | None = None, paths: dict[str, list[str]] | None = None) -> None:
        super().__init__(ReadOnlyDisk())
        self.near, self.paths = near, paths
        self.batch, self.line = Batch("", 0, []), b""  # What was read last, and decoded last.
        self.skipped, self.first_skipped = 0, ""  # The bad lines that `decode` has met.

    def close(self) -> None:
        self.disk.close()

    def size(self, name: str) -> int:
        return self.disk.opened(name)[1]

    async def forwards(self, name: str, start: int, end: int) -> AsyncIterator[list[bytes]]:
        async for lines in super().forwards(name, start, end):
            self.batch = Batch(name, start, lines)
            yield lines
            start += _length(lines)

    async def backwards(self, name: str, end: int) -> AsyncIterator[list[bytes]]:
        start = end + 1
        async for lines in super().backwards(name, end):
            start -= _length(lines)
            self.batch = Batch(name, start, lines[::-1])
            yield lines

    def batches(self, name: str, start: int, end: int) -> Iterator[list[bytes]]:
        """The lines between two offsets. One past the file's size, a newline is assumed."""
        size = self.size(name)
        source = self.forwards(name, start, min(end, size))
        while (lines := finished(anext(source, None))) is not None:
            start += _length(lines)
            yield lines
        if start < size < end:
            yield [self.disk.part(name, start, size)]

    def lines(self, name: str, start: int = 0, end: int = 2**63) -> Iterator[tuple[int, bytes]]:
        """Each with its offset."""
        for lines in self.batches(name, start, end):
            for line in lines:
                yield start, line
                start += len(line) + 1

    def decode(self, line: bytes) -> Record:
        self.line, record = line, wire.decode(line)
        if record.kind == BAD:
            bad = classify(line)
            if bad.code == "nesting":
                raise PastLimit(f"{self.place()} is refused, as {bad.cause}")
            if not self.skipped:
                self.first_skipped = f"{self.place()} was skipped, as {bad.cause}"
            self.skipped += 1
        return record

    def place(self) -> str:
        """Of the line that was decoded last."""
        name, start, lines = self.batch
        return f"{name}: the line at byte {start + _length(lines[: lines.index(self.line)])}"

    def warning(self) -> str:
        more = f"; so were {self.skipped - 1} more" if self.skipped > 1 else ""
        return self.first_skipped + more

    async def header(self, name: str) -> Json:
        """As the reference reads it, but it may lack its newline, and a refusal says why."""
        line = next((line for _, line in self.lines(name) if line.strip()), b"")
        record = wire.decode(line)
        if record.kind == BLANK:
            raise NoLog(f"{name} is no rollout: it is empty")
        if record.kind == BAD:
            raise NoLog(f"{name} is no rollout: its first line is bad, as {classify(line).cause}")
        if record.kind != "session_meta":
            raise NoLog(f"{name} is no rollout: it starts with {record.kind}, not session_meta")
        if record.payload.get("history_mode", "legacy") not in ("legacy", "paginated"):
            raise StoreError(f"{name} has a history_mode other than legacy or paginated")
        return record.payload

    def span(self, name: str) -> Span:
        return Span(name, finished(self.header(name)))

    async def names(self) -> dict[str, str]:
        return self.by_key

    @cached_property
    def by_key(self) -> dict[str, str]:
        """Of several copies of a log, the nearest."""
        if self.paths is not None:
            return {key: self.nearest(copies) for key, copies in self.paths.items()}
        found: dict[str, str] = {}
        for path in relatives(self.near) if self.near else ():
            found.setdefault(key_at(path), str(path))
        return found

    def nearest(self, copies: list[str]) -> str:
        if len(copies) == 1:
            return copies[0]
        return max(copies, key=lambda path: len(os.path.commonpath([path, self.near or path])))


def key_of(span: Span) -> str:
    """What keys a log's rows: the rollout id in its name, or else the id in its header."""
    return named_rollout(span.name) or str(span.header["id"])


def key_at(path: Path) -> str:
    """Empty for a file that is no log. It is opened only if its name does not say."""
    with suppress(StoreError, OSError), closing(StoredLogs()) as logs:
        return named_rollout(path) or key_of(logs.span(str(path)))
    return ""
