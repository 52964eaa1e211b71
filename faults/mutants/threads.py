"""Mistakes in forking, reverting, locking and listing threads."""

from collections.abc import AsyncIterator, Iterator

from rollcheck.faults.mutants.registry import mutant
from rollcheck.impl.logs import Logs, Span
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
        files = await self.logs.threads()
        return [
            t for t, name in files.items() if "forked_from_id" not in await self.logs.header(name)
        ]
