"""What the stored projection must hold."""

from rollcheck.model.codex.observations import CommitSeen, RowsSeen
from rollcheck.model.codex.projection import Projection
from rollcheck.model.codex.records import IN_PROGRESS, ItemRow, Rows, TurnRow
from rollcheck.model.invariants.registry import Compare, differing, invariant


@invariant(
    "projection-catches-up",
    on=RowsSeen,
    needs="rows",
    says="{database} stopped following {log}, so later turns are not listed",
)
def projection_catches_up(seen: RowsSeen) -> Compare:
    """With no fault active, the projection reaches the last whole line of the log."""
    model, stored = seen.at_end, seen.rows.position
    offset = stored.offset if stored else 0
    if not seen.thread.current or offset > seen.size:
        return None
    if model.stopped and not (seen.thread.damaged or seen.thread.untold):
        stop = f"stuck at byte {offset}: the line at {model.stopped.offset} is not ordinal"
        return f"at byte {seen.size}", f"{stop} {model.stopped.ordinal}"
    return None if model.stopped else (f"at byte {model.offset}", f"at byte {offset}")


@invariant(
    "projection-within-log",
    on=RowsSeen,
    needs="rows",
    says="{database} claims to have read {log} up to byte {observed[offset]},"
    " but the records that it can follow end at byte {expected[offset]}",
)
def projection_within_log(seen: RowsSeen) -> Compare:
    """The stored position is one that the ordinal policy reaches on the whole lines of the log."""
    if seen.rows.position is None:
        return None
    return seen.at_offset.position, seen.rows.position


@invariant(
    "terminal-once",
    on=RowsSeen,
    needs="rows",
    says="{database} does not keep the status that a turn's first ending gave it",
)
def terminal_once(seen: RowsSeen) -> Compare:
    """A turn's first terminal event fixes its status and its end for good."""
    model, stored = seen.at_offset.turns, seen.rows.turns
    ended = {id: _ending(row) for id, row in model.items() if row.status != IN_PROGRESS}
    if not ended or not _comparable(seen):
        return None
    return differing(ended, ended | {id: _ending(stored[id]) for id in ended if id in stored})


@invariant(
    "creation-stable",
    on=RowsSeen,
    needs="rows",
    says="a turn or item has moved from its place in {database}",
)
def creation_stable(seen: RowsSeen) -> Compare:
    """A turn or item keeps the position of the record that created it."""
    if not _comparable(seen):
        return None
    created = {id: row.ordinal for id, row in _by_id(seen.at_offset).items()}
    stored = _by_id(seen.rows)
    return differing(created, created | {id: stored[id].ordinal for id in created if id in stored})


@invariant(
    "rows-equal-log",
    on=RowsSeen,
    needs="rows",
    says="the rows of {database} differ from the records of {log}",
)
def rows_equal_log(seen: RowsSeen) -> Compare:
    """The stored rows are exactly those of the log up to the stored position."""
    return differing(_by_id(seen.at_offset), _by_id(seen.rows))


def _comparable(seen: RowsSeen) -> bool:
    return seen.rows.position == seen.at_offset.position


def _ending(row: TurnRow) -> tuple[int | None, int | None, str]:
    return row.end_ordinal, row.end_offset, row.status


def _by_id(rows: Rows | Projection) -> dict[str, TurnRow | ItemRow]:
    items = {f"{turn}/{id}": row for turn, held in rows.items.items() for id, row in held.items()}
    return {**rows.turns, **items}


@invariant(
    "commit-advances",
    on=CommitSeen,
    needs="commits",
    says="a commit to {database} did not move exactly one position forwards",
)
def commit_advances(seen: CommitSeen) -> Compare:
    """Every transaction that writes moves one projection forwards: no race is won twice."""
    before, after = seen.commit
    moves = [
        (before[key].offset if key in before else 0, position.offset)
        for key, position in after.items()
        if before.get(key) != position
    ]
    if len(moves) == 1 and all(old < new for old, new in moves):
        return True, True
    observed = [f"from {old} to {new}" for old, new in moves]
    return "one offset moves forwards", observed or "none moved"
