"""The reference's surroundings, played from a script: model, tools, hooks and client."""

from asyncio import CancelledError
from collections.abc import Iterator

from rollcheck.faults.storage.ports import Process
from rollcheck.impl.ports import ModelError, Prompt, Reply
from rollcheck.impl.session import INSTRUCTIONS, Session
from rollcheck.model.calls import Event, Request, View
from rollcheck.model.codex.observations import Inner
from rollcheck.model.codex.records import Restored, message
from rollcheck.model.records import Json
from rollcheck.model.script import TOKENS_LOW, Item, Move, Script
from rollcheck.targets.rollouts import item_of

SILENCE = Script(0, prompt=None)
RATE_LIMITS = {"primary": {"used_percent": 12.5, "window_minutes": 300}}


def inner(session: Session) -> Inner:
    state = Restored(
        session.history[:], session.window, session.reference, session.baseline, session.tokens
    )
    return Inner(state, session.prefill, session.history_version, session.flags, INSTRUCTIONS)


def items_of(history: list[Json]) -> tuple[Item, ...]:
    return tuple(map(item_of, history))


class Actor:
    def __init__(self, process: Process) -> None:
        self.process = process
        self.begin()

    def begin(self, script: Script | None = None, session: Session | None = None) -> None:
        self.script, self.session = script or SILENCE, session
        self.moves: Iterator[Move] = iter(self.script.moves)
        self.output = self.call_id = ""
        self.requests: list[Request] = []
        self.events: list[Event] = []

    def note(self, request: Request) -> None:
        self.requests.append(request)
        self.events.append(Event(f"request:{request.kind}"))

    async def respond(self, prompt: Prompt) -> Reply:
        self.note(Request("turn", _view(prompt)))
        await self.process.at("model.respond")
        move = next(self.moves)
        if move.kind == "fail":
            raise ModelError("the model failed")
        if move.kind == "stall":
            raise CancelledError
        if move.kind == "call":
            self.output, self.call_id = move.output, move.call_id
            call = {"name": "ping", "arguments": move.text, "call_id": move.call_id}
            item = {"type": "function_call", **call}
        else:
            item = message("assistant", move.text)
            if self.script.phase:
                item["phase"] = self.script.phase
        return Reply(item, move.tokens, RATE_LIMITS if self.script.floats else None)

    async def summarise(self, prompt: Prompt) -> Reply:
        index = sum(request.kind == "summary" for request in self.requests)
        view = _view(prompt)
        self.note(Request("summary", view))
        await self.process.at("model.summarise")
        if self.script.mishap == "summary-fails":
            raise ModelError("the summary failed")
        text = self.script.summary(index, view.items)
        self.requests[-1] = Request("summary", view, text)
        return Reply(message("assistant", text), TOKENS_LOW)

    async def call_tool(self, call: Json) -> str:
        await self.process.at("tool.call")
        return self.output if call["call_id"] == self.call_id else "the wrong call"

    async def run_hook(self, name: str) -> bool:
        await self.process.at(f"hook:{name.partition(':')[0]}")
        self.events.append(Event(f"hook:{name}"))
        return self.script.mishap != name

    async def emit(self, event: Json) -> None:
        await self.process.at(f"event:{event['type']}")
        if "item" in event and self.session:
            self.events.append(Event(event["type"], event["item"]["id"], inner(self.session)))
        else:
            self.events.append(Event(event["type"], message=event.get("message", "")))


def _view(prompt: Prompt) -> View:
    window = int(prompt.window_header.rpartition(":")[2])
    return View(items_of(prompt.history), window)
