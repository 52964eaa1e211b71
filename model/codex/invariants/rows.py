"""What the stored projection must hold."""

from typing import Any

from rollcheck.model.codex.observations import CommitSeen, RowsSeen
from rollcheck.model.codex.records import IN_PROGRESS, ItemRow
from rollcheck.model.invariants.registry import Compare, differing, invariant


@invariant("projection-catches-up", on=RowsSeen, needs="rows")
def projection_catches_up(seen: RowsSeen) -> Compare:
    """With no fault active, the projection reaches the last whole line of the log."""
    model, stored = seen.at_end, seen.rows.position
    offset = stored.offset if stored else 0
    if not seen.thread.current or offset > seen.size:
        return None
    if model.stopped and not (seen.thread.damaged or seen.thread.untold):
        stop = f"stuck at byte {offset}: the line at {model.stopped.offset} is not ordinal"
        return f"at byte {seen.size}", f"{stop} {model.stopped.ordinal}"
    return None if model.stopped else (model.offset, offset)


@invariant("projection-within-log", on=RowsSeen, needs="rows")
def projection_within_log(seen: RowsSeen) -> Compare:
    """The stored position is one that the ordinal policy reaches on the whole lines of the log."""
    if seen.rows.position is None:
        return None
    return seen.at_offset.position, seen.rows.position


@invariant("terminal-once", on=RowsSeen, needs="rows")
def terminal_once(seen: RowsSeen) -> Compare:
    """A turn's first terminal event fixes its status and its end for good."""
    stored = seen.rows.turns
    ended = {id: row[3:6] for id, row in seen.at_offset.turns.items() if row.status != IN_PROGRESS}
    if not ended or not _comparable(seen):
        return None
    return differing(ended, {id: stored[id][3:6] if id in stored else ended[id] for id in ended})


@invariant("creation-stable", on=RowsSeen, needs="rows")
def creation_stable(seen: RowsSeen) -> Compare:
    """A turn or item keeps the position of the record that created it."""
    if not _comparable(seen):
        return None
    if seen.rows.turns == seen.at_offset.turns and seen.rows.items == seen.at_offset.items:
        return True, True
    expected, stored = (
        {id: row.ordinal for id, row in (turns | _flat(items)).items()}
        for turns, items in ((seen.at_offset.turns, seen.at_offset.items), seen.rows[1:])
    )
    return differing(expected, expected | {id: stored[id] for id in expected if id in stored})


@invariant("rows-equal-log", on=RowsSeen, needs="rows")
def rows_equal_log(seen: RowsSeen) -> Compare:
    """The stored rows are exactly those of the log up to the stored position."""
    rows, model = seen.rows, seen.at_offset
    if rows.items == model.items:
        return differing(model.turns, rows.turns)
    return differing(model.turns | _flat(model.items), rows.turns | _flat(rows.items))


def _comparable(seen: RowsSeen) -> bool:
    return seen.rows.position == seen.at_offset.position


def _flat(items: dict[str, dict[str, ItemRow]]) -> dict[str, Any]:
    return {f"{turn}/{id}": row for turn, rows in items.items() for id, row in rows.items()}


@invariant("commit-advances", on=CommitSeen, needs="commits")
def commit_advances(seen: CommitSeen) -> Compare:
    """Every transaction that writes moves one projection forwards: no race is won twice."""
    before, after = seen.commit
    moves = [
        (before[key].offset if key in before else 0, position.offset)
        for key, position in after.items()
        if before.get(key) != position
    ]
    if len(moves) == 1 and moves[0][0] < moves[0][1]:
        return True, True
    return "one offset moves forwards", [
        f"from {old} to {new}" for old, new in moves
    ] or "none moved"
