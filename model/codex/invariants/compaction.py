"""How a checkpoint is installed, as the log, the next request and the events show it.

Where a store shows its session, each rule about the log holds for the session too.
"""

from collections.abc import Callable
from functools import partial

from rollcheck.model.calls import Converse
from rollcheck.model.codex import records, releases, replacement
from rollcheck.model.codex.observations import CheckpointSeen, InstallSeen
from rollcheck.model.codex.records import Restored, texts
from rollcheck.model.conversation import Thread
from rollcheck.model.invariants.registry import Compare, differing, invariant
from rollcheck.model.observations import Called
from rollcheck.model.records import Json
from rollcheck.model.script import Item

NEEDS = "rollout events"
COMPACTION_EVENTS = [
    *("hook:pre_compact", "item_started", "request:summary", "token_count"),
    *("item_completed", "context_compacted", "warning", "hook:post_compact"),
]
STAMP = "internal_chat_message_metadata_passthrough"  # Only some providers are sent it.


@invariant(
    "checkpoint-equals-live",
    on=CheckpointSeen,
    needs=NEEDS,
    says="the checkpoint in {log} differs from the history that the model gets next",
    records="compacted",
)
def checkpoint_equals_live(seen: CheckpointSeen) -> Compare:
    """The checkpoint holds the history and window that are sent next, and each item has an id."""
    checkpoint, view = seen.checkpoint, seen.view
    history = checkpoint.get("replacement_history") or []
    live: Json = {"items without an id": []}
    stored = checkpoint | {"items without an id": [item for item in history if not item.get("id")]}
    if view:
        live["later items"] = [item for item in view.items[len(history) :] if not _opens_turn(item)]
        live |= {} if view.window is None else {"window_number": view.window}
        stored["later items"] = []
    if sent := seen.sent:
        live["replacement_history"] = list(map(_unstamped, sent.history[: len(history)]))
        live |= {"window_id": sent.window_id} if sent.window_id else {}
        stored["replacement_history"] = list(map(_unstamped, history))
    elif view:
        live["items"], stored["items"] = view.items[: len(history)], seen.items
    if state := seen.state:
        live |= {
            "replacement_history": state.history,
            "message": "".join(texts(state.history[-1])) if state.history else "",
            "window_number": state.window.number,
            "first_window_id": state.window.first,
            "previous_window_id": state.window.previous,
            "window_id": state.window.current,
        }
    return differing(live, {name: stored.get(name) for name in live})


def _opens_turn(item: Item) -> bool:
    """Whether it is context or a prompt, which alone may follow a checkpoint in a request."""
    return item.role in ("user", "developer") and not records.reads_as_summary(item.text)


def _unstamped(item: Json) -> Json:
    return {name: value for name, value in item.items() if name != STAMP}


def _of_both(seen: InstallSeen, rule: Callable[[Restored, Restored], Compare]) -> Compare:
    """A rule about the states before and after, for the log's and then for the session's."""
    compared = rule(*seen.logged) if seen.logged else None
    if seen.before and seen.after and (compared is None or compared[0] == compared[1]):
        states = seen.before.state, seen.after.state
        return compared if states == seen.logged else rule(*states)
    return compared


@invariant(
    "replacement-shape",
    on=InstallSeen,
    needs=NEEDS,
    says="a compaction kept other messages than the newest prompts and its summary",
    records="compacted",
)
def replacement_shape(seen: InstallSeen) -> Compare:
    """A replacement is the newest prompts within budget, any context, and the turn's summary."""
    return _of_both(seen, partial(_shape, seen))


def _shape(seen: InstallSeen, old: Restored, new: Restored) -> Compare:
    release, remote = seen.thread.claims.release, seen.thread.remote
    if remote:
        expected = replacement.kept_remotely(old.history, release)
    else:
        expected = replacement.kept_locally(old.history, release)
    if seen.mid_turn or release >= releases.CONTEXT_INSIDE:
        expected.insert(max(len(expected) - 1, 0), "(context)")
    summary = f"(encrypted {seen.summary})" if remote else f"(summary of {seen.turn_id})"
    return [*expected, summary], list(map(_name, new.history))


def _name(item: Json) -> str:
    if item.get("type") == "compaction":
        return f"(encrypted {item.get('encrypted_content')})"
    if records.is_summary(item):
        return f"(summary of {(item.get(STAMP) or {}).get('turn_id')})"
    return "(context)" if records.is_contextual(item) else replacement.spelled(item)


