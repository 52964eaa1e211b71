"""Tables."""

import sqlite3
from functools import lru_cache

import orjson

from rollcheck.impl.logs import rollout_id
from rollcheck.model.codex.observations import Rows
from rollcheck.model.codex.records import ItemRow, Position, TurnRow, texts
from rollcheck.model.records import Json

LINE_CACHED_MAX = 4096


def shown(item: Json) -> tuple[str | None, str]:
    """The phase and text of an item as a client sees it."""
    return item.get("phase"), item.get("text") or "".join(texts(item))


@lru_cache(maxsize=256)
def _shown_short(item_json: str) -> tuple[str | None, str]:
    return shown(orjson.loads(item_json))


def shown_json(item_json: str) -> tuple[str | None, str]:
    """A row that holds no item is shown as such, and so differs from any that the log gives."""
    try:
        short = len(item_json) < LINE_CACHED_MAX
        return _shown_short(item_json) if short else shown(orjson.loads(item_json))
    except (ValueError, TypeError, AttributeError, LookupError):
        return None, f"(no item: {item_json!r:.60})"


def stored_rows(db: sqlite3.Connection, name: str) -> Rows:
    key = (rollout_id(name),)
    position = db.execute(
        """SELECT next_rollout_byte_offset, next_rollout_ordinal
        FROM thread_history_projection_state WHERE thread_id = ?""",
        key,
    ).fetchone()
    turns = db.execute(
        """SELECT turn_id, rollout_ordinal, rollout_byte_offset, rollout_end_ordinal,
            rollout_end_byte_offset, status, json_extract(error_json, '$.message'), started_at,
            completed_at, duration_ms, first_user_item_id, final_agent_item_id
        FROM thread_turns WHERE thread_id = ?""",
        key,
    )
    rows = Rows(position and Position(*position), {row[0]: TurnRow(*row) for row in turns}, {})
    for *row, item_json in db.execute(
        """SELECT turn_id, item_id, rollout_ordinal, updated_at_ordinal, created_at_ms, item_type,
            item_json
        FROM thread_items WHERE thread_id = ?""",
        key,
    ):
        rows.items.setdefault(row[0], {})[row[1]] = ItemRow._make((*row, *shown_json(item_json)))
    return rows
