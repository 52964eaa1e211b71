"""Mistakes in writing, framing and repairing the log."""

from rollcheck.faults.mutants.registry import mutant
from rollcheck.impl import wire
from rollcheck.impl.logs import Logs
from rollcheck.impl.ports import StoreError
from rollcheck.impl.session import Session
from rollcheck.impl.store import Store
from rollcheck.impl.writer import Writer
from rollcheck.model.codex.records import BAD, BLANK, Record
from rollcheck.model.records import Json


@mutant("tail-not-terminated", breaks="records-on-fresh-lines")
class TailNotTerminated(Writer):
    """A torn tail is left open, so the next record is glued to it."""

    async def terminate_tail(self) -> None:
        pass


@mutant("tail-repaired-only-at-open", breaks="records-on-fresh-lines")
class TailRepairedOnlyAtOpen(Writer):
    """The tail is repaired on resume, but not after a short write that the process survives."""

    async def terminate_tail(self) -> None:
        if not self.unsure:
            await super().terminate_tail()


@mutant("retry-writes-twice", breaks="log-holds-history")
class RetryWritesTwice(Writer):
    """A failed record is written again even if it landed."""

    async def landed(self, line: bytes) -> bool:
        return False


@mutant("landed-checked-before-repair", breaks="ordinals-rise")
class LandedCheckedBeforeRepair(Writer):
    """A record that lacks only its newline counts as lost; the repair then completes it."""

    async def recover(self) -> None:
        self.landed_whole = await super().landed(self.queue[0])
        await super().recover()

    async def landed(self, line: bytes) -> bool:
        return self.landed_whole


@mutant("size-stale-after-repair", breaks="ordinals-rise", hard=True)
class SizeStaleAfterRepair(Writer):
    """The file's size is not read again after a repair, so a second failure is misjudged."""

    async def recover(self) -> None:
        size, line = self.size, self.queue[0]
        waiting = len(self.queue)
        await super().recover()
        self.size = size + (len(line) if len(self.queue) < waiting else 0)


@mutant("failed-record-dropped", breaks="log-holds-history")
class FailedRecordDropped(Writer):
    """A record that fails twice is dropped, and those behind it are written past the hole."""

    async def flush(self) -> bool:
        while not await super().flush():
            self.queue.popleft()
            if not self.queue:
                self.unsure = False
        return True


@mutant("writer-dead-after-error", breaks="operations-succeed")
class WriterDeadAfterError(Writer):
    """After one flush has failed, nothing more is written until a restart."""

    dead = False

    async def flush(self) -> bool:
        self.dead = self.dead or not await super().flush()
        return not self.dead


@mutant("unsaved-acknowledged", breaks="acknowledged-survives")
class UnsavedAcknowledged(Session):
    """A failed append is swallowed: the turn is reported saved while its records are queued."""

    def saved(self) -> bool:
        return True


@mutant("queue-dropped-at-exit", breaks="resume-equals-live")
class QueueDroppedAtExit(Store):
    """A clean exit does not write the records that an earlier failure left queued."""

    async def close(self) -> bool:
        return True


@mutant("never-synced", breaks="resume-equals-live")
class NeverSynced(Writer):
    """Appends are handed to the operating system and acknowledged, with no sync."""

    async def write(self, line: bytes) -> None:
        await self.disk.append(self.name, line)


@mutant("not-synced-on-open", breaks="resume-equals-live", hard=True)
class NotSyncedOnOpen(Writer):
    """A resume shows lines that the dead process wrote but never synced, and leaves them so."""

    async def make_durable(self) -> None:
        if self.unsure:
            await super().make_durable()


@mutant("ordinal-from-decodable", breaks="projection-catches-up")
class OrdinalFromDecodable(Writer):
    """A resumed writer numbers from the last line whose payload it understands."""

    def understands(self, record: Record) -> bool:
        return record.kind not in (BAD, BLANK)

    async def last_ordinal(self) -> int:
        found = [r async for batch in self.logs.records_backwards([self.span]) for r in batch]
        return max(record.ordinal or 0 for record in found if self.understands(record))


@mutant("ordinal-reused-after-float", breaks="ordinals-rise")
class OrdinalReusedAfterFloat(OrdinalFromDecodable):
    """The writer's tail scan cannot read a float, so a usage record that ends the log is reused."""

    def understands(self, record: Record) -> bool:
        return record.ordinal is not None and not record.payload.get("rate_limits")


@mutant("ordinal-from-last-line", breaks="listing-as-told", hard=True)
class OrdinalFromLastLine(Writer):
    """A resumed writer numbers from the last line, even if that repeats an old ordinal."""

    async def last_ordinal(self) -> int:
        async for records in self.logs.records_backwards([self.span]):
            for record in records:
                if record.ordinal is not None:
                    return record.ordinal
        return self.ordinal


@mutant("legacy-events-everywhere", breaks="records-match-mode")
class LegacyEventsEverywhere(Writer):
    """A paginated log stores the legacy message events as well as the items."""

    def keeps(self, kind: str) -> bool:
        return self.paginated or super().keeps(kind)


@mutant("tail-rewritten-on-open", breaks="log-append-only")
class TailRewrittenOnOpen(Writer):
    """Opening a log rewrites it without the lines that it cannot read."""

    async def open(self) -> None:
        lines = (await self.disk.read(self.name, 0, await self.disk.size(self.name))).split(b"\n")
        kept = [line for line in lines if self.logs.decode(line).kind not in (BAD, BLANK)]
        if len(kept) < len(lines) - 1:
            await self.logs.create(self.name, b"\n".join([*kept, b""]))
        await super().open()


@mutant("split-on-unicode-breaks", breaks="resume-equals-live")
class SplitOnUnicodeBreaks(Logs):
    """The reader ends a line at U+2028 too."""

    def split(self, data: bytes) -> list[bytes]:
        return data.replace("\u2028".encode(), b"  \n").split(b"\n")


@mutant("invalid-utf8-aborts", breaks="thread-resumes")
class InvalidUtf8Aborts(Logs):
    """A line torn inside a character makes the whole log unreadable."""

    @staticmethod
    def decode(line: bytes) -> Record:
        if "\ufffd" in line.decode(errors="replace"):
            raise StoreError("the log is not valid UTF-8")
        return wire.decode(line)


@mutant("text-stored-as-ascii", breaks="content-intact")
class TextStoredAsAscii(Writer):
    """Characters outside the Basic Multilingual Plane are stored as question marks."""

    def enqueue(self, kind: str, payload: Json) -> None:
        waiting = len(self.queue)
        super().enqueue(kind, payload)
        if len(self.queue) > waiting and not self.queue[-1].isascii():
            text = self.queue[-1].decode()
            self.queue[-1] = "".join("?" if ord(c) > 0xFFFF else c for c in text).encode()


@mutant("created-in-place", breaks="thread-resumes")
class CreatedInPlace(Logs):
    """A new log is written under its final name, so a crash can leave half a header."""

    async def create(self, name: str, data: bytes) -> None:
        await self.disk.append(name, data)
        await self.disk.sync(name)


@mutant("renamed-before-sync", breaks="thread-resumes")
class RenamedBeforeSync(Logs):
    """A new log gets its name before its bytes are synced."""

    async def create(self, name: str, data: bytes) -> None:
        await self.disk.append(f"{name}.draft", data)
        await self.disk.rename(f"{name}.draft", name)
        await self.disk.sync(name)