@invariant(
    "baselines-follow-checkpoint",
    on=InstallSeen,
    needs=NEEDS,
    says="the world state and turn context after a checkpoint do not fit its history",
    records="compacted",
)
def baselines_follow_checkpoint(seen: InstallSeen) -> Compare:
    """A full world state and a turn context follow a checkpoint just if it holds the context."""
    if not seen.records:
        return None
    following = seen.records[1:3]
    written = [
        "world_state patch" if record.payload.get("full") is False else record.kind
        for record in following
        if record.kind in ("world_state", "turn_context")
    ]
    observed = written if following and following[0].kind != "token_count" else []

    def rule(_: Restored, new: Restored) -> Compare:
        held = any(map(records.is_contextual, new.history))
        expected = ["world_state", "turn_context"] if held else []
        return (expected, held, held), (observed, new.world is not None, new.reference is not None)

    return _of_both(seen, rule)


@invariant(
    "window-chain",
    on=InstallSeen,
    needs=NEEDS,
    says="the new window does not follow from the one that {thread} was in",
    records="compacted",
)
def window_chain(seen: InstallSeen) -> Compare:
    """An install adds one to the window and chains its ids.

    A session also adds one to its history version, and clears its flags.
    """
    before, after = seen.before, seen.after
    if before and after:
        expected = {"a flag is set": False, "history_version": before.history_version + 1}
        observed = {"a flag is set": any(after.flags), "history_version": after.history_version}
        if expected != observed:
            return differing(expected, observed)
    return _of_both(seen, _chain)


def _chain(before: Restored, after: Restored) -> Compare:
    old, new = before.window, after.window
    if old.current is None:  # The log names none, so the store has made them up.
        old = old._replace(first=old.first or new.first, current=new.previous)
    fresh = new.current not in (None, old.first, old.current)
    return (
        (old.number + 1, old.first, old.current, True),
        (new.number, new.first, new.previous, fresh),
    )


@invariant(
    "tokens-recomputed",
    on=InstallSeen,
    needs=NEEDS,
    says="the token usage after a compaction is not that of the new history",
    records="token_count",
)
def tokens_recomputed(seen: InstallSeen) -> Compare:
    """After an install, last usage and prefill are the new history's estimate; the total stays."""
    if (instructions := seen.instructions) is None:
        return None

    def rule(before: Restored, after: Restored) -> Compare:
        estimate = replacement.estimate(instructions, after.history, seen.thread.claims.release)
        old, new = before.tokens or {}, after.tokens or {}
        last = {name: count for name, count in new.get("last_token_usage", {}).items() if count}
        was, total = (i.get("total_token_usage", {}).get("total_tokens", 0) for i in (old, new))
        prefill = seen.after.prefill if seen.after else estimate
        return ({"total_tokens": estimate}, estimate, was), (last, prefill, total)

    return _of_both(seen, rule)


@invariant(
    "compaction-events-ordered",
    on=Called,
    needs="events",
    says="a compaction's hooks and events came in the wrong order",
)
def compaction_events_ordered(seen: Called) -> Compare:
    """A compaction's hooks and events come in order, and its start and end name one item."""
    call, outcome = seen.call, seen.outcome
    if not (seen.thread and isinstance(call, Converse)) or outcome.struck or call.script.mishap:
        return None
    summaries = sum(request.kind == "summary" for request in outcome.requests)
    if not summaries:
        return None
    names = [event.name for event in outcome.events if event.name in COMPACTION_EVENTS]
    started, completed = (
        [event.item_id for event in outcome.events if event.name == name]
        for name in ("item_started", "item_completed")
    )
    return (_events_due(seen.thread) * summaries, started), (names, completed)


def _events_due(thread: Thread) -> list[str]:
    absent = releases.events_absent(thread.claims.release, thread.remote)
    if "hooks" not in thread.claims.capabilities:
        absent |= {"hook:pre_compact", "hook:post_compact"}
    return [name for name in COMPACTION_EVENTS if name not in absent]


@invariant(
    "session-start-queued",
    on=Called,
    needs="events hooks",
    says="the session-start hook did not run between a compaction and the next request",
)
def session_start_queued(seen: Called) -> Compare:
    """After a compaction the session-start hook runs before the turn's next request."""
    names = [event.name for event in seen.outcome.events]
    if "item_completed" not in names:
        return None
    after = names[names.index("item_completed") :]
    if "request:turn" not in after:
        return None
    return "hook:session_start:compact", after[after.index("request:turn") - 1]
