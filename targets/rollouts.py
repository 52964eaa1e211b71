"""Reading a Codex-format store from outside: its model items, log files and history tables."""

import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import lru_cache
from pathlib import Path

import orjson

from rollcheck.faults.lines import decode
from rollcheck.faults.storage.ports import LINE_CACHED_MAX
from rollcheck.impl.logs import rollout_id
from rollcheck.model.codex.observations import LogFile, Rows
from rollcheck.model.codex.records import ItemRow, Position, TurnRow, texts
from rollcheck.model.errors import HarnessError
from rollcheck.model.records import Json
from rollcheck.model.script import TOKEN, Item

LISTED_TYPES = ("userMessage", "agentMessage")
NO_ROWS = Rows(None, {}, {})
TABLES = """SELECT 1 FROM sqlite_master
    WHERE name IN ('thread_history_projection_state', 'thread_turns', 'thread_items')"""


def item_of(item: Json) -> Item:
    kind = item["type"]
    if kind == "function_call":
        return Item("call", item["arguments"], item["call_id"])
    if kind == "function_call_output":
        output = item["output"]
        text = output if isinstance(output, str) else "".join(texts({"content": output}))
        return Item("output", text, item["call_id"])
    return Item(item.get("role") or kind, "".join(texts(item)))


def lineage(name: str | None, names: Iterable[str], read: Callable[[str], bytes]) -> list[LogFile]:
    """A file and its ancestors, oldest first. It ends where a header or a parent is missing."""
    found: list[LogFile] = []
    end = None
    while name is not None and len(found) < 100:
        data = read(name)
        found.insert(0, LogFile(name, data, end))
        base = decode(data[: data.find(b"\n")]).payload.get("history_base")
        if not base:
            break
        end = base["end_byte_offset"]
        name = next((other for other in names if rollout_id(other) == base["thread_id"]), None)
    return found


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


def listed_tokens(items: Iterable[tuple[str, str]]) -> tuple[str, ...]:
    """The tokens of a turn's messages, from each item's type and text."""
    found = (TOKEN.match(text) for kind, text in items if kind in LISTED_TYPES)
    return tuple(match[1] for match in found if match)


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


def rows_in(path: Path, name: str, migrates: bool = False) -> Rows:
    """Of a database that a running process may be writing, or may not have created yet.

    If the store `migrates` a new database to today's columns, a fault can stop it half-way.
    """
    try:
        return _recovered_rows(path, name) if path.exists() else NO_ROWS
    except sqlite3.OperationalError as error:
        if migrates and "no such column" in str(error):
            return NO_ROWS
        raise HarnessError(f"cannot read the rows of {path.name}: {error}") from None


def _recovered_rows(path: Path, name: str) -> Rows:
    try:
        return _rows_in(f"{path.as_uri()}?mode=ro", name)
    except sqlite3.OperationalError as error:
        if not error.sqlite_errorname.startswith("SQLITE_READONLY"):
            raise
    # A crash left a journal to roll back. In the store's own folder that is the store's job.
    with tempfile.TemporaryDirectory(prefix="rollcheck-") as scratch:
        for part in path.parent.glob(f"{path.name}*"):
            shutil.copy(part, scratch)
        return _rows_in(Path(scratch, path.name).as_uri(), name)


def _rows_in(uri: str, name: str) -> Rows:
    with closing(sqlite3.connect(uri, uri=True)) as db:
        db.execute("BEGIN")
        return stored_rows(db, name) if len(db.execute(TABLES).fetchall()) == 3 else NO_ROWS


def date_by_start(rows: Rows, log: bytes) -> None:
    """Early releases date an item by its line. Restate such a date as the item's own start."""
    for record in map(decode, log.split(b"\n")):
        if record.kind == "item_completed" and record.time and record.payload.get("started_at_ms"):
            written = record.ordinal, round(record.time.timestamp() * 1000)
            items = rows.items.get(record.payload["turn_id"], {})
            row = items.get(record.payload["item"]["id"])
            if row and (row.ordinal, row.created_at_ms) == written:
                items[row.item_id] = row._replace(created_at_ms=record.payload["started_at_ms"])
