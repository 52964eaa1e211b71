"""The stored projection of one file against the model's, row by row.

Both sides are read in ordinal order. A turn whose rows agree is dropped from memory, and is read
back from the database if a late event touches it again. What is left at the end differs.
"""

import sqlite3
from collections.abc import Iterator

import orjson

from rollcheck.impl.logs import Span
from rollcheck.logtools.items import FIELDS, item_type
from rollcheck.logtools.stored import key_of
from rollcheck.model.codex import releases
from rollcheck.model.codex.projection import Projection
from rollcheck.model.codex.records import ItemRow, Record, TurnRow, texts
from rollcheck.model.records import Json
from rollcheck.targets.tables import item_rows, turn_rows

ROW_KINDS = frozenset(("task_started", "task_complete", "turn_aborted", "item_completed"))
DIFFERING_MAX = 5000  # Turns. By then the verdict is certain.
LOWEST, HIGHEST = -(2**63), 2**63 - 1
BETWEEN = "AND rollout_ordinal >= ? AND rollout_ordinal < ?"
ITEM_BYTES = "CAST(item_json AS BLOB)"  # A damaged one need not be UTF-8.
# What a row has in a column that Codex added after it was projected.
UNFILLED = {"offset": None, "item_type": "", "updated_at_ordinal": 0}

Differences = Iterator[tuple[int, str, str]]  # Each an ordinal, a code and a detail.


def _logged_text(item: Json) -> str:
    message = item["type"] == "AgentMessage" or item["type"] == "UserMessage"
    return str(hash("".join(texts(item)))) if message else ""


def _object(text: str | bytes) -> Json | None:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return None
    return value if type(value) is dict else None


def _stored_text(item_json: bytes) -> tuple[str | None, str]:
    """An item's phase, and what `_logged_text` gives if the log agrees."""
    item = _object(item_json)
    if item is None:
        return None, "not JSON"
    if item.get("type") == "agentMessage":
        return item.get("phase"), str(hash(str(item.get("text"))))
    is_prompt = item.get("type") == "userMessage"
    return item.get("phase"), str(hash("".join(texts(item)))) if is_prompt else ""


class RowComparison:
    """Feed it the lines before the stored position that the tolerant policy applies."""

    def __init__(self, db: sqlite3.Connection, span: Span) -> None:
        self.db, self.key = db, key_of(span)
        self.dated = releases.writer_of(span.header) >= releases.DATED
        # The policies differ in where they stop, and agree on every row before that.
        self.model = Projection(span.header, "tolerant", _logged_text)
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
        for turn in turn_rows(self.db, self.key, where, *values, error="error_json"):
            if turn.error is not None:
                error = _object(turn.error) or {}
                turn = turn._replace(error=error.get("message", "not an error"))
            self.turns[turn.turn_id] = turn
            count += 1
        items = item_rows(self.db, self.key, where, *values, item=ITEM_BYTES, show=_stored_text)
        for item in items:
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

    def differences(self) -> Differences:
        if not self.given_up:
            self.count += self.fetch(f"{BETWEEN} LIMIT {DIFFERING_MAX}", self.fetched, HIGHEST)
        turns = {*self.model.turns, *self.model.items, *self.turns, *self.items}
        if self.given_up:  # The turn in hand is not over.
            turns.discard(self.current or "")
        for turn in turns:
            yield from self.differences_in(turn)

    def differences_in(self, turn: str) -> Differences:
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
    ) -> Differences:
        if ours and theirs:
            names = [
                name
                for name, due, stored in zip(ours._fields, ours, theirs, strict=True)
                if due != stored and not self.excused(name, stored, theirs)
            ]
            if names:
                detail = f"the stored {what} differs from the log in: {', '.join(names)}"
                yield ours.ordinal, "row-differs", detail
        elif ours:
            yield ours.ordinal, "row-missing", f"this {what} has no row"
        elif theirs:
            detail = f"a stored {what} has this ordinal, but the log does not hold it"
            yield theirs.ordinal, "row-without-record", detail

    def excused(self, name: str, stored: object, row: TurnRow | ItemRow) -> bool:
        if name == "created_at_ms":
            return not self.dated
        if name == "phase":
            return isinstance(row, ItemRow) and row.item_type != "agentMessage"
        if name.startswith("end_"):
            return isinstance(row, TurnRow) and row.offset is None
        return name in UNFILLED and stored == UNFILLED[name]
