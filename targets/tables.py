"""Reading Codex's three history tables, whoever wrote them.

A `key` is a rollout id. A `where` narrows a query, as in "AND turn_id = ?", and `values` fill it.
"""

import sqlite3
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import orjson

from rollcheck.impl.logs import rollout_id
from rollcheck.model.codex.records import ItemRow, Position, Rows, TurnRow, texts
from rollcheck.model.records import Json

ITEM_CACHED_MAX = 4096  # Characters. The crash images of one execution share nearly all items.


def shown(item: Json) -> tuple[str | None, str]:
    """The phase and text of an item as a client sees it."""
    return item.get("phase"), item.get("text") or "".join(texts(item))


@lru_cache(maxsize=256)
def _shown_short(item_json: str) -> tuple[str | None, str]:
    return shown(orjson.loads(item_json))


def shown_json(item_json: str) -> tuple[str | None, str]:
    """A row that holds no item is shown as such, and so differs from any that the log gives."""
    try:
        short = len(item_json) < ITEM_CACHED_MAX
        return _shown_short(item_json) if short else shown(orjson.loads(item_json))
    except (ValueError, TypeError, AttributeError, LookupError):
        return None, f"(no item: {item_json!r:.60})"


def stored_rows(db: sqlite3.Connection, name: str) -> Rows:
    """All that is stored of the log with this file name."""
    key = rollout_id(name)
    rows = Rows(stored_position(db, key), {}, {})
    for turn in turn_rows(db, key, error="error_json"):  # SQLite's own JSON ends a text at a NUL.
        rows.turns[turn.turn_id] = turn._replace(error=_message(turn.error)) if turn.error else turn
    for row in item_rows(db, key):
        rows.items.setdefault(row.turn_id, {})[row.item_id] = row
    return rows


def _message(error_json: str) -> Any:
    try:
        return orjson.loads(error_json).get("message")
    except (ValueError, AttributeError):
        return f"(no error: {error_json!r:.60})"


def stored_position(db: sqlite3.Connection, key: str, cast: bool = False) -> Position | None:
    """`cast` makes integers of whatever a damaged row holds."""
    columns = "next_rollout_byte_offset, next_rollout_ordinal"
    if cast:
        columns = "CAST(next_rollout_byte_offset AS INT), CAST(next_rollout_ordinal AS INT)"
    query = f"SELECT {columns} FROM thread_history_projection_state WHERE thread_id = ?"
    row = db.execute(query, (key,)).fetchone()
    return Position(*row) if row else None


def turn_rows(
    db: sqlite3.Connection,
    key: str,
    where: str = "",
    *values: object,
    error: str = "json_extract(error_json, '$.message')",
) -> Iterator[TurnRow]:
    """`error` is the SQL for the field of that name."""
    query = f"""SELECT turn_id, rollout_ordinal, rollout_byte_offset, rollout_end_ordinal,
        rollout_end_byte_offset, status, {error}, started_at, completed_at, duration_ms,
        first_user_item_id, final_agent_item_id FROM thread_turns WHERE thread_id = ? {where}"""
    return map(TurnRow._make, db.execute(query, (key, *values)))


def item_rows(
    db: sqlite3.Connection,
    key: str,
    where: str = "",
    *values: object,
    item: str = "item_json",
    show: Callable[[Any], tuple[str | None, str]] = shown_json,
) -> Iterator[ItemRow]:
    """`item` is the SQL for the value in which `show` finds the phase and the text."""
    query = f"""SELECT turn_id, item_id, rollout_ordinal, updated_at_ordinal, created_at_ms,
        item_type, {item} FROM thread_items WHERE thread_id = ? {where}"""
    for row in db.execute(query, (key, *values)):
        yield ItemRow._make(row[:-1] + show(row[-1]))
