"""Records that the reference reads but never writes: older releases', other agents', odd ones."""

from collections.abc import Callable, Sequence

import orjson

from rollcheck.faults import damage
from rollcheck.model.codex.records import SUMMARY_OPENING, message
from rollcheck.model.records import Json

Piece = Callable[[str], list[tuple[str, Json]]]  # From a turn id to records.
WINDOW_ID = "00000000-0000-7000-9000-000000000001"
ADDRESSES = {"author": "/root/a", "recipient": "/root", "other_recipients": []}
LETTER = {**ADDRESSES, "content": "report", "trigger_turn": True}
SUMMARY = message("user", f"{SUMMARY_OPENING}\nnotes")
FALSY = {"x": {}, "zero": 0, "no": False, "list": [], "text": "", "new": {"gone": None}}
ENCRYPTED = {"type": "compaction", "encrypted_content": "b3BhcXVl"}


def _items(*items: Json) -> Piece:
    return lambda turn: [("response_item", item) for item in items]


def _one(kind: str, payload: Json) -> Piece:
    return lambda turn: [(kind, payload)]


def _context(turn_id: str | None) -> tuple[str, Json]:
    return "turn_context", {"turn_id": turn_id, "cwd": "/work/a", "model": turn_id or "m"}


def _completed(*items: tuple[str, str, str | None]) -> Piece:
    def piece(turn: str) -> list[tuple[str, Json]]:
        content = [{"type": "Text", "text": "x"}]
        shown = ({"type": k, "id": id, "phase": p, "content": content} for k, id, p in items)
        ids = {"thread_id": WINDOW_ID, "turn_id": turn}
        return [("item_completed", {**ids, "item": item}) for item in shown]

    return piece


PIECES: dict[str, Piece] = {
    "nothing": lambda turn: [],
    "prompt": _items(message("user", "again"), message("assistant", "{sure")),
    "prompt-event": _one("user_message", {"message": "again"}),
    "parts": _items({**message("user", ""), "content": [{"text": t} for t in ("a", "", "b")]}),
    "notices": _items(
        message("developer", "<model_switch>m"), message("user", " <SKILL>s</skill>\n")
    ),
    "ignored-items": _items(
        message("system", "s"), {"type": "ghost"}, {"type": "reasoning", "summary": []}
    ),
    "agent-letter": _one("inter_agent_communication", LETTER),
    "agent-item": _items({"type": "agent_message", "content": []}),
    "agent-envelope": _items(message("assistant", orjson.dumps(LETTER).decode())),
    "legacy-checkpoint": _one("compacted", {"message": "notes"}),
    "empty-checkpoint": _one("compacted", {"message": ""}),
    "unnumbered-checkpoint": _one("compacted", {"message": "", "replacement_history": [SUMMARY]}),
    "numbered-checkpoint": _one(
        "compacted", {"message": "", "replacement_history": [], "window_id": 7}
    ),
    "encrypted-checkpoint": _one(
        "compacted", {"message": "", "replacement_history": [ENCRYPTED], "window_number": 1}
    ),
    "odd-window-ids": _one(
        "compacted",
        {"message": "n", "window_number": 3, "window_id": WINDOW_ID, "first_window_id": "v4"},
    ),
    "context": lambda turn: [_context(turn)],
    "nameless-context": lambda turn: [_context(None)],
    "other-context": lambda turn: [_context("other")],
    "full-world": _one("world_state", {"full": True, "state": {"roots": 1, "x": {"y": 2}}}),
    "world-patch": _one("world_state", {"full": False, "state": {"roots": {"a": None, "b": 1}}}),
    "no-world": _one("world_state", {"full": True, "state": []}),
    "users": _completed(("UserMessage", "u", None), ("UserMessage", "v", None)),
    "finals": _completed(
        ("AgentMessage", "f", "final_answer"), ("AgentMessage", "g", "final_answer")
    ),
    "answers": _completed(("AgentMessage", "a", None), ("AgentMessage", "b", None)),
    "commentary": _completed(("AgentMessage", "c", "commentary"), ("Plan", "p", "final_answer")),
    "own-then-other-context": lambda turn: [_context(turn), _context("other")],
    "event-then-context": lambda turn: [("user_message", {"message": "again"}), _context(turn)],
    "start": lambda turn: [("task_started", {"turn_id": turn, "started_at": 5})],
    "end": lambda turn: [("task_complete", {"turn_id": turn, "error": {"message": "e"}})],
    "respelled": lambda turn: [
        ("event_msg", {"type": name, "turn_id": f"{turn}b"})
        for name in ("turn_started", "turn_complete")
    ],
    "unfinished": lambda turn: [("task_started", {"turn_id": f"{turn}c"})],
    "stray-end": _one("task_complete", {"turn_id": "other", "duration_ms": 0, "completed_at": 0}),
    "abort": lambda turn: [("turn_aborted", {"turn_id": turn, "reason": "replaced"})],
    "rewritten-item": _completed(("AgentMessage", "f", None), ("UserMessage", "f", None)),
    "dated-items": lambda turn: [
        (kind, payload | {"started_at_ms": at})
        for at, name in ((0, "d"), (7, "e"))
        for kind, payload in _completed(("Plan", name, None))(turn)
    ],
    "no-usage": _one("token_count", {"info": None}),
    "empty-patches": _one("world_state", {"full": False, "state": FALSY}),
    "annotated-checkpoint": _one(
        "compacted",
        {"message": "", "replacement_history": [SUMMARY], "replacement_history_metadata": [{}]},
    ),
    "nameless-abort": _one("turn_aborted", {"reason": "replaced"}),
}


def with_turn(data: bytes, pieces: Sequence[str]) -> bytes:
    """Append a turn made of pieces. One that has a `start` or `end` piece gets no other."""
    turn = f"foreign-{len(data)}"
    records = [record for piece in pieces for record in PIECES[piece](turn)]
    if "start" not in pieces:
        records.insert(0, ("task_started", {"turn_id": turn}))
    if "end" not in pieces and pieces[-1] != "nothing":
        records.append(("task_complete", {"turn_id": turn}))
    for kind, payload in records:
        data = damage.appended(data, kind, payload)
    return data
