"""Mistakes in forking, reverting, locking and listing threads."""

import sqlite3
from collections.abc import AsyncIterator, Iterator

from rollcheck.faults.mutants.registry import mutant
from rollcheck.impl.logs import Logs, Mark, Span
from rollcheck.impl.paging import Pager
from rollcheck.impl.session import Session
from rollcheck.impl.store import Store
from rollcheck.model.codex.records import Record
from rollcheck.model.records import Json


@mutant("no-writer-lock", breaks="single-writer")
class NoWriterLock(Store):
    """Any process may resume a thread that another is writing."""

    async def lock(self, thread: str) -> None:
        pass


@mutant("fork-follows-parent", breaks="resume-equals-live")
class ForkFollowsParent(Logs):
    """An ancestor is read to its end, so what it gains later shows in the fork."""

    def records_backwards(self, lineage: list[Span]) -> AsyncIterator[Iterator[Record]]:
        return super().records_backwards([span._replace(cut=None) for span in lineage])


@mutant("lineage-one-level", breaks="fork-inherits")
class LineageOneLevel(Logs):
    """`history_base` is followed once, so a fork of a fork loses its oldest turns."""

    async def lineage(self, name: str) -> list[Span]:
        return (await super().lineage(name))[-2:]


@mutant("fork-skips-flush", breaks="fork-inherits")
class ForkSkipsFlush(Store):
    """A fork starts from what is on disk, while a failed append has left records queued."""

    async def flushed(self, thread: str) -> Session:
        return self.sessions[thread]


@mutant("legacy-fork-drops-checkpoints", breaks="fork-inherits")
class LegacyForkDropsCheckpoints(Store):
    """A copying fork leaves the checkpoints out, so compacted history comes back."""

    async def all_records(self, lineage: list[Span]) -> list[Record]:
        return [
            record for record in await super().all_records(lineage) if record.kind != "compacted"
        ]


@mutant("base-names-thread", breaks="revert-restores")
class BaseNamesThread(Store):
    """`history_base` holds the thread's id, which after a revert names the wrong file."""

    async def boundary(self, thread: str, turn_id: str, through: bool) -> Json:
        return await super().boundary(thread, turn_id, through) | {"thread_id": thread}


@mutant("oldest-file-resumed", breaks="revert-restores")
class OldestFileResumed(Logs):
    """A thread's first file is taken for its current one, which undoes a revert."""

    async def names(self) -> dict[str, str]:
        return dict(reversed((await super().names()).items()))


@mutant("forks-not-listed", breaks="threads-listed")
class ForksNotListed(Store):
    """The list of threads leaves out those that were forked."""

    async def threads(self) -> list[str]:
        files, listed = await self.logs.threads(), await super().threads()
        return [t for t in listed if "forked_from_id" not in await self.logs.header(files[t])]


@mutant("lineage-capped", breaks="fork-inherits")
class LineageCapped(Logs):
    """To guard against a cycle, no more than 32 files of a lineage are followed."""

    async def lineage(self, name: str) -> list[Span]:
        return (await super().lineage(name))[-32:]


@mutant("list-capped", breaks="threads-listed")
class ListCapped(Store):
    """The list of threads is its first page of 100."""

    async def threads(self) -> list[str]:
        return (await super().threads())[-100:]


@mutant("newest-by-clock", breaks="revert-restores")
class NewestByClock(Logs):
    """Files are ordered by the time in their names, which is wrong once the clock has gone back."""

    async def names(self) -> dict[str, str]:
        return dict(sorted((await super().names()).items(), key=lambda each: each[1]))


@mutant("names-cached", breaks="thread-resumes")
class NamesCached(Logs):
    """A process lists the folder only after it has made a file, and so misses another's."""

    known: dict[str, str] | None = None

    async def names(self) -> dict[str, str]:
        self.known = self.known or await super().names()
        return self.known

    async def create(self, name: str, data: bytes) -> None:
        try:
            await super().create(name, data)
        finally:
            self.known = None


@mutant("deleted-only-unlisted", breaks="deleted-stays-deleted")
class DeletedOnlyUnlisted(Store):
    """A deleted thread leaves the list, but still resumes."""

    async def hidden(self) -> set[str]:
        return await self.logs.marked("archived")

    async def threads(self) -> list[str]:
        deleted = await self.logs.marked("deleted")
        return [thread for thread in await super().threads() if thread not in deleted]


@mutant("delete-takes-ancestor", breaks="thread-resumes")
class DeleteTakesAncestor(Store):
    """A deleted thread's log goes with it, though its forks continue that log."""

    async def delete(self, thread: str) -> None:
        name = self.lineages[thread][-1].name
        await super().delete(thread)
        await self.ports.disk.rename(name, f"{name}.removed")


@mutant("archive-skips-flush", breaks="resume-equals-live")
class ArchiveSkipsFlush(Store):
    """A thread is archived while a failed append has left records queued."""

    async def archive(self, thread: str) -> None:
        del self.sessions[thread]
        await self.logs.mark(thread, "archived")


@mutant("archived-only-once", breaks="archived-stays-unlisted")
class ArchivedOnlyOnce(Logs):
    """The trace of a thread's first return from the archive hides that it has gone there again."""

    async def marked(self, mark: Mark) -> set[str]:
        names = await self.disk.names()
        return {t for t in await super().marked(mark) if f"rollout-{t}.once-{mark}" not in names}


@mutant("boundary-ignores-cut", breaks="operations-succeed")
class BoundaryIgnoresCut(Pager):
    """A fork or revert may name a turn that its thread has left behind in an ancestor."""

    def boundary(self, turn_id: str, through: bool, db: sqlite3.Connection) -> Json:
        whole = Pager([span._replace(cut=None) for span in self.lineage])
        return whole.boundary(turn_id, through, db)
