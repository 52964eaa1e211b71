"""The lines of a case that `audit --case` cuts from a real log: a kind, an ordinal and a flaw.

A sketch is relative to the log that it is appended to, so any of a series can be dropped. Its
ids and tokens come from counting the earlier sketches of its kind.
"""

from functools import partial

from rollcheck.faults.damage import NOW, records_of, terminated
from rollcheck.faults.edits import edit_log
from rollcheck.impl import wire
from rollcheck.model.codex.records import BAD, SUMMARY_OPENING, message
from rollcheck.model.records import Json
from rollcheck.model.runner import Runner
from rollcheck.model.step import Step, choice, step

KINDS = (
    *("other", "start", "end", "abort", "prompt", "prompt-shown", "answer", "answer-shown"),
    *("call", "output", "checkpoint", "checkpoint-shown", "rollback", "rate-limits", "unknown"),
)
FLAWS = ("torn", "not-utf8", "lone-surrogate")
FIRST_TOKEN = 9000  # Above those of a scenario's own turns.
TURN = "sketch-turn-"
SURROGATE = rb"\ud83d"
LIMITS = {"primary": {"used_percent": 12.5, "window_minutes": 300, "resets_at": NOW}}


@step(
    "log-line", needs="rollout", weight=0, strikable=False, words="append a line to the closed log"
)
class Sketch(Step):
    """Append a line with no content to the newest thread's closed log."""

    kind: str = choice("other", rare=KINDS[1:])
    skip: int = choice(0, incidental=False)  # Ordinals left out before it.
    back: int = choice(0)  # How far its ordinal is below the one that is due.
    unnumbered: bool = choice(False, True)
    again: bool = choice(False, True)  # It repeats the last sketch of its kind.
    flaw: str | None = choice(None, rare=FLAWS)

    def run(self, runner: Runner) -> bool:
        return edit_log(runner, 0, partial(with_sketch, sketch=self), damaging=True, untold=True)


def with_sketch(data: bytes, sketch: Sketch) -> bytes:
    header, *records = records_of(data)
    ordinal = None
    if header.ordinal is not None and not sketch.unnumbered:
        highest = max(record.ordinal or 0 for record in (header, *records) if record.kind != BAD)
        ordinal = max(highest + 1 + sketch.skip - sketch.back, 0)
    number = data.count(b'"sketch":"%s"' % sketch.kind.encode()) + (not sketch.again)
    turn = data.count(b'"sketch":"start"') + (sketch.kind == "start" and not sketch.again)
    kind, payload = _record(sketch.kind, number, f"{TURN}{turn}", header.payload)
    line = wire.encode(kind, payload, ordinal, NOW)
    if not sketch.again:
        line = b'%s,"sketch":"%s"}\n' % (line[:-2], sketch.kind.encode())
    if sketch.flaw == "lone-surrogate":
        line = line.replace(b"# text", b"# " + SURROGATE)
    elif sketch.flaw:
        line = line[:-2] + (b"\xe5\x8e\n" if sketch.flaw == "not-utf8" else b"\n")
    return terminated(data) + line


def _record(kind: str, number: int, turn: str, header: Json) -> tuple[str, Json]:
    name = f"sketch_{kind.replace('-', '_')}_{number}"
    text = f"#{'u' if kind.startswith('prompt') else 'a'}{FIRST_TOKEN + number}# text"
    call = {"call_id": f"sketch_{number}"}

    def shown(event: str, item: str, part: str | None) -> tuple[str, Json]:
        if header.get("history_mode") != "paginated":
            return event, {"message": text}
        content = {"content": [{"type": part, "text": text}]} if part else {}
        place = {"thread_id": header["id"], "turn_id": turn}
        return "item_completed", place | {"item": {"type": item, "id": name, **content}}

    summary = [message("user", f"{SUMMARY_OPENING}\ntext")]
    table: dict[str, tuple[str, Json]] = {
        "other": ("token_count", {"info": None, "rate_limits": None}),
        "start": ("task_started", {"turn_id": turn}),
        "end": ("task_complete", {"turn_id": turn}),
        "abort": ("turn_aborted", {"turn_id": turn, "reason": "interrupted"}),
        "prompt": ("response_item", message("user", text) | {"id": f"msg_{name}"}),
        "answer": ("response_item", message("assistant", text) | {"id": f"msg_{name}"}),
        "prompt-shown": shown("user_message", "UserMessage", "text"),
        "answer-shown": shown("agent_message", "AgentMessage", "Text"),
        "checkpoint-shown": shown("context_compacted", "ContextCompaction", None),
        "call": (
            "response_item",
            {"type": "function_call", "name": "ping", "arguments": "{}", **call},
        ),
        "output": ("response_item", {"type": "function_call_output", "output": "text", **call}),
        "checkpoint": (
            "compacted",
            {"message": "text", "replacement_history": summary, "window_number": number},
        ),
        "rollback": ("thread_rolled_back", {"num_turns": 1}),
        "rate-limits": ("token_count", {"info": None, "rate_limits": LIMITS}),
        "unknown": ("from_the_future", {}),
    }
    return table[kind]
