"""The stored projection of one file against the model's, row by row.

Both sides are read in ordinal order. A turn whose rows agree is dropped from memory, and is read
back from the database if a late event touches it again. What is left at the end differs.
"""

import sqlite3
from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from rollcheck.logtools.audit.snapshots import FIELDS, item_type
from rollcheck.model.codex.projection import Projection, verdict
from rollcheck.model.codex.records import ItemRow, Position, Record, TurnRow, texts
from rollcheck.model.records import Json

ROW_KINDS = frozenset(("task_started", "task_complete", "turn_aborted", "item_completed"))
MESSAGES = ("userMessage", "agentMessage")
DIFFERING_MAX = 5000  # Turns. By then the verdict is certain.
LOWEST, HIGHEST = -(2**63), 2**63 - 1
TURNS = """SELECT turn_id, rollout_ordinal, rollout_byte_offset, rollout_end_ordinal,
    rollout_end_byte_offset, status, error_json, started_at, completed_at, duration_ms,
    first_user_item_id, final_agent_item_id FROM thread_turns"""
ITEMS = """SELECT turn_id, item_id, rollout_ordinal, updated_at_ordinal, created_at_ms, item_type,
    CAST(item_json AS BLOB) FROM thread_items"""
BETWEEN = "WHERE thread_id = ? AND rollout_ordinal >= ? AND rollout_ordinal < ?"
# What a row has in a column that Codex added after it was projected.
UNFILLED = {"offset": None, "item_type": "", "updated_at_ordinal": 0}


class Difference(NamedTuple):
    code: str
    ordinal: int
    detail: str


def stored_position(db: sqlite3.Connection, key: str) -> Position | None:
    query = """SELECT CAST(next_rollout_byte_offset AS INT), CAST(next_rollout_ordinal AS INT)
        FROM thread_history_projection_state WHERE thread_id = ?"""
    row = db.execute(query, (key,)).fetchone()
    return Position(*row) if row else None


def _logged_text(item: Json) -> str:
    message = item["type"] == "AgentMessage" or item["type"] == "UserMessage"
    return str(hash("".join(texts(item)))) if message else ""


def _object(text: str | bytes) -> Json | None:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return None
    return value if type(value) is dict else None


def _item_row(row: Any) -> ItemRow:
    item = _object(row[6])
    if item is None:
        return ItemRow._make((*row[:6], None, "not JSON"))
    kind, text = item.get("type"), ""
    if kind in MESSAGES:
        text = str(hash(str(item.get("text")) if kind == "agentMessage" else "".join(texts(item))))
    return tuple.__new__(ItemRow, (*row[:6], item.get("phase"), text))


def _turn_row(row: Any) -> TurnRow:
    turn = tuple.__new__(TurnRow, row)
    if turn.error is None:
        return turn
    return turn._replace(error=(_object(turn.error) or {}).get("message", "not an error"))


