"""Reading projected rows a page at a time, across a thread's lineage."""

import sqlite3
from typing import Any, Literal, NamedTuple

from rollcheck.impl.logs import Span, rollout_id
from rollcheck.impl.ports import Refused

Table = Literal["thread_turns", "thread_items"]
NO_LIMIT = 2**63 - 1


class Page(NamedTuple):
    rows: list[Any]  # Each is (creation ordinal, *the table's columns).
    next_cursor: int | None  # Set only if more rows follow.


class Pager:
    def __init__(self, lineage: list[Span]) -> None:
        self.lineage = lineage

    def page(
        self, table: Table, cursor: int | None, size: int, descending: bool, db: sqlite3.Connection
    ) -> Page:
        """Rows by creation ordinal, after the row that the cursor names."""
        if size < 1:
            raise Refused("the page size must be positive")
        query = f"""
            SELECT rollout_ordinal, * FROM {table}
            WHERE thread_id = ? AND rollout_ordinal > ? AND rollout_ordinal < ?
            ORDER BY rollout_ordinal {"DESC" if descending else "ASC"} LIMIT ?"""
        rows: list[Any] = []
        for span in reversed(self.lineage) if descending else self.lineage:
            low, high = self.bounds(span, cursor, descending)
            rows += db.execute(query, (rollout_id(span.name), low, high, size + 1))
        return Page(rows[:size], rows[size - 1][0] if len(rows) > size else None)

    def bounds(self, span: Span, cursor: int | None, descending: bool) -> tuple[int, int]:
        """The ordinals between which a span's rows are wanted, both excluded."""
        low, high = span.first_ordinal, span.cut["end_ordinal_exclusive"] if span.cut else NO_LIMIT
        if cursor is None:
            return low, high
        return (low, min(high, cursor)) if descending else (max(low, cursor), high)

    def boundary(self, turn_id: str, through: bool, db: sqlite3.Connection) -> dict[str, Any]:
        """The `history_base` that ends just before a turn, or just after it."""
        query = """
            SELECT rollout_ordinal, rollout_byte_offset, rollout_end_ordinal,
                rollout_end_byte_offset
            FROM thread_turns WHERE thread_id = ? AND turn_id = ?
                AND rollout_ordinal > ? AND rollout_ordinal < ?"""
        for span in self.lineage:
            key = rollout_id(span.name)
            row = db.execute(query, (key, turn_id, *self.bounds(span, None, False))).fetchone()
            if row is None:
                continue
            ordinal, offset, end_ordinal, end_offset = row
            if through and end_ordinal is not None:
                return history_base(key, end_ordinal + 1, end_offset)
            if not through and ordinal != end_ordinal:
                return history_base(key, ordinal, offset)
        raise Refused(f"turn {turn_id} has no recorded {'end' if through else 'start'}")


def history_base(rollout: str, ordinal: int, offset: int) -> dict[str, Any]:
    return {"thread_id": rollout, "end_ordinal_exclusive": ordinal, "end_byte_offset": offset}
