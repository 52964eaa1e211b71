"""Mistakes in projecting the log into SQLite."""

import sqlite3
from functools import partial

from rollcheck.faults.mutants.registry import mutant
from rollcheck.impl.logs import Span
from rollcheck.impl.paging import Pager
from rollcheck.impl.projector import Projector
from rollcheck.impl.reducer import Change, Cursor, Stopped
from rollcheck.impl.session import Session
from rollcheck.impl.store import Store
from rollcheck.model.codex.records import BAD, Position, Record


def replaced(sql: str, old: str, new: str) -> str:
    assert old in sql, f"the reference's SQL no longer holds {old!r}"
    return sql.replace(old, new)


@mutant("terminal-overwritten", breaks="terminal-once")
class TerminalOverwritten(Projector):
    """A second terminal event rewrites a finished turn."""

    upsert_turn = replaced(Projector.upsert_turn, "WHERE status = 'inProgress'", "")


@mutant("duplicate-moves-item", breaks="creation-stable")
class DuplicateMovesItem(Projector):
    """A second `item_completed` gives the item a new position."""

    upsert_item = replaced(Projector.upsert_item, "UPDATE SET", "UPDATE SET rollout_ordinal = ?4,")


@mutant("duplicate-item-ignored", breaks="rows-equal-log")
class DuplicateItemIgnored(Projector):
    """A second `item_completed` does not update the snapshot."""

    upsert_item = Projector.upsert_item + " WHERE false"


@mutant("ordinal-gap-accepted", breaks="projection-within-log")
class OrdinalGapAccepted(Cursor):
    """Ordinals are not checked for continuity."""

    def require(self, ordinal: int | None, gap: int) -> int:
        return super().require(ordinal, 10**9)


@mutant("position-not-rechecked", breaks="commit-advances", hard=True)
class PositionNotRechecked(Projector):
    """The transaction does not compare the stored position, so both racing projectors commit."""

    def store(
        self, expected: Position, changes: list[Change], reached: Position, db: sqlite3.Connection
    ) -> bool:
        return super().store(self.position(db), changes, reached, db)


@mutant("position-checked-outside", breaks="commit-advances", hard=True)
class PositionCheckedOutside(PositionNotRechecked):
    """The position is compared just before the transaction instead of inside it."""

    async def commit(self, expected: Position, changes: list[Change], reached: Position) -> bool:
        unmoved = await self.database.query(self.position) == expected
        return unmoved and await super().commit(expected, changes, reached)


@mutant("position-saved-first", breaks="rows-equal-log")
class PositionSavedFirst(Projector):
    """The position and the rows are committed separately, so a crash between them loses rows."""

    async def commit(self, expected: Position, changes: list[Change], reached: Position) -> bool:
        moved = await super().commit(expected, [], reached)
        if moved:
            await self.database.transact(partial(self.apply, changes))
        return moved


@mutant("unsynced-lines-projected", breaks="projection-within-log", hard=True)
class UnsyncedLinesProjected(Projector):
    """A second projector commits a line that the writer has not synced, and the power fails."""

    async def make_durable(self) -> None:
        pass


@mutant("partial-line-consumed", breaks="projection-within-log", hard=True)
class PartialLineConsumed(Projector):
    """A projector that runs while a record is half written moves the offset to the file's end."""

    async def advance(self, position: Position) -> Position | None:
        size = await self.logs.disk.size(self.name)
        reached = await super().advance(position)
        if reached is None or reached.offset >= size or self.policy == "deferred":
            return reached
        end = Position(size, reached.ordinal)
        return end if await self.commit(reached, [], end) else None


@mutant("unknown-line-keeps-ordinal", breaks="projection-catches-up")
class UnknownLineKeepsOrdinal(Cursor):
    """A record of an unknown type moves the offset but not the ordinal, so the next one stops."""

    def strict(self, record: Record) -> bool:
        return record.kind != BAD and super().strict(record)


@mutant("bad-lines-explain-any-gap", breaks="projection-within-log", hard=True)
class BadLinesExplainAnyGap(Cursor):
    """Under the deferred policy, one bad line excuses a gap of any size."""

    def require(self, ordinal: int | None, gap: int) -> int:
        return super().require(ordinal, gap and 10**9)


@mutant("offset-counts-characters", breaks="projection-catches-up")
class OffsetCountsCharacters(Projector):
    """Line lengths are counted in characters, so the offset falls short after non-ASCII text."""

    def changes(self, cursor: Cursor, lines: list[bytes]) -> list[Change]:
        found = super().changes(cursor, lines)
        cursor.offset -= sum(len(line) - len(line.decode(errors="replace")) for line in lines)
        return found


@mutant("commentary-as-summary", breaks="rows-equal-log")
class CommentaryAsSummary(Projector):
    """The last agent message summarises the turn, whatever its phase."""

    upsert_turn = replaced(Projector.upsert_turn, "IS NULL)", "IS NOT 'x')")


@mutant("inherited-records-projected", breaks="listing-as-told")
class InheritedRecordsProjected(Projector):
    """A subagent lists the records that it inherited as its own."""

    def changes(self, cursor: Cursor, lines: list[bytes]) -> list[Change]:
        self.first_own = 0
        return super().changes(cursor, lines)


@mutant("projection-given-up", breaks="projection-catches-up")
class ProjectionGivenUp(Session):
    """After one failed pass the session never projects again."""

    failed = False

    async def project(self) -> None:
        if not self.failed:
            await super().project()

    async def projection_failed(self, error: Exception) -> None:
        self.failed = not isinstance(error, Stopped)


@mutant("ancestors-not-projected", breaks="rebuild-equals-incremental")
class AncestorsNotProjected(Store):
    """A resume catches up the thread's own file only, so a rebuild lacks the inherited turns."""

    async def project_ancestors(self, lineage: list[Span]) -> None:
        pass


@mutant("backward-page-skips-row", breaks="pages-cover-listing")
class BackwardPageSkipsRow(Pager):
    """Paging backwards skips a row that directly precedes the cursor's."""

    def bounds(self, span: Span, cursor: int | None, descending: bool) -> tuple[int, int]:
        return super().bounds(span, cursor and cursor - descending, descending)


@mutant("listing-ignores-cut", breaks="listing-as-told")
class ListingIgnoresCut(Pager):
    """An ancestor's rows are listed past the point where the thread left it."""

    def bounds(self, span: Span, cursor: int | None, descending: bool) -> tuple[int, int]:
        return super().bounds(span._replace(cut=None), cursor, descending)


@mutant("lost-race-not-retried", breaks="projection-catches-up", hard=True)
class LostRaceNotRetried(Projector):
    """A projector that loses a race leaves the rest to the winner, which may have stopped."""

    async def catch_up(self) -> Position:
        position = await self.database.query(self.position)
        return await self.advance(position) or await self.database.query(self.position)
