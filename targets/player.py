"""Answers an adapter's asks from the script of one call, and keeps what they showed."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from rollcheck.model.calls import Event, Request, Strike, View
from rollcheck.model.codex.observations import Inner
from rollcheck.model.codex.records import Restored, Window
from rollcheck.model.script import TOKENS_LOW, Item, Script
from rollcheck.targets.protocol.connection import Mistake
from rollcheck.targets.protocol.messages import (
    Answer,
    ClientAsk,
    ModelAsk,
    SessionState,
    Shown,
)

Reach = Callable[[str, Sequence[str]], Strike | None]  # Takes a point and the possible effects.
DECLARED_BY = {"model": "model", "hook": "hooks", "event": "events"}
# Real summaries are Markdown, and longer than the messages of a scenario.
SUMMARY_BODY = "\n\n## Progress\n" + "\n".join(f"- step {n} of the plan is done" for n in range(40))


def view_of(shown: Shown | ModelAsk, state: SessionState | None = None) -> View:
    items = (Item(each["role"], each["text"], each.get("call_id")) for each in shown["items"])
    return View(tuple(items), shown.get("window"), _inner(state))


def _inner(state: SessionState | None) -> Inner | None:
    if state is None:
        return None
    ids = state.get("first_window_id"), state.get("previous_window_id"), state.get("window_id")
    baselines = state.get("reference_context"), state.get("world_state")
    window = Window(state["window_number"], *ids)
    restored = Restored(state["history"], window, *baselines, state.get("token_info"))
    counts = state.get("prefill"), state["history_version"]
    return Inner(restored, *counts, tuple(state["flags"]), state["instructions"])


class Stage:
    def __init__(self, script: Script | None, declared: Collection[str], reach: Reach) -> None:
        self.script, self.declared, self.reach = script, declared, reach
        self.moves = iter(script.moves if script else ())
        self.requests: list[Request] = []
        self.events: list[Event] = []

    def answer(self, ask: Any) -> Answer:
        kind = ask["ask"]
        if kind in DECLARED_BY and DECLARED_BY[kind] not in self.declared:
            raise Mistake(f"a {kind} ask", f"hello does not declare `{DECLARED_BY[kind]}`")
        if kind in ("hook", "event"):
            return self._client(ask)
        if self.script is None:
            raise Mistake(f"a {kind} ask", "only `turn` and `compact` may ask the model")
        return self._model(ask, self.script)

    def _cancelled(self, point: str) -> bool:
        return self.reach(point, ("cancel",) if "cancel" in self.declared else ()) is not None

    def _client(self, ask: ClientAsk) -> Answer:
        name = ask["name"]
        if "session-state" in self.declared and "item" in ask and "state" not in ask:
            raise Mistake("an item's event has no `state`", "`session-state` is declared")
        if self._cancelled(f"{ask['ask']}:{name.partition(':')[0]}"):
            return {"kind": "interrupt", "text": ""}
        hook = ask["ask"] == "hook"
        told = ask.get("item"), _inner(ask.get("state")), ask.get("message", "")
        self.events.append(Event(f"hook:{name}" if hook else name, *told))
        stops = hook and self.script and self.script.mishap == name
        return {"kind": "stop" if stops else "ok", "text": ""}

    def _model(self, ask: ModelAsk, script: Script) -> Answer:
        summaries = sum(earlier.kind == "summary" for earlier in self.requests)
        request = Request("summary" if ask["ask"] == "summary" else "turn", view_of(ask))
        self.requests.append(request)
        self.events.append(Event(f"request:{request.kind}"))
        if self._cancelled("model.respond" if request.kind == "turn" else "model.summarise"):
            return {"kind": "interrupt", "text": ""}
        if request.kind == "summary":
            if script.mishap == "summary-fails":
                return {"kind": "fail", "text": ""}
            text = script.summary(summaries, request.view.items) + SUMMARY_BODY
            self.requests[-1] = request._replace(summary=text)
            return {"kind": "ok", "text": text, "tokens": TOKENS_LOW}
        move = next(self.moves, None)
        if move is None:
            raise Mistake("a model ask after the turn's end", "only a `call` needs another ask")
        if move.kind in ("fail", "stall"):
            return {"kind": "fail" if move.kind == "fail" else "interrupt", "text": ""}
        answer: Answer = {"kind": "ok", "text": move.text, "tokens": move.tokens}
        if move.kind == "call":
            answer |= {"kind": "call", "call_id": move.call_id, "output": move.output}
        elif script.phase:
            answer["phase"] = script.phase
        if script.floats:
            answer["used_percent"] = 12.5
        return answer
