"""Contracts over the reference's projection, up to where its changes are handed to SQLite."""

from typing import Any, Literal

from rollcheck.faults.mutants import projection as mutants
from rollcheck.impl import reducer
from rollcheck.impl.logs import Logs, Span
from rollcheck.impl.projector import Projector
from rollcheck.impl.reducer import Change, Cursor, Stopped, TurnChange, reduce
from rollcheck.impl.store import Store
from rollcheck.model.claims import Policy
from rollcheck.model.codex.projection import Projection, next_turn
from rollcheck.model.codex.records import Position, Record
from rollcheck.proofs.contracts import LineClass, TurnEvent, line, turn_event
from rollcheck.proofs.declaring import Mutant, contract

NO_PORT: Any = None


def cursor_at(policy: Policy, position: Position) -> Cursor:
    """Its error names no ordinal: spelling out a number takes a path for each count of digits."""
    cursor = Projector.cursor(policy, position)
    cursor.unexpected = lambda ordinal: Stopped()  # type: ignore[method-assign]
    return cursor


@contract(
    "one line of any class and length, from any ordinal and number of bad lines",
    Mutant(Projector, "cursor", mutants.OrdinalGapAccepted),
    Mutant(Projector, "cursor", mutants.UnknownLineKeepsOrdinal),
    Mutant(Projector, "cursor", mutants.BadLinesExplainAnyGap),
)
def cursor_equals_model(
    policy: Policy, expected: int, pending: int, kind: LineClass, ordinal: int | None, length: int
) -> bool:
    """Under each policy the reference's cursor admits, moves and stops as the model does.

    pre: expected >= 0 and length > 0
    pre: pending >= 0 and (pending == 0 or policy == "deferred")
    post: _
    """
    start, record = Position(100, expected), line(kind, ordinal)
    cursor, model = cursor_at(policy, start), Projection({}, policy)
    model.offset, model.ordinal = start
    cursor.pending = model.pending = pending
    cursor.offset_read = model.offset_read = 150 if pending else 100
    model.feed(record, length)
    try:
        admitted = cursor.admit(record, length)
    except Stopped:
        return model.stopped is not None
    return (
        model.stopped is None
        and admitted == bool(model.turns or model.items)
        and (cursor.offset, cursor.ordinal) == model.position
        and (cursor.pending, cursor.offset_read) == (model.pending, model.offset_read)
    )


class OffsetPassesBadLines(Cursor):
    """The stored offset moves past bad lines, so the next pass forgets what they explain."""

    def admit(self, record: Record, length: int) -> bool:
        admitted = super().admit(record, length)
        self.offset = self.offset_read
        return admitted


Line = tuple[Literal["good", "bad", "junk"], int]  # Junk is a bad line that shows no ordinal.
LENGTH = 10


def passes(
    policy: Policy, records: list[Record], ends: list[int]
) -> tuple[list[Change], Position] | None:
    """A new projector each time that the log has grown to so many lines. None if one stops."""
    logs = Logs(NO_PORT)
    logs.decode = lambda line: records[line[0]]
    lines = [bytes([number]) * (LENGTH - 1) for number in range(len(records))]
    changes, position = [], Position(0, 0)
    for end in ends:
        projector = Projector(NO_PORT, logs, Span("", {"id": "thread"}), policy)
        cursor = cursor_at(policy, position)
        try:
            changes += projector.changes(cursor, lines[position.offset // LENGTH : end])
        except Stopped:
            return None
        position = Position(cursor.offset, cursor.ordinal)
    return changes, position


@contract(
    "3 lines, each good, bad or junk, with any ordinals; every policy",
    Mutant(Projector, "cursor", OffsetPassesBadLines),
)
def batch_split_independent(policy: Policy, lines: tuple[Line, Line, Line]) -> bool:
    """Projecting in two passes, split anywhere, gives the changes and position of one pass.

    post: _
    """
    records = [
        line("bad", None) if kind == "junk" else line(kind, ordinal) for kind, ordinal in lines
    ]
    whole = passes(policy, records, [3])
    return all(passes(policy, records, ends) == whole for ends in ([1, 3], [2, 3]))


def errors_unseen(record: Record, *rest: Any) -> Change | None:
    """A turn that ended with an error counts as completed."""
    return reduce(record._replace(payload={**record.payload, "error": None}), *rest)


@contract("any positions and times; every turn event", Mutant(reducer, "reduce", errors_unseen))
def turn_change_equals_model(
    kind: TurnEvent, failed: bool, time: int, at: Position, end: int
) -> bool:
    """The row that the reference inserts for a turn's first event is the model's.

    post: _
    """
    event = turn_event(kind, failed, time)
    change = reducer.reduce(event, at.ordinal, at.offset, end, Projector.show)
    row = next_turn(None, event, at, end)
    columns = row._asdict() | {"error_json": row.error and '{"message":"e"}'}
    return change == tuple(columns[name] for name in TurnChange._fields)


@contract(
    "any ordinals that SQLite can hold",
    Mutant(Store, "pager_type", mutants.BackwardPageSkipsRow),
    Mutant(Store, "pager_type", mutants.ListingIgnoresCut),
)
def page_bounds_exact(
    row: int, header: int, cut: int | None, cursor: int | None, descending: bool
) -> bool:
    """A page can hold a row exactly if it is in the file's share and beyond the cursor.

    pre: 0 <= row < 2**63 - 1
    post: _
    """
    end = None if cut is None else {"end_ordinal_exclusive": cut}
    span = Span("", {"history_base": {"end_ordinal_exclusive": header}}, end)
    low, high = Store.pager_type([span]).bounds(span, cursor, descending)
    inherited = header < row and (cut is None or row < cut)
    beyond = cursor is None or (row < cursor if descending else row > cursor)
    return (low < row < high) == (inherited and beyond)
