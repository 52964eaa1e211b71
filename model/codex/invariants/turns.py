"""What an undisturbed turn records and leaves in the session, for a target that shows it."""

from typing import Any

from rollcheck.model.codex.observations import Inner, LogGrew, TurnSeen
from rollcheck.model.codex.records import is_contextual, texts
from rollcheck.model.invariants.registry import Compare, differing, invariant
from rollcheck.model.observations import ResumeSeen
from rollcheck.model.records import Json
from rollcheck.model.script import TOKENS_HIGH

NEEDS = "session-state rollout"
FLAGS = ("compaction_due", "reminded")  # What the first of a session's flags mean.
USAGE = dict.fromkeys(("input_tokens", "cached_input_tokens", "output_tokens"), int)
USAGE |= {"reasoning_output_tokens": int, "total_tokens": int}
TIMES = {"turn_id": str, "started_at": int, "completed_at": int, "duration_ms": int}
# What Codex requires of each record: a type, a set of values, or more fields.
REQUIRED: dict[str, Json] = {
    "session_meta": dict.fromkeys(("id", "timestamp", "cwd", "originator", "cli_version"), str),
    "task_started": {"turn_id": str, "started_at": int, "model_context_window": int},
    "task_complete": TIMES,
    "turn_aborted": TIMES | {"reason": {"interrupted", "replaced"}},
    "item_completed": {"thread_id": str, "turn_id": str},
    "token_count": {
        "info": {"total_token_usage": USAGE, "last_token_usage": USAGE, "model_context_window": int}
    },
    "turn_context": {
        "turn_id": str,
        "approval_policy": {"never", "on-request", "untrusted"},
        "sandbox_policy": {"type": {"read-only", "workspace-write", "danger-full-access"}},
        "summary": {"none", "auto", "concise", "detailed"},
    },
}
LOCAL = {"cwd": str, "status": {"available"}, "shell": str}
WORLD = {"environments": {"environments": {"local": LOCAL}}}


def _lacking(value: Any, required: Any, path: str) -> list[str]:
    if isinstance(required, dict):
        fields = value if isinstance(value, dict) else {}
        return [p for k, r in required.items() for p in _lacking(fields.get(k), r, f"{path}.{k}")]
    fits = value in required if isinstance(required, set) else isinstance(value, required)
    return [] if fits else [path]


@invariant("records-well-formed", on=TurnSeen, needs=NEEDS)
def records_well_formed(seen: TurnSeen) -> Compare:
    """Each record of a turn has the fields that Codex requires, and its times add up."""
    flaws = _lacking(seen.after.state.world, WORLD, "world") if seen.after.state.world else []
    for record in seen.records:
        if not record.payload:
            flaws.append("a line that cannot be read")
        elif record.kind in REQUIRED:
            flaws += _lacking(record.payload, REQUIRED[record.kind], record.kind)
    end = seen.records[-1].payload if seen.records else {}
    if end and not flaws:
        seconds = end["completed_at"] - end["started_at"]
        flaws = [] if end.get("duration_ms") == 1000 * seconds else ["duration_ms"]
    return [], flaws


@invariant("header-well-formed", on=LogGrew, needs=NEEDS)
def header_well_formed(seen: LogGrew) -> Compare:
    """A new log starts with a header that has the fields that Codex requires."""
    if seen.before or not seen.lines:
        return None
    _, header = seen.lines[0]
    return [], _lacking(header.payload, REQUIRED["session_meta"], "session_meta")


@invariant("turn-is-recorded", on=TurnSeen, needs=NEEDS)
def turn_is_recorded(seen: TurnSeen) -> Compare:
    """A turn's setting, messages, tool calls and compactions are each logged for clients."""
    script, legacy = seen.script, seen.thread.legacy
    expected: list[tuple[Any, ...]] = [("setting", script.cwd)] if script.cwd else []
    moves = iter(script.moves)
    prompt = [("UserMessage", "text", script.user_text)]
    for request in seen.outcome.requests:
        if request.kind == "summary":
            expected.append(("ContextCompaction",))
            continue
        move, expected, prompt = next(moves), expected + prompt, []
        if move.kind == "answer":
            expected.append(("AgentMessage", "Text", move.text, None if legacy else script.phase))
        elif move.kind == "call" and not legacy:
            expected.append(("DynamicToolCall", move.call_id, "ping", {}, "completed"))
    shown = (_shown(record.kind, record.payload) for record in seen.records)
    return expected, [each for each in shown if each]


