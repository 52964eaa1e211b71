"""Lines and headers at the edge of the wire format, each with what a reader must make of it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import orjson

from rollcheck.faults.foreign import LETTER, SUMMARY
from rollcheck.model.codex.records import BAD, BLANK, message
from rollcheck.model.records import Json

TIME = "2027-01-15T08:00:00.000Z"


class Odd(NamedTuple):
    line: Json | None  # None is a blank line.
    kind: str = BAD
    boundary: bool = False
    window_number: int | None = None
    dated: bool = True

    @property
    def expected(self) -> tuple[str, bool, int | None, bool]:
        return *self[1:4], self.dated and self.kind not in (BAD, BLANK)

    def encoded(self, ordinal: int | None) -> bytes:
        numbered = {} if ordinal is None else {"ordinal": ordinal}
        return orjson.dumps({"timestamp": TIME} | numbered | self.line) if self.line else b" "


def _record(kind: str, **payload: Any) -> Json:
    return {"type": kind, "payload": payload}


def _event(kind: str, **payload: Any) -> Json:
    return _record("event_msg", type=kind, **payload)


def _item(item: Json, boundary: bool) -> Odd:
    return Odd(_record("response_item", **item), "response_item", boundary)


def _checkpoint(**payload: Any) -> Json:
    return _record("compacted", **{"message": "", "replacement_history": [SUMMARY]} | payload)


def _envelope(fields: Json, parts: int = 1) -> Json:
    said = message("assistant", orjson.dumps(fields).decode())
    return said | {"content": said["content"] * parts}


_ITEM = {"turn_id": "t", "item": {"type": "Plan", "id": "p"}}
_MINIMAL = {name: LETTER[name] for name in ("author", "recipient", "content", "trigger_turn")}
LINES: dict[str, Odd] = {
    "blank": Odd(None, BLANK),
    "no-payload": Odd({"type": "compacted", "payload": 1}),
    "no-timestamp": Odd(_event("token_count") | {"timestamp": None}),
    "no-type": Odd(_record("event_msg")),
    "no-turn-id": Odd(_event("task_started")),
    "no-error-message": Odd(_event("task_complete", turn_id="t", error={})),
    "no-state": Odd(_record("world_state", full=True)),
    "wrong-type": Odd(_event("task_complete", turn_id="t", duration_ms="1")),
    "object-for-text": Odd(_event("task_started", turn_id={})),
    "negative-count": Odd(_event("thread_rolled_back", num_turns=-1)),
    "no-item-in-history": Odd(_checkpoint(replacement_history=[{}])),
    "short-metadata": Odd(_checkpoint(replacement_history_metadata=[])),
    "metadata": Odd(_checkpoint(replacement_history_metadata=[{}]), "compacted"),
    "old-window-number": Odd(_checkpoint(window_id=4), "compacted", window_number=4),
    "two-window-numbers": Odd(_checkpoint(window_id=4, window_number=2), "compacted", False, 2),
    "dated-item": Odd(_event("item_completed", **_ITEM, started_at_ms=5), "item_completed"),
    "old-event-name": Odd(_event("turn_started", turn_id="t"), "task_started"),
    "rollback-of-nothing": Odd(_event("thread_rolled_back", num_turns=0), "thread_rolled_back"),
    "no-time-zone": Odd(
        _event("token_count") | {"timestamp": TIME[:-1]}, "token_count", dated=False
    ),
    "undated-item": Odd(
        _event("item_completed", **_ITEM) | {"timestamp": ""}, "item_completed", dated=False
    ),
    "self-dated-item": Odd(
        _event("item_completed", **_ITEM, started_at_ms=5) | {"timestamp": ""},
        "item_completed",
        dated=False,
    ),
    "letter": Odd(
        _record("inter_agent_communication", **LETTER), "inter_agent_communication", True
    ),
    "agent-item": _item({"type": "agent_message"}, True),
    "envelope": _item(_envelope(_MINIMAL), True),
    "two-envelopes": _item(_envelope(_MINIMAL, parts=2), False),
    "no-envelope": _item(message("assistant", "{"), False),
}


def _header(change: Callable[[Json], object]) -> Callable[[bytes], bytes]:
    def edit(data: bytes) -> bytes:
        first, _, rest = data.partition(b"\n")
        line = orjson.loads(first)
        change(line["payload"])
        return b"\n".join([orjson.dumps(line), rest])

    return edit


def _base(**fields: Any) -> Callable[[bytes], bytes]:
    return _header(lambda header: header["history_base"].update(fields))


# Edits to the log of a fork, after which it cannot be resumed, and what the error must mention.
BREAKS: dict[str, tuple[Callable[[bytes], bytes], str]] = {
    "torn-header": (lambda data: data[:20], "no whole line"),
    "no-header": (lambda data: b"\n{}\n" + data, "session_meta"),
    "unknown-mode": (_header(lambda header: header.update(history_mode="scroll")), "scroll"),
    "missing-parent": (_base(thread_id="absent"), "absent"),
    "own-parent": (_header(lambda h: h["history_base"].update(thread_id=h["id"])), "own ancestor"),
    "cut-at-zero": (_base(end_ordinal_exclusive=0), "no paginated record"),
    "cut-past-end": (_base(end_byte_offset=10**9), "past its end"),
}
