"""Mistakes in rebuilding a session from its log."""

from rollcheck.faults.mutants.registry import mutant
from rollcheck.impl.logs import Span
from rollcheck.impl.reconstruction import Reconstruction
from rollcheck.impl.session import Session
from rollcheck.impl.store import Store
from rollcheck.model.codex.records import BAD, Record, Restored
from rollcheck.model.records import Json


class Unbounded(Reconstruction):
    def bounded(self) -> bool:
        return False


@mutant("oldest-checkpoint-wins", breaks="resume-equals-live")
class OldestCheckpointWins(Unbounded):
    """The scan does not stop, and each older checkpoint overwrites the base."""

    def take_checkpoint(self, record: Record) -> None:
        super().take_checkpoint(record)
        self.base = record.payload.get("replacement_history", self.base)


@mutant("discarded-checkpoint-ends-replay", breaks="revert-restores")
class DiscardedCheckpointEndsReplay(Reconstruction):
    """A rolled-back checkpoint supplies no base, yet nothing before it is replayed."""

    cut = False

    def feed(self, record: Record) -> None:
        self.cut |= record.kind == "compacted" and self.skip > 0
        super().feed(record)

    def replay_later(self, record: Record) -> None:
        if not self.cut:
            super().replay_later(record)


@mutant("late-terminal-merges-turns", breaks="session-equals-log")
class LateTerminalMergesTurns(Reconstruction):
    """A duplicate terminal event names the newest segment, which then spans two turns."""

    def feed(self, record: Record) -> None:
        ended = self.segment.ended
        if record.kind != "task_started" or not ended or ended[0] == record.payload["turn_id"]:
            super().feed(record)


@mutant("rollback-counts-every-turn", breaks="session-equals-log")
class RollbackCountsEveryTurn(Reconstruction):
    """A turn with no user input, such as a manual compaction, uses up a rollback count."""

    def close(self, turn_id: str | None) -> None:
        self.segment.user |= bool(self.skip and turn_id)
        super().close(turn_id)


@mutant("rollback-ignored", breaks="revert-restores")
class RollbackIgnored(Reconstruction):
    """The reader does not know the rollback marker."""

    def feed(self, record: Record) -> None:
        if record.kind != "thread_rolled_back":
            super().feed(record)


@mutant("reference-survives-checkpoint", breaks="session-equals-log")
class ReferenceSurvivesCheckpoint(Unbounded):
    """A checkpoint with no turn context after it is taken to keep the one before it."""

    older: Json | None = None

    def feed(self, record: Record) -> None:
        if record.kind == "turn_context" and self.checkpoints:
            self.older = self.older or record.payload
        super().feed(record)

    def finish(self) -> Restored:
        found = super().finish()
        return found._replace(reference=found.reference or self.older)


@mutant("patches-ignored", breaks="resume-restores-session")
class PatchesIgnored(Reconstruction):
    """Only full world states are replayed."""

    def world(self) -> Json | None:
        self.world_changes = [change for change in self.world_changes if change["full"]]
        return super().world()


@mutant("window-reset-on-resume", breaks="window-follows-checkpoints")
class WindowResetOnResume(Reconstruction):
    """The window comes from the header, not from the newest checkpoint."""

    def finish(self) -> Restored:
        found, self.checkpoints = super().finish(), 0
        return found._replace(window=self.unrecorded_window())


@mutant("bad-line-ends-history", breaks="resume-equals-live")
class BadLineEndsHistory(Reconstruction):
    """Nothing before a line that cannot be read is reachable, once records follow it."""

    broken = False

    def feed(self, record: Record) -> None:
        self.broken |= record.kind == BAD and bool(self.suffix)
        if not self.broken:
            super().feed(record)


@mutant("legacy-checkpoint-skipped", breaks="history-equals-log")
class LegacyCheckpointSkipped(Reconstruction):
    """A checkpoint with no replacement history changes nothing."""

    def replay(self, items: list[Json], record: Record) -> list[Json]:
        return items if record.kind == "compacted" else super().replay(items, record)


@mutant("baseline-trusted-after-crash", breaks="context-is-current")
class BaselineTrustedAfterCrash(Session):
    """The baselines are believed even if a crash parted them from their context message."""

    def last_told(self) -> Json | None:
        return self.baseline


@mutant("setting-lost-on-resume", breaks="context-is-current")
class SettingLostOnResume(Store):
    """A resumed thread goes back to the working directory that it started in."""

    async def last_cwd(self, own: Span) -> str:
        return str(own.header["cwd"])


@mutant("resume-leaves-projection-behind", breaks="projection-catches-up")
class ResumeLeavesProjectionBehind(Session):
    """Only a turn catches the projection up, so a resumed thread is listed as the crash left it."""

    async def project(self) -> None:
        if self.turn_id:
            await super().project()


@mutant("replay-capped", breaks="resume-equals-live")
class ReplayCapped(Reconstruction):
    """No more than the newest 256 records are replayed."""

    def replay_later(self, record: Record) -> None:
        if len(self.suffix) < 256:
            super().replay_later(record)
