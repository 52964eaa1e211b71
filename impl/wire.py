"""Codex's wire format: one compact JSON object per line, split on the byte 0x0A alone."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import orjson

from rollcheck.model.codex import records
from rollcheck.model.codex.records import BAD, BLANK, COUNT, NUMBER, Record, is_contextual, texts
from rollcheck.model.records import Json

Shape = tuple[tuple[str, bool, Any], ...]


class Malformed(Exception):
    """Why a JSON value is no record."""


def shape(**fields: Any) -> Shape:
    """Each field is a type, a range or a shape. A name that ends in `_` may be absent or null."""
    return tuple((name.rstrip("_"), name.endswith("_"), kind) for name, kind in fields.items())


TIMES = {"started_at_": NUMBER, "completed_at_": NUMBER, "duration_ms_": NUMBER}

# The fields that readers rely on. A type that is not named here makes a bad line.
RECORDS: dict[str, Shape] = dict.fromkeys(records.INERT_RECORDS.split(), ()) | {
    "session_meta": shape(
        id=str,
        history_base_=shape(thread_id=str, end_ordinal_exclusive=COUNT, end_byte_offset=COUNT),
        subagent_history_start_ordinal_=COUNT,
        context_window_=dict,
    ),
    "response_item": shape(type=str),
    "compacted": shape(
        message=str,
        replacement_history_=list,
        replacement_history_metadata_=list,
        window_number_=int,
    ),
    "world_state": shape(full=bool),
    "turn_context": shape(turn_id_=str, cwd=str, model=str),
    "inter_agent_communication": shape(author=str, recipient=str, content=str),
}
EVENTS: dict[str, Shape] = dict.fromkeys(records.INERT_EVENTS.split(), ()) | {
    "task_started": shape(turn_id=str, started_at_=NUMBER),
    "task_complete": shape(turn_id=str, error_=shape(message=str), **TIMES),
    "turn_aborted": shape(turn_id_=str, reason=str, **TIMES),
    "item_completed": shape(
        turn_id=str, item=shape(id=str, type=str, phase_=str), started_at_ms_=NUMBER
    ),
    "user_message": shape(message=str),
    "thread_rolled_back": shape(num_turns=COUNT),
    "token_count": shape(info_=dict),
}
LETTER = "inter_agent_communication"
SPELLINGS = {"turn_started": "task_started", "turn_complete": "task_complete"}


def encode(kind: str, payload: Json, ordinal: int | None, now: int) -> bytes:
    line: Json = {"timestamp": timestamp(now)}
    if ordinal is not None:
        line["ordinal"] = ordinal
    if kind in EVENTS:
        line["type"], line["payload"] = "event_msg", {"type": kind, **payload}
    else:
        line["type"], line["payload"] = kind, payload
    return orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE)


@lru_cache(maxsize=1024)
def timestamp(now: int) -> str:
    return datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%S.000Z")


def decode(line: bytes) -> Record:
    """Never raises: a line that cannot be understood is a BAD record."""
    try:
        raw = orjson.loads(line)
    except orjson.JSONDecodeError:
        return Record(BAD if line.strip() else BLANK, None, {})
    if type(raw) is not dict:
        return Record(BAD, None, {})
    ordinal = raw.get("ordinal")
    if type(ordinal) is not int or not 0 <= ordinal < COUNT.stop:
        ordinal = None
    try:
        kind, payload = checked(raw)
    except Malformed:
        return Record(BAD, ordinal, {})
    try:
        time = datetime.fromisoformat(raw["timestamp"])
    except ValueError:
        time = None
    boundary = is_boundary(payload) if kind == "response_item" else kind == LETTER
    return Record(kind, ordinal, payload, time if time and time.tzinfo else None, boundary)


def checked(raw: Json) -> tuple[str, Json]:
    """The kind and payload of a line."""
    kind, payload, shapes = raw.get("type"), raw.get("payload"), RECORDS
    if type(payload) is not dict or type(raw.get("timestamp")) is not str:
        raise Malformed("it lacks a payload or a timestamp")
    if kind == "event_msg":
        kind, shapes = payload.get("type"), EVENTS
    if type(kind) is not str:
        raise Malformed("it lacks a type")
    kind = SPELLINGS.get(kind, kind)
    fields = shapes.get(kind)
    if fields is None:
        raise Malformed("its type is unknown")
    require(payload, fields)
    if kind == "compacted":
        check_checkpoint(payload)
    elif kind == "world_state" and "state" not in payload:
        raise Malformed("it lacks a state")
    return kind, payload


def require(fields: Json, expected: Shape) -> None:
    for name, optional, kind in expected:
        value = fields.get(name)
        if type(value) is kind or (value is None and optional):
            continue
        if type(value) is dict and type(kind) is tuple:
            require(value, kind)
        elif not (type(value) is int and type(kind) is range and kind.start <= value < kind.stop):
            raise Malformed(f"its field {name} is missing or invalid")


def check_checkpoint(payload: Json) -> None:
    items = payload.get("replacement_history") or []
    for item in items:
        if type(item) is not dict or type(item.get("type")) is not str:
            raise Malformed("its history holds something that is no item")
    metadata = payload.get("replacement_history_metadata")
    if metadata is not None and len(metadata) != len(items):
        raise Malformed("its history and the metadata differ in length")
    if type(payload.get("window_id")) is int:  # The old spelling of the number.
        number = payload.pop("window_id")
        if payload.get("window_number") is None:
            payload["window_number"] = number


def is_boundary(item: Json) -> bool:
    """Whether a model item starts a user turn, for rollback to count."""
    role = item.get("role")
    if role == "user":
        return not is_contextual(item)
    if role != "assistant":
        return bool(item["type"] == "agent_message")
    parts = texts(item)
    if len(parts) != 1 or not parts[0].startswith("{"):
        return False
    try:
        return set(orjson.loads(parts[0])) >= {"author", "recipient", "content", "trigger_turn"}
    except orjson.JSONDecodeError:
        return False
