"""Pure rules for model history: replacement, ids, token estimates and tool pairs."""

from collections.abc import Callable

import orjson

from rollcheck.model.claims import USER_BUDGET
from rollcheck.model.codex import records
from rollcheck.model.codex.records import message
from rollcheck.model.records import Json


def tokens_in(size: int) -> int:
    return (size + 3) // 4


def truncated(text: str, tokens: int) -> str:
    """Keep both ends, whole characters only."""
    data = text.encode()
    head = data[: 2 * tokens].decode(errors="ignore")
    tail = data[len(data) - 2 * tokens :].decode(errors="ignore")
    return f"{head}…{tokens_in(len(data) - 4 * tokens)} tokens truncated…{tail}"


def replacement(history: list[Json], summary: str, budget: int = USER_BUDGET) -> list[Json]:
    """The newest user messages that fit the budget, then the summary."""
    kept = [message("user", summary or records.NO_SUMMARY)]
    for item in filter(records.is_prompt, reversed(history)):
        if budget <= 0:
            break
        text = "\n".join(part for part in records.texts(item) if part)
        cost = tokens_in(len(text.encode()))
        kept.append(message("user", text if cost <= budget else truncated(text, budget)))
        budget -= cost
    return kept[::-1]


def with_context(items: list[Json], context: Json) -> list[Json]:
    """Put the context before a replacement's last user message or, with none, its summary."""
    place = max(len(items) - 2, 0)
    return [*items[:place], context, *items[place:]]


def with_ids(items: list[Json], mint: Callable[[], str]) -> list[Json]:
    return [item if item.get("id") else {**item, "id": f"msg_{mint()}"} for item in items]


def paired(history: list[Json]) -> list[Json]:
    """What the model is sent: a call that never got its output is answered as aborted."""
    sent, answered = [], set()
    for item in reversed(history):  # Some models use an id again, so each output counts once.
        if item["type"] == "function_call_output":
            answered.add(item["call_id"])
        elif item["type"] == "function_call":
            if item["call_id"] not in answered:
                sent.append(tool_output(item, "aborted"))
            answered.discard(item["call_id"])
        sent.append(item)
    return sent[::-1]


def tool_output(call: Json, output: str) -> Json:
    return {"type": "function_call_output", "call_id": call["call_id"], "output": output}


def estimate(instructions: str, history: list[Json]) -> int:
    return tokens_in(len(instructions.encode())) + sum(tokens_in(weight(i)) for i in history)


def weight(item: Json) -> int:
    """An item's size in bytes. A replacement holds only text, so nothing is discounted."""
    return len(orjson.dumps(item))