class Rows:
    """Feed it the lines before the stored position whose ordinals rise."""

    def __init__(self, db: sqlite3.Connection, key: str, header: Json, dated: bool) -> None:
        self.db, self.key = db, key
        self.dated = dated  # Old releases take an item's creation time from its line.
        # The policies differ in where they stop, and agree on every row before that.
        self.model = Projection(header, "tolerant", _logged_text)
        self.turns: dict[str, TurnRow] = {}
        self.items: dict[str, dict[str, ItemRow]] = {}
        self.fetched = LOWEST  # The rows below this ordinal have been read.
        self.agreed: set[int] = set()
        self.current: str | None = None
        self.count = 0
        self.given_up = False

    def feed(self, record: Record, ordinal: int, start: int, end: int) -> None:
        if ordinal < self.model.first_own:
            return
        if not record.time and verdict("tolerant", record, ordinal, 0) != "apply":
            return
        turn = record.payload.get("turn_id")
        if turn != self.current:
            self.current = turn
            if turn is not None and hash(turn) in self.agreed:
                self.read_back(turn)
        if record.kind == "item_completed" and record.payload["item"]["type"] == "Extension":
            item = record.payload["item"] | {"type": item_type(record.payload["item"])}
            record = record._replace(payload=record.payload | {"item": item})
        self.model.apply(record, ordinal, start, end)

    def read_back(self, turn: str) -> None:
        self.agreed.remove(hash(turn))
        self.fetch(f"{BETWEEN} AND turn_id = ?", LOWEST, self.fetched, turn)
        if turn in self.turns:
            self.model.turns[turn] = self.turns[turn]
        self.model.items[turn] = self.items.get(turn, {}).copy()

    def fetch(self, where: str, *values: object) -> int:
        count = 0
        for turn in map(_turn_row, self.db.execute(f"{TURNS} {where}", (self.key, *values))):
            self.turns[turn.turn_id] = turn
            count += 1
        for item in map(_item_row, self.db.execute(f"{ITEMS} {where}", (self.key, *values))):
            self.items.setdefault(item.turn_id, {})[item.item_id] = item
            count += 1
        return count

    def compare(self, ordinal: int) -> None:
        """Read the stored rows below an ordinal, and forget the turns that agree."""
        self.count += self.fetch(BETWEEN, self.fetched, ordinal)
        self.fetched, model = ordinal, self.model
        for turn in {*model.turns, *model.items} - {self.current}:
            ours, theirs = model.items.get(turn), self.items.get(turn)
            same = model.turns.get(turn) == self.turns.get(turn) and ours == theirs
            if same or not any(self.differences_in(turn)):
                self.agreed.add(hash(turn))
                for side in (model.turns, model.items, self.turns, self.items):
                    side.pop(turn, None)
        self.given_up = max(len(model.turns), len(self.turns)) > DIFFERING_MAX

    def differences(self) -> list[Difference]:
        if not self.given_up:
            self.count += self.fetch(f"{BETWEEN} LIMIT {DIFFERING_MAX}", self.fetched, HIGHEST)
        turns = {*self.model.turns, *self.model.items, *self.turns, *self.items}
        if self.given_up:  # The turn in hand is not over.
            turns.discard(self.current or "")
        found = [each for turn in turns for each in self.differences_in(turn)]
        return sorted(found, key=lambda each: (each.ordinal, each.code))

    def differences_in(self, turn: str) -> Iterator[Difference]:
        yield from self.differing("turn", self.model.turns.get(turn), self.turns.get(turn))
        ours, theirs = self.model.items.get(turn, {}), self.items.get(turn, {})
        for name in {*ours, *theirs}:
            row = ours.get(name) or theirs[name]
            if row.item_type in FIELDS:  # Codex lists an unknown type only if it knows it.
                yield from self.differing(row.item_type, ours.get(name), theirs.get(name))
            elif name not in ours:
                yield from self.differing("item", None, row)

    def differing(
        self, what: str, ours: TurnRow | ItemRow | None, theirs: TurnRow | ItemRow | None
    ) -> Iterator[Difference]:
        if ours and theirs:
            names = [
                name
                for name, due, stored in zip(ours._fields, ours, theirs, strict=True)
                if due != stored and not self.excused(name, stored, theirs)
            ]
            if names:
                detail = f"the stored {what} differs from the log in: {', '.join(names)}"
                yield Difference("row-differs", ours.ordinal, detail)
        elif ours:
            yield Difference("row-missing", ours.ordinal, f"this {what} has no row")
        elif theirs:
            detail = f"a stored {what} has this ordinal, but the log does not hold it"
            yield Difference("row-without-record", theirs.ordinal, detail)

    def excused(self, name: str, stored: object, row: TurnRow | ItemRow) -> bool:
        if name == "created_at_ms":
            return not self.dated
        if name == "phase":
            return isinstance(row, ItemRow) and row.item_type != "agentMessage"
        if name.startswith("end_"):
            return isinstance(row, TurnRow) and row.offset is None
        return name in UNFILLED and stored == UNFILLED[name]
