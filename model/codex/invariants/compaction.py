"""How a checkpoint is installed. These need a target that shows its session and events."""

import json
from math import ceil

from rollcheck.model.calls import Converse
from rollcheck.model.codex import records
from rollcheck.model.codex.observations import InstallSeen
from rollcheck.model.codex.records import texts
from rollcheck.model.codex.rollout import kept_prompts
from rollcheck.model.invariants.registry import Compare, differing, invariant
from rollcheck.model.observations import Called
from rollcheck.model.records import Json

COMPACTION_EVENTS = [
    *("hook:pre_compact", "item_started", "request:summary", "token_count"),
    *("item_completed", "context_compacted", "warning", "hook:post_compact"),
]


@invariant("checkpoint-equals-live", on=InstallSeen, needs="session-state rollout")
def checkpoint_equals_live(seen: InstallSeen) -> Compare:
    """The checkpoint holds the live history and window, and every item in it has an id."""
    if seen.records is None:
        return None
    state = seen.after.state
    checkpoint = seen.records[0].payload if seen.records else {}
    expected: Json = {
        "replacement_history": [{"id": "any"} | item for item in state.history],
        "message": "".join(texts(state.history[-1])) if state.history else "",
        "window_number": state.window.number,
        "first_window_id": state.window.first,
        "previous_window_id": state.window.previous,
        "window_id": state.window.current,
    }
    return differing(expected, {name: checkpoint.get(name) for name in expected})


@invariant("replacement-shape", on=InstallSeen, needs="session-state")
def replacement_shape(seen: InstallSeen) -> Compare:
    """A replacement is the newest prompts within budget, any context, and the turn's summary."""
    expected = kept_prompts(seen.before.state.history)
    if seen.mid_turn:
        expected.insert(max(len(expected) - 1, 0), "(context)")
    return [*expected, f"(summary of {seen.turn_id})"], list(map(_name, seen.after.state.history))


def _name(item: Json) -> str:
    if records.is_summary(item):
        stamp = item.get("internal_chat_message_metadata_passthrough") or {}
        return f"(summary of {stamp.get('turn_id')})"
    return "(context)" if records.is_contextual(item) else "".join(texts(item))


@invariant("baselines-follow-checkpoint", on=InstallSeen, needs="session-state rollout")
def baselines_follow_checkpoint(seen: InstallSeen) -> Compare:
    """A full world state and a turn context follow a checkpoint just if it holds the context."""
    if not seen.records:
        return None
    state, following = seen.after.state, seen.records[1:3]
    written = [
        "world_state patch" if record.payload.get("full") is False else record.kind
        for record in following
        if record.kind in ("world_state", "turn_context")
    ]
    held = any(map(records.is_contextual, state.history))
    expected = ["world_state", "turn_context"] if held else []
    observed = written if following and following[0].kind != "token_count" else []
    return (expected, held, held), (observed, state.world is not None, state.reference is not None)


@invariant("window-chain", on=InstallSeen, needs="session-state")
def window_chain(seen: InstallSeen) -> Compare:
    """An install adds one to the window and history version, chains the ids and clears flags."""
    before, after = seen.before, seen.after
    old, new = before.state.window, after.state.window
    fresh = new.current not in (None, old.first, old.current)
    return (
        (old.number + 1, old.first, old.current, True, False, before.history_version + 1),
        (new.number, new.first, new.previous, fresh, any(after.flags), after.history_version),
    )


@invariant("tokens-recomputed", on=InstallSeen, needs="session-state")
def tokens_recomputed(seen: InstallSeen) -> Compare:
    """After an install, last usage and prefill are the new history's estimate; the total stays."""
    after = seen.after
    items = [json.dumps(i, ensure_ascii=False, separators=(",", ":")) for i in after.state.history]
    estimate = sum(ceil(len(text.encode()) / 4) for text in (after.instructions, *items))
    old, new = seen.before.state.tokens or {}, after.state.tokens or {}
    last = {name: count for name, count in new.get("last_token_usage", {}).items() if count}
    old_total, total = (i.get("total_token_usage", {}).get("total_tokens", 0) for i in (old, new))
    return ({"total_tokens": estimate}, estimate, old_total), (last, after.prefill, total)


@invariant("compaction-events-ordered", on=Called, needs="events")
def compaction_events_ordered(seen: Called) -> Compare:
    """A compaction's hooks and events come in order, and its start and end name one item."""
    call, outcome = seen.call, seen.outcome
    if not isinstance(call, Converse) or outcome.struck or call.script.mishap:
        return None
    summaries = sum(request.kind == "summary" for request in outcome.requests)
    if not summaries:
        return None
    names = [event.name for event in outcome.events if event.name in COMPACTION_EVENTS]
    started, completed = (
        [event.item_id for event in outcome.events if event.name == name]
        for name in ("item_started", "item_completed")
    )
    return (COMPACTION_EVENTS * summaries, started), (names, completed)


@invariant("session-start-queued", on=Called, needs="events")
def session_start_queued(seen: Called) -> Compare:
    """After a compaction the session-start hook runs before the turn's next request."""
    names = [event.name for event in seen.outcome.events]
    if "item_completed" not in names:
        return None
    after = names[names.index("item_completed") :]
    if "request:turn" not in after:
        return None
    return "hook:session_start:compact", after[after.index("request:turn") - 1]
