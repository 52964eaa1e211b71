"""The vocabulary of a rollout, the append-only log of one thread.

These types and facts are all that the model and the reference share.
"""

import re
from datetime import datetime
from typing import NamedTuple

from rollcheck.model.records import Json

BLANK = "blank"
BAD = "bad"  # Not JSON, of an unknown type, or without a required field.
TERMINALS = ("task_complete", "turn_aborted")
IN_PROGRESS = "inProgress"

SUMMARY_OPENING = "Another language model started"
NO_SUMMARY = "(no summary available)"
WINDOW_NUMBER_MAX = 2**64 - 1
NUMBER, COUNT = range(-(2**63), 2**63), range(2**63 - 1)  # What SQLite can hold, and count past.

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
    "additional_tools",
}
# The other types that Codex 0.177.4 accepts. They take an ordinal, and change no history or row.
INERT_RECORDS = """
    dynamic_tools_updated inter_agent_communication_metadata realtime_item retained_context
    security_risk_score token_usage_record
"""
INERT_EVENTS = """
    agent_message agent_message_content_delta agent_reasoning agent_reasoning_raw_content
    agent_reasoning_section_break apply_patch_approval_request auth_recovery_completed
    auth_recovery_started collab_agent_interaction_begin collab_agent_interaction_end
    collab_agent_spawn_begin collab_agent_spawn_end collab_close_begin collab_close_end
    collab_resume_begin collab_resume_end collab_waiting_begin collab_waiting_end context_compacted
    deprecation_notice dynamic_tool_call_request dynamic_tool_call_response elicitation_abandoned
    elicitation_request entered_review_mode environment_connected environment_disconnected error
    exec_approval_request exec_command_begin exec_command_end exec_command_output_delta
    exited_review_mode guardian_assessment guardian_warning hook_completed hook_started
    image_generation_begin image_generation_end item_started mcp_startup_complete mcp_startup_update
    mcp_tool_call_begin mcp_tool_call_end model_reroute model_verification patch_apply_begin
    patch_apply_end patch_apply_updated plan_delta plan_update raw_response_completed
    raw_response_item realtime_conversation_closed realtime_conversation_list_voices_response
    realtime_conversation_realtime realtime_conversation_sdp realtime_conversation_started
    reasoning_content_delta reasoning_raw_content_delta request_permissions request_user_input
    safety_buffering session_configured shutdown_complete stream_error sub_agent_activity
    terminal_interaction thread_goal_updated thread_queue_changed thread_settings_applied turn_diff
    turn_moderation_metadata view_image_tool_call warning web_search_begin web_search_end
"""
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
    end_ordinal: int | None = None
    end_offset: int | None = None
    status: str = IN_PROGRESS
    error: str | None = None
    started_at: int | None = None
    completed_at: int | None = None
    duration_ms: int | None = None
    first_user_item_id: str | None = None
    final_agent_item_id: str | None = None


class ItemRow(NamedTuple):
    turn_id: str
    item_id: str
    ordinal: int
    updated_at_ordinal: int
    created_at_ms: int
    item_type: str
    phase: str | None
    text: str  # What the item's snapshot shows, or a digest of it.


class Rows(NamedTuple):
    """The stored projection of one rollout file."""

    position: Position | None
    turns: dict[str, TurnRow]
    items: dict[str, dict[str, ItemRow]]


class LogFile(NamedTuple):
    name: str
    data: bytes
    end: int | None = None  # Where an ancestor's share of the thread ends.


def texts(item: Json) -> list[str]:
    """The text parts of a message."""
    content = item.get("content")
    found = []
    for part in content if type(content) is list else ():
        if type(part) is dict and type(text := part.get("text")) is str:
            found.append(text)
    return found


def message(role: str, text: str) -> Json:
    kind = "output_text" if role == "assistant" else "input_text"
    return {"type": "message", "role": role, "content": [{"type": kind, "text": text}]}


def is_contextual(item: Json) -> bool:
    """Whether the store injected this message to describe the environment."""
    role = item.get("role")
    if role not in ("user", "developer"):
        return False
    parts = [text.lower() for text in map(str.strip, texts(item)) if text.startswith(("<", "# "))]
    if not parts:
        return False
    if role == "developer":
        return any(text.startswith(start) for text in parts for start in DEVELOPER_MARKERS)
    return any(
        text.startswith(start) and text.endswith(end)
        for text in parts
        for start, end in USER_MARKERS
    )


def is_summary(item: Json) -> bool:
    return item.get("role") == "user" and reads_as_summary("".join(texts(item)))


def reads_as_summary(text: str) -> bool:
    """Its notes start on a new line, so one line that merely opens alike is the user's."""
    return text.startswith(SUMMARY_OPENING) and "\n" in text


def is_prompt(item: Json) -> bool:
    """Whether the user really wrote this message."""
    return item.get("role") == "user" and not is_contextual(item) and not is_summary(item)
