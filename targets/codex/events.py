"""Codex's notifications about a compaction, as the protocol's events."""

from rollcheck.model.calls import Event, Request
from rollcheck.model.records import Json

SESSION_START = "hook:session_start:compact"  # The hook is configured for no other source.
HOOKS = {
    "preCompact": "hook:pre_compact",
    "postCompact": "hook:post_compact",
    "sessionStart": SESSION_START,
}
ITEMS = {"item/started": "item_started", "item/completed": "item_completed"}


def note(events: list[Event], line: Json) -> None:
    """Add the event that a notification stands for, if any."""
    method, params = line["method"], line["params"]
    if method == "hook/started" and params["run"]["eventName"] in HOOKS:
        events.append(Event(HOOKS[params["run"]["eventName"]]))
    elif method in ITEMS and params["item"]["type"] == "contextCompaction":
        events.append(Event(ITEMS[method], params["item"]["id"]))
    elif method == "warning" and "long threads" in params["message"].lower():
        events.append(Event("warning", message=params["message"]))
    elif method == "thread/tokenUsage/updated" and _compacting(events):
        # Only an estimate has no input. Codex repeats the last one with any news of rate limits.
        estimated = not params["tokenUsage"]["last"]["inputTokens"]
        if estimated and events[-1].name != "token_count":
            events.append(Event("token_count"))


def overtook(request: Request, events: list[Event], hooked: bool) -> bool:
    """Whether an event that should come before this request is still missing."""
    if request.kind == "summary":
        return not _compacting(events)
    asked = [event.name for event in events if event.name.startswith("request:")]
    if asked[-1:] != ["request:summary"]:
        return False
    return events[-1].name != SESSION_START if hooked else _compacting(events)


def _compacting(events: list[Event]) -> bool:
    return [event.name for event in events if event.name in ITEMS.values()][-1:] == ["item_started"]
