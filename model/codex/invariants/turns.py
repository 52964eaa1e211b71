"""What an undisturbed turn records, and what it leaves in a session that the store shows."""

from typing import Any

from rollcheck.model.codex.observations import Inner, LogGrew, TurnSeen
from rollcheck.model.codex.records import Restored, is_contextual, texts
from rollcheck.model.invariants.registry import Compare, differing, invariant
from rollcheck.model.observations import ResumeSeen
from rollcheck.model.records import Json
from rollcheck.model.script import TOKENS_HIGH, TOKENS_LOW

NEEDS = "rollout events"
CLOCK_SLACK_MS = 2000  # Codex reads two clocks, and one of them in whole seconds.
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


@invariant(
    "records-well-formed",
    on=TurnSeen,
    needs=NEEDS,
    says="records of {log} lack what Codex requires: {observed}",
)
def records_well_formed(seen: TurnSeen) -> Compare:
    """Each record of a turn has the fields that Codex requires, and its times add up."""
    world = seen.states[1].world
    flaws = _lacking(world, WORLD, "world") if world else []
    for record in seen.records:
        if not record.payload:
            flaws.append("a line that cannot be read")
        elif record.kind in REQUIRED:
            flaws += _lacking(record.payload, REQUIRED[record.kind], record.kind)
    end = seen.records[-1].payload if seen.records else {}
    if end and not flaws:
        seconds = end["completed_at"] - end["started_at"]
        slack = CLOCK_SLACK_MS if seen.thread.claims.release else 0
        flaws = [] if abs(end["duration_ms"] - 1000 * seconds) <= slack else ["duration_ms"]
    return [], flaws


@invariant(
    "header-well-formed",
    on=LogGrew,
    needs=NEEDS,
    says="the header of {log} lacks {observed}",
    records="session_meta",
)
def header_well_formed(seen: LogGrew) -> Compare:
    """A new log starts with a header that has the fields that Codex requires."""
    if seen.before or not seen.lines:
        return None
    _, header = seen.lines[0]
    return [], _lacking(header.payload, REQUIRED["session_meta"], "session_meta")


@invariant(
    "turn-is-recorded",
    on=TurnSeen,
    needs=NEEDS,
    says="what a turn did is not what {log} records for clients",
)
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
    shown = [each for record in seen.records if (each := _shown(record.kind, record.payload))]
    if seen.thread.claims.release:
        return _as_codex(expected), _as_codex(shown)
    return expected, shown


def _as_codex(entries: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """Codex also logs settings that have not changed, reasoning, and a call's arguments."""
    kept = (entry for entry in entries if entry[0] not in ("setting", "Reasoning"))
    return [(*each[:3], each[4]) if each[0] == "DynamicToolCall" else each for each in kept]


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


@invariant(
    "usage-adds-up",
    on=TurnSeen,
    needs=NEEDS,
    says="the token usage of {thread} came to {observed}, and not to {expected}",
    records="token_count compacted",
)
def usage_adds_up(seen: TurnSeen) -> Compare:
    """Reported usage is recorded and summed, replaces the prefill, and decides when to compact."""
    script, thread, (old, new) = seen.script, seen.thread, seen.states
    spent = [move.tokens for move in script.moves if move.kind in ("call", "answer")]
    kinds = [request.kind for request in seen.outcome.requests]
    total = _usage(old, "total")[1] + sum(spent)
    if thread.claims.release and not thread.remote:  # Codex counts a summary that it asked for.
        total += TOKENS_LOW * kinds.count("summary")
    expected: Json = {"total": (total, total)}
    observed: Json = {"total": _usage(new, "total")}
    if script.prompt is not None:
        over = _usage(old, "last")[1] >= TOKENS_HIGH
        expected["compacts first"] = _flag(seen.before, "compaction_due") if seen.before else over
        observed["compacts first"] = kinds[:1] == ["summary"]
    answered = script.prompt is not None and script.ending == "completed"
    if answered:
        expected["last"], observed["last"] = (spent[-1], spent[-1]), _usage(new, "last")
    if (before := seen.before) and (after := seen.after):
        counts = [record.payload for record in seen.records if record.kind == "token_count"]
        expected["rate limits"] = len(spent) * script.floats
        observed["rate limits"] = sum(bool(count.get("rate_limits")) for count in counts)
        expected["reminders"] = spent.count(TOKENS_HIGH)
        observed["reminders"] = sum(e.name == "token_budget_reminder" for e in seen.outcome.events)
        if answered:
            prefilled, over = (
                before.prefill is not None or "summary" in kinds,
                spent[-1] == TOKENS_HIGH,
            )
            expected["prefill and flags"] = spent[-1] if prefilled else None, over, over
            observed["prefill and flags"] = after.prefill, *(_flag(after, name) for name in FLAGS)
    return differing(expected, observed)


def _flag(inner: Inner, name: str) -> bool | None:
    return dict(zip(FLAGS, inner.flags, strict=False)).get(name)


def _usage(state: Restored, which: str) -> tuple[int, int]:
    usage = (state.tokens or {}).get(f"{which}_token_usage", {})
    return usage.get("input_tokens", 0), usage.get("total_tokens", 0)


@invariant(
    "compaction-due-after-resume",
    on=ResumeSeen,
    needs="session-state rollout",
    says="the resumed session was wrong about whether it must compact",
    records="token_count",
)
def compaction_due_after_resume(seen: ResumeSeen) -> Compare:
    """A resumed session has no prefill, and is due to compact just if its last usage says so."""
    inner = seen.resumed.inner
    if inner is None or inner.history_version:  # It never left memory.
        return None
    _, used = _usage(inner.state, "last")
    return (None, used >= TOKENS_HIGH), (inner.prefill, _flag(inner, "compaction_due"))


@invariant(
    "context-sent-once",
    on=TurnSeen,
    needs=NEEDS,
    says="the model was not told of its environment exactly when that changed",
    records="world_state",
)
def context_sent_once(seen: TurnSeen) -> Compare:
    """A model that knows its environment is told only of a change, which is logged as a patch."""
    before, after = seen.states
    if before.reference is None or before.world is None or seen.thread.untold:
        return None
    told = "".join(texts(next(filter(_is_context, reversed(before.history)), {})))
    known = any(f"<cwd>{cwd}<" in told for cwd in _directories(before.world))
    if not known or any(request.kind == "summary" for request in seen.outcome.requests):
        return None
    written = [
        "context" if record.kind == "response_item" else record.payload["full"]
        for record in seen.records
        if record.kind == "world_state" or _is_context(record.payload)
    ]
    return ["context", False] if before.world != after.world else [], written


def _is_context(item: Json) -> bool:
    return is_contextual(item) and not "".join(texts(item)).startswith("<turn_aborted>")


def _directories(world: Json) -> list[str]:
    if "roots" in world or _lacking(world, {"environments": {"environments": dict}}, ""):
        return list(world.get("roots", ()))
    return [each.get("cwd") for each in world["environments"]["environments"].values()]


@invariant(
    "resume-restores-session",
    on=ResumeSeen,
    needs="session-state",
    says="the resumed session differs from the one before the restart",
)
def resume_restores_session(seen: ResumeSeen) -> Compare:
    """A resume restores item ids, the window chain, both baselines and token usage."""
    live, resumed = seen.live.inner, seen.resumed.inner
    if live is None or resumed is None or seen.thread.untold:
        return None
    return differing(live.state._asdict(), resumed.state._asdict())