def _shown(kind: str, event: Json) -> tuple[Any, ...] | None:
    if kind == "item_completed":
        item = event["item"]
        if item["type"] == "DynamicToolCall":
            return item["type"], *map(item.get, ("id", "tool", "arguments", "status"))
        parts = [(part.get("type"), part.get("text")) for part in item.get("content", ())]
        phase = (item.get("phase"),) if item["type"] == "AgentMessage" else ()
        return item["type"], *(parts[0] if parts else ()), *phase
    if kind == "thread_settings_applied":
        return "setting", event["thread_settings"]["cwd"]
    if kind == "user_message":
        return "UserMessage", "text", event["message"]
    if kind == "agent_message":
        return "AgentMessage", "Text", event.get("message"), None
    return ("ContextCompaction",) if kind == "context_compacted" else None


@invariant("usage-adds-up", on=TurnSeen, needs=NEEDS)
def usage_adds_up(seen: TurnSeen) -> Compare:
    """Reported usage is recorded and summed, replaces the prefill, and decides when to compact."""
    script, before, after = seen.script, seen.before, seen.after
    spent = [move.tokens for move in script.moves if move.kind in ("call", "answer")]
    kinds = [request.kind for request in seen.outcome.requests]
    counts = [record.payload for record in seen.records if record.kind == "token_count"]
    _, earlier = _usage(before, "total")
    total = earlier + sum(spent)
    expected: Json = {"total": (total, total), "rate limits": len(spent) * script.floats}
    observed: Json = {
        "total": _usage(after, "total"),
        "rate limits": sum(bool(count.get("rate_limits")) for count in counts),
    }
    if script.prompt is not None:
        expected["compacts first"] = _flag(before, "compaction_due")
        observed["compacts first"] = kinds[0] == "summary"
    if script.prompt is not None and script.ending == "completed":
        prefilled = before.prefill is not None or "summary" in kinds
        last, over = spent[-1], spent[-1] == TOKENS_HIGH
        due, reminded = _flag(after, "compaction_due"), _flag(after, "reminded")
        expected["last"] = (last, last), last if prefilled else None, over, over
        observed["last"] = _usage(after, "last"), after.prefill, due, reminded
    expected["reminders"] = spent.count(TOKENS_HIGH)
    observed["reminders"] = sum(e.name == "token_budget_reminder" for e in seen.outcome.events)
    return differing(expected, observed)


def _flag(inner: Inner, name: str) -> bool | None:
    return dict(zip(FLAGS, inner.flags, strict=False)).get(name)


def _usage(inner: Inner, which: str) -> tuple[int, int]:
    usage = (inner.state.tokens or {}).get(f"{which}_token_usage", {})
    return usage.get("input_tokens", 0), usage.get("total_tokens", 0)


@invariant("compaction-due-after-resume", on=ResumeSeen, needs=NEEDS)
def compaction_due_after_resume(seen: ResumeSeen) -> Compare:
    """A resumed session has no prefill, and is due to compact just if its last usage says so."""
    inner = seen.resumed.inner
    if inner is None or inner.history_version:  # It never left memory.
        return None
    _, used = _usage(inner, "last")
    return (None, used >= TOKENS_HIGH), (inner.prefill, _flag(inner, "compaction_due"))


@invariant("context-sent-once", on=TurnSeen, needs=NEEDS)
def context_sent_once(seen: TurnSeen) -> Compare:
    """A model that knows its environment is told only of a change, which is logged as a patch."""
    before, after = seen.before.state, seen.after.state
    if before.reference is None or before.world is None or seen.thread.untold:
        return None
    told = ["".join(texts(item)) for item in before.history if is_contextual(item)]
    known = told and any(f"<cwd>{cwd}<" in told[-1] for cwd in before.world.get("roots", ()))
    if not known or any(request.kind == "summary" for request in seen.outcome.requests):
        return None
    written = [
        "context" if record.kind == "response_item" else record.payload["full"]
        for record in seen.records
        if record.kind == "world_state" or is_contextual(record.payload)
    ]
    return ["context", False] if before.world != after.world else [], written


@invariant("resume-restores-session", on=ResumeSeen, needs="session-state")
def resume_restores_session(seen: ResumeSeen) -> Compare:
    """A resume restores item ids, the window chain, both baselines and token usage."""
    live, resumed = seen.live.inner, seen.resumed.inner
    if live is None or resumed is None or seen.thread.untold:
        return None
    return differing(live.state._asdict(), resumed.state._asdict())
