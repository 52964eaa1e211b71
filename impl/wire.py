"""Codex's wire format: one compact JSON object per line, split on the byte 0x0A alone."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import orjson

from rollcheck.model.records import BAD, BLANK, Json, Record, is_contextual, texts

Fields = dict[str, type]

# The fields that a payload must have. A type that is not named here makes a bad line.
RECORDS: dict[str, Fields] = {
    "session_meta": {"id": str},
    "response_item": {"type": str},
    "compacted": {"message": str},
    "world_state": {"full": bool, "state": object},
    "turn_context": {"cwd": str, "model": str},
    "inter_agent_communication": {"author": str, "recipient": str, "content": str},
    "inter_agent_communication_metadata": {},
    "token_usage_record": {},
}
EVENTS: dict[str, Fields] = {
    "task_started": {"turn_id": str},
    "task_complete": {"turn_id": str},
    "turn_aborted": {},
    "item_completed": {"turn_id": str, "item": dict},
    "user_message": {"message": str},
    "thread_rolled_back": {"num_turns": int},
    **{
        name: {}
        for name in (
            *("token_count", "thread_settings_applied", "agent_message", "context_compacted"),
            *("agent_reasoning", "agent_reasoning_raw_content", "thread_goal_updated"),
            *("entered_review_mode", "exited_review_mode", "patch_apply_end", "web_search_end"),
            *("mcp_tool_call_end", "image_generation_end", "sub_agent_activity"),
        )
    },
}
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
    if type(ordinal) is not int:
        ordinal = None
    try:
        kind, payload = _checked(raw["type"], raw["payload"])
    except (KeyError, TypeError, AttributeError):
        return Record(BAD, ordinal, {})
    try:
        time = datetime.fromisoformat(raw.get("timestamp", ""))
    except (ValueError, TypeError):
        time = None
    if kind == "response_item":
        return Record(kind, ordinal, payload, time, is_boundary(payload))
    return Record(kind, ordinal, payload, time, kind == "inter_agent_communication")


def _checked(kind: str, payload: Json) -> tuple[str, Json]:
    if kind == "event_msg":
        kind = SPELLINGS.get(payload["type"]) or payload["type"]
        fields = EVENTS[kind]
    else:
        fields = RECORDS[kind]
    for name, expected in fields.items():
        _require(payload[name], expected)
    if kind == "item_completed":
        _require(payload["item"]["id"], str)
        _require(payload["item"]["type"], str)
    elif kind == "task_complete" and payload.get("error") is not None:
        _require(payload["error"]["message"], str)
    elif kind == "compacted":
        _check_checkpoint(payload)
    return kind, payload


def _check_checkpoint(payload: Json) -> None:
    items = payload.get("replacement_history") or []
    for item in items:
        _require(item["type"], str)
    metadata = payload.get("replacement_history_metadata")
    if metadata is not None and len(metadata) != len(items):
        raise TypeError
    if type(payload.get("window_id")) is int:  # The old spelling of the number.
        number = payload.pop("window_id")
        if payload.get("window_number") is None:
            payload["window_number"] = number


def _require(value: Any, expected: type) -> None:
    if not isinstance(value, expected):
        raise TypeError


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
