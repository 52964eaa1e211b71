"""The pure part of projection: which lines count, and what each one changes."""

from collections.abc import Callable
from typing import NamedTuple

import orjson

from rollcheck.impl.ports import StoreError
from rollcheck.model.claims import Policy
from rollcheck.model.codex.records import BAD, BLANK, IN_PROGRESS, Position, Record, texts
from rollcheck.model.records import Json


class Stopped(StoreError):
    """The log breaks the ordinal policy, so the projection cannot go on."""


class TurnChange(NamedTuple):
    turn_id: str
    ordinal: int
    offset: int
    end_ordinal: int | None
    end_offset: int | None
    status: str
    error_json: str | None
    started_at: int | None
    completed_at: int | None
    duration_ms: int | None


class ItemChange(NamedTuple):
    turn_id: str
    item_id: str
    ordinal: int
    created_at_ms: int
    item_type: str
    item_json: str
    phase: str | None


Change = TurnChange | ItemChange


class Cursor:
    """Walks the lines after a stored position, and knows the position to store next."""

    def __init__(self, policy: Policy, position: Position) -> None:
        self.offset, self.ordinal = position
        self.offset_read = self.offset
        self.pending = 0  # Bad lines that may each explain one missing ordinal.
        self.policy = policy  # The name of a method.

    def admit(self, record: Record, length: int) -> bool:
        """Move over a line of `length` bytes. True if it may change rows."""
        start = self.offset_read
        self.offset_read += length
        try:
            admitted: bool = record.kind != BLANK and getattr(self, self.policy)(record)
        except Stopped as error:
            raise Stopped(f"the line at byte {start} {error}") from None
        if not self.pending:
            self.offset = self.offset_read
        return admitted

    def strict(self, record: Record) -> bool:
        if record.kind != BAD or record.ordinal is not None:
            self.take(record.ordinal, gap=0)
        if record.kind != BAD and record.time is None:
            raise Stopped("has an invalid timestamp")
        return record.kind != BAD

    def deferred(self, record: Record) -> bool:
        if record.kind == BAD:
            if record.ordinal is not None and record.ordinal < self.ordinal:
                raise self.unexpected(record.ordinal)
        elif undated(record):
            self.require(record.ordinal, self.pending)
        else:
            self.take(record.ordinal, self.pending)
            self.pending = 0
            return True
        self.pending += 1
        return False

    def tolerant(self, record: Record) -> bool:
        if record.kind == BAD or record.ordinal is None or record.ordinal < self.ordinal:
            return False
        self.ordinal = record.ordinal + 1
        return not undated(record)

    def take(self, ordinal: int | None, gap: int) -> None:
        self.ordinal = self.require(ordinal, gap) + 1

    def require(self, ordinal: int | None, gap: int) -> int:
        if ordinal is None or not self.ordinal <= ordinal <= self.ordinal + gap:
            raise self.unexpected(ordinal)
        return ordinal

    def unexpected(self, ordinal: int | None) -> Stopped:
        found = "no ordinal" if ordinal is None else f"ordinal {ordinal}"
        return Stopped(f"has {found}, expected {self.ordinal}")


def undated(record: Record) -> bool:
    return record.kind == "item_completed" and created_at_ms(record) is None


def created_at_ms(record: Record) -> int | None:
    started: int | None = record.payload.get("started_at_ms")
    if started is None and record.time is not None:
        return round(record.time.timestamp() * 1000)
    return started


def snapshot(item: Json) -> Json:
    """An item as clients see it: its type in camel case, and an answer's parts joined."""
    shown = {"type": item["type"][:1].lower() + item["type"][1:], "id": item["id"]}
    if item["type"] == "AgentMessage":
        return shown | {"text": "".join(texts(item)), "phase": item.get("phase")}
    return item | shown


def reduce(
    record: Record, ordinal: int, start: int, end: int, show: Callable[[Json], Json] = snapshot
) -> Change | None:
    """The change that an admitted line makes to the rows, if any."""
    kind, event = record.kind, record.payload
    if kind == "item_completed":
        item, created = show(event["item"]), created_at_ms(record)
        assert created is not None
        text = orjson.dumps(item).decode()
        return ItemChange(
            event["turn_id"], item["id"], ordinal, created, item["type"], text, item.get("phase")
        )
    if kind == "task_started":
        began = (IN_PROGRESS, None, event.get("started_at"), None, None)
        return TurnChange(event["turn_id"], ordinal, start, None, None, *began)
    if kind == "task_complete":
        error = event.get("error")
        status = "completed" if error is None else "failed"
    elif kind == "turn_aborted" and event.get("turn_id") is not None:
        status, error = "interrupted", None
    else:
        return None
    error_json = None if error is None else orjson.dumps(error).decode()
    times = event.get("started_at"), event.get("completed_at"), event.get("duration_ms")
    return TurnChange(event["turn_id"], ordinal, start, ordinal, end, status, error_json, *times)
