"""The vocabulary of a rollout, the append-only log of one thread.

These types and facts are all that the model and the reference share.
"""

import re
from datetime import datetime
from typing import Any, Literal, NamedTuple

Json = dict[str, Any]
Policy = Literal["strict", "deferred", "tolerant"]

BLANK = "blank"
BAD = "bad"  # Not JSON, of an unknown type, or without a required field.
TERMINALS = ("task_complete", "turn_aborted")
IN_PROGRESS = "inProgress"

USER_BUDGET = 20_000  # Tokens of user messages that a compaction keeps.
SUMMARY_OPENING = "Another language model started"
NO_SUMMARY = "(no summary available)"
WINDOW_NUMBER_MAX = 2**64 - 1

# Both lists grow by Codex release. Append to them to read a log with other markers.
USER_MARKERS = [
    ("<environment_context>", "</environment_context>"),
    ("<skill>", "</skill>"),
    ("<user_shell_command>", "</user_shell_command>"),
    ("<turn_aborted>", "</turn_aborted>"),
    ("<subagent_notification>", "</subagent_notification>"),
    ("# agents.md instructions", "</instructions>"),
]
DEVELOPER_MARKERS = ["<permissions instructions>", "<model_switch>", "<collaboration_mode>"]

ITEM_KINDS = {
    *("message", "agent_message", "reasoning", "web_search_call", "image_generation_call"),
    *("function_call", "function_call_output", "custom_tool_call", "custom_tool_call_output"),
    *("local_shell_call", "tool_search_call", "tool_search_output"),
    *("compaction", "compaction_summary", "context_compaction"),
}
UUID_V7 = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}", re.I)


class Record(NamedTuple):
    """One decoded line. Readers never change a payload."""

    kind: str  # The record type, the event type of an `event_msg`, BLANK or BAD.
    ordinal: int | None  # A BAD line has one too if it is a JSON object that shows one.
    payload: Json
    time: datetime | None = None  # None if the timestamp is invalid.
    boundary: bool = False  # A model item that starts a user turn.


class Window(NamedTuple):
    number: int = 0
    first: str | None = None
    previous: str | None = None
    current: str | None = None


class Restored(NamedTuple):
    """What a resume recovers from a rollout and its ancestors."""

    history: list[Json]
    window: Window
    reference: Json | None  # The `turn_context` that the next turn is compared with.
    world: Json | None
    tokens: Json | None


class Position(NamedTuple):
    """Where a projection reads next."""

    offset: int
    ordinal: int


class TurnRow(NamedTuple):
    turn_id: str
    ordinal: int
    offset: int
    end_ordinal: int | None
    end_offset: int | None
    status: str
    error: str | None
    started_at: int | None
    completed_at: int | None
    duration_ms: int | None
    first_user_item_id: str | None
    final_agent_item_id: str | None


class ItemRow(NamedTuple):
    turn_id: str
    item_id: str
    ordinal: int
    updated_at_ordinal: int
    created_at_ms: int
    item_type: str
    phase: str | None
    text: str  # What the item's snapshot shows, or a digest of it.


def texts(item: Json) -> list[str]:
    """The text parts of a message."""
    content = item.get("content")
    if not isinstance(content, list):
        return []
    return [p["text"] for p in content if isinstance(p, dict) and isinstance(p.get("text"), str)]


def message(role: str, text: str) -> Json:
    kind = "output_text" if role == "assistant" else "input_text"
    return {"type": "message", "role": role, "content": [{"type": kind, "text": text}]}


def is_contextual(item: Json) -> bool:
    """Whether the store injected this message to describe the environment."""
    role = item.get("role")
    if role not in ("user", "developer"):
        return False
    for part in texts(item):
        text = part.strip()
        if not text.startswith(("<", "#")):
            continue
        head, tail = text[:80].lower(), text[-80:].lower()
        if role == "developer":
            if head.startswith(tuple(DEVELOPER_MARKERS)):
                return True
        elif any(head.startswith(start) and tail.endswith(end) for start, end in USER_MARKERS):
            return True
    return False


def is_summary(item: Json) -> bool:
    return item.get("role") == "user" and "".join(texts(item)).startswith(SUMMARY_OPENING)


def is_prompt(item: Json) -> bool:
    """Whether the user really wrote this message."""
    return item.get("role") == "user" and not is_contextual(item) and not is_summary(item)
