"""Finding, creating and reading rollout files, and following `history_base` between them."""

from collections.abc import AsyncIterator, Iterator
from typing import Literal, NamedTuple

from rollcheck.impl import wire
from rollcheck.impl.ports import Disk, Refused, StoreError
from rollcheck.model.codex.records import BLANK, Record
from rollcheck.model.records import Json

ID_LENGTH = 36
Mark = Literal["deleted", "archived"]  # An empty file. The thread's logs stay, for its forks.


class Span(NamedTuple):
    """The part of one file that belongs to a thread."""

    name: str
    header: Json
    cut: Json | None = None  # The `history_base` that ends it. None for the thread's own file.

    @property
    def paginated(self) -> bool:
        return self.header.get("history_mode") == "paginated"

    @property
    def first_ordinal(self) -> int:
        base = self.header.get("history_base")
        return int(base["end_ordinal_exclusive"]) if base else 0


def rollout_id(name: str) -> str:
    """The id that keys a file's projection, and by which `history_base` names it."""
    return name.rpartition(".jsonl")[0][-ID_LENGTH:]


def file_name(thread: str, rollout: str, now: int) -> str:
    time = wire.timestamp(now)[:19].replace(":", "-")
    return f"rollout-{time}-{thread if rollout == thread else f'{thread}_{rollout}'}.jsonl"


class Logs:
    block = 1 << 20  # Bytes read at a time.
    decode = staticmethod(wire.decode)

    def __init__(self, disk: Disk) -> None:
        self.disk = disk
        self.dropped: set[str] = set()  # Files whose sync has failed since they were rewritten.

    async def names(self) -> dict[str, str]:
        """File names by rollout id, oldest first."""
        found = [name for name in await self.disk.names() if name.endswith(".jsonl")]
        return dict(sorted((rollout_id(name), name) for name in found))

    async def threads(self) -> dict[str, str]:
        """The current file of each thread: its newest, since a revert leaves the old ones."""
        start = len("rollout-YYYY-MM-DDThh-mm-ss-")
        return {name[start : start + ID_LENGTH]: name for name in (await self.names()).values()}

    async def marked(self, mark: Mark) -> set[str]:
        """The threads that have it."""
        names = (name.removeprefix("rollout-").partition(".") for name in await self.disk.names())
        return {thread for thread, _, suffix in names if suffix == mark}

    async def mark(self, thread: str, mark: Mark) -> None:
        await self.create(f"rollout-{thread}.{mark}", b"")

    async def unmark(self, thread: str, mark: Mark) -> None:
        await self.disk.rename(f"rollout-{thread}.{mark}", f"rollout-{thread}.once-{mark}")

    async def create(self, name: str, data: bytes) -> None:
        """A crash leaves the whole file or none."""
        draft = f"{name}.draft"
        await self.disk.append(draft, data)
        await self.disk.sync(draft)
        await self.disk.rename(draft, name)

    async def sync(self, name: str) -> None:
        """Another task's sync can fail while this one waits, so it looks again afterwards."""
        while True:
            if name in self.dropped:
                await self.disk.rewrite(name)
                self.dropped.discard(name)
            try:
                await self.disk.sync(name)
            except OSError:
                self.dropped.add(name)
                raise
            if name not in self.dropped:
                return

    async def forwards(self, name: str, start: int, end: int) -> AsyncIterator[list[bytes]]:
        """Batches of the whole lines between two offsets, without their newlines."""
        partial = b""
        while start < end:
            stop = min(start + max(self.block, len(partial)), end)
            *lines, partial = self.split(partial + await self.disk.read(name, start, stop))
            start = stop
            yield lines

    async def backwards(self, name: str, end: int) -> AsyncIterator[list[bytes]]:
        """Batches of the lines before an offset, newest first. The last may lack its newline."""
        partial = b""
        while end:
            start = max(end - max(self.block, len(partial)), 0)
            lines = self.split(await self.disk.read(name, start, end) + partial)
            partial = lines.pop(0) if start else b""
            end = start
            yield lines[::-1]

    def split(self, data: bytes) -> list[bytes]:
        return data.split(b"\n")

    async def records_backwards(self, lineage: list[Span]) -> AsyncIterator[Iterator[Record]]:
        for span in reversed(lineage):
            end = span.cut["end_byte_offset"] if span.cut else await self.disk.size(span.name)
            async for lines in self.backwards(span.name, end):
                yield map(self.decode, lines)

    async def header(self, name: str) -> Json:
        async for lines in self.forwards(name, 0, await self.disk.size(name)):
            for record in map(self.decode, lines):
                if record.kind == BLANK:
                    continue
                if record.kind != "session_meta":
                    raise StoreError(f"{name} is no rollout: it does not start with session_meta")
                mode = record.payload.get("history_mode", "legacy")
                if mode not in ("legacy", "paginated"):
                    raise StoreError(f"{name} has the unknown history_mode {mode!r}")
                return record.payload
        raise StoreError(f"{name} is no rollout: it has no whole line")

    async def lineage(self, name: str) -> list[Span]:
        """The spans that make up a thread, oldest first."""
        spans = [Span(name, await self.header(name))]
        names = await self.names() if spans[0].header.get("history_base") else {}
        while base := spans[0].header.get("history_base"):
            parent = names.get(base["thread_id"])
            if parent is None:
                raise Refused(f"{spans[0].name} continues rollout {base['thread_id']}, not found")
            if any(span.name == parent for span in spans):
                raise StoreError(f"{parent} is its own ancestor")
            span = Span(parent, await self.header(parent), base)
            if not span.paginated or base["end_ordinal_exclusive"] == 0:
                raise StoreError(f"{spans[0].name} continues {parent} at no paginated record")
            if base["end_byte_offset"] > await self.disk.size(parent):
                raise StoreError(f"{spans[0].name} continues {parent} past its end")
            spans.insert(0, span)
        return spans
