"""The design exactly as it was published, without the rules that make it safe."""

from contextlib import suppress

from rollcheck.faults.mutants import compaction, projection, resuming, writing
from rollcheck.faults.mutants.registry import mutant
from rollcheck.impl.projector import Projector
from rollcheck.impl.store import Store


class PublishedWriter(writing.TailNotTerminated, writing.NeverSynced):
    """One attempt at each record. A failure is logged and forgotten."""

    async def repair(self) -> None:
        pass

    async def write(self, line: bytes) -> None:
        with suppress(OSError):
            await super().write(line)

    async def landed(self, line: bytes) -> bool:
        return True


class PublishedSession(
    compaction.WindowAdvancedEarly,
    compaction.InstallCancellable,
    resuming.BaselineTrustedAfterCrash,
):
    pass


class PublishedProjector(projection.UnsyncedLinesProjected, Projector):
    cursor = projection.UnknownLineKeepsOrdinal


@mutant("articles", breaks="resume-equals-live")
class Articles(Store):
    """The published design: no sync, tail repair or retry; a window that advances before the
    install; bad lines that take no ordinal; and discarded checkpoints that end the replay."""

    writer_type = PublishedWriter
    session_type = PublishedSession
    projector_type = PublishedProjector
    reconstruction_type = resuming.DiscardedCheckpointEndsReplay
