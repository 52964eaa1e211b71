"""The reference store, or a mutant of it, behind the protocol and on real files."""

import sqlite3
import time
import uuid
from asyncio import CancelledError
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, get_args

from rollcheck.faults.mutants import mutant_named
from rollcheck.impl import ports
from rollcheck.impl.files import FileDisk, SqliteDatabase
from rollcheck.impl.projector import SCHEMA
from rollcheck.impl.session import INSTRUCTIONS, Session, TurnResult
from rollcheck.impl.store import Store
from rollcheck.model.codex.records import message
from rollcheck.model.records import Json
from rollcheck.model.script import DEFAULT_CWD
from rollcheck.targets.protocol import messages as m
from rollcheck.targets.protocol.adapter import Adapter, Factory, Refused
from rollcheck.targets.rollouts import item_of, shown_json

DATABASE = "history.sqlite"
LACKING = ("content:lone-surrogate", "concurrent-compaction")
ROLES = {"userMessage": "user", "agentMessage": "assistant"}


def prepare(mutant: str) -> Factory:
    return partial(Reference, mutant_named(mutant).store if mutant else Store)


class Surroundings:
    """The store's `Agent` port, as asks."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter, self.output = adapter, ""
        self.session: Session | None = None  # The one that takes a turn.

    def ask(self, ask: m.ModelAsk | m.ClientAsk) -> m.Answer:
        answer = self.adapter.ask(ask)
        if answer["kind"] == "interrupt":
            raise CancelledError
        if answer["kind"] == "fail":
            raise ports.ModelError("the model failed")
        return answer

    async def complete(self, kind: Any, prompt: ports.Prompt) -> ports.Reply:
        window = int(prompt.window_header.rpartition(":")[2])
        answer = self.ask({"ask": kind, "items": _items(prompt.history), "window": window})
        item = message("assistant", answer["text"])
        if answer["kind"] == "call":
            self.output = answer["output"]
            call = {"name": "ping", "arguments": answer["text"], "call_id": answer["call_id"]}
            item = {"type": "function_call", **call}
        elif "phase" in answer:
            item["phase"] = answer["phase"]
        used = answer.get("used_percent")
        limits = {"primary": {"used_percent": used, "window_minutes": 300}} if used else None
        return ports.Reply(item, answer["tokens"], limits)

    async def respond(self, prompt: ports.Prompt) -> ports.Reply:
        return await self.complete("model", prompt)

    async def summarise(self, prompt: ports.Prompt) -> ports.Reply:
        return await self.complete("summary", prompt)

    async def call_tool(self, call: Json) -> str:
        return self.output

    async def run_hook(self, name: str) -> bool:
        return self.ask({"ask": "hook", "name": name})["kind"] != "stop"

    async def emit(self, event: Json) -> None:
        ask: m.ClientAsk = {"ask": "event", "name": event["type"]}
        if "message" in event:
            ask["message"] = event["message"]
        if "item" in event and self.session:
            ask |= {"item": event["item"]["id"], "state": _state(self.session)}
        self.ask(ask)


class Reference(Adapter):
    def __init__(self, kind: type[Store], folder: Path) -> None:
        self.kind, self.folder, self.minted = kind, folder, 0
        self.agent = Surroundings(self)

    def mint(self) -> str:
        """A UUIDv7 whose random bits hold the nanoseconds, so that each exceeds all before it."""
        self.minted = max(self.minted + 1, time.time_ns())
        milliseconds, rest = divmod(self.minted, 1_000_000)
        return str(uuid.UUID(int=milliseconds << 80 | 7 << 76 | 2 << 62 | rest))

    def hello(self, request: m.Hello) -> m.Greeting:
        db = sqlite3.connect(self.folder / DATABASE, isolation_level=None)
        db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; {SCHEMA}")
        storage = FileDisk(self.folder), SqliteDatabase(db)
        given = ports.Ports(*storage, self.agent, self.mint, lambda: int(time.time()))
        self.store = self.kind(given, request.get("ordinals", "strict"))
        return {
            "protocol": m.VERSION,
            "name": "reference",
            "capabilities": [c for c in get_args(m.Capability) if c not in LACKING],
            "retains": "user-messages",
            "second_writer": "refused",
            "projection": DATABASE,
        }

    async def start(self, request: m.Start) -> m.Created:
        return {"thread": await self.store.start(DEFAULT_CWD, request.get("legacy", False))}

    async def resume(self, request: m.Resume) -> m.Done:
        try:
            await self.store.resume(request["thread"])
        except ports.Refused as refusal:
            raise Refused(refusal) from None
        return {}

    async def turn(self, request: m.Turn) -> m.Ended:
        self.agent.session = session = self.store.sessions[request["thread"]]
        return _ended(await session.turn(request["user"], request.get("cwd")))

    async def compact(self, request: m.Compact) -> m.Ended:
        self.agent.session = session = self.store.sessions[request["thread"]]
        return _ended(await session.compact())

    def history(self, request: m.History) -> m.Shown:
        session = self.store.sessions[request["thread"]]
        window = session.window.number
        return {"items": _items(session.history), "window": window, "state": _state(session)}

    async def fork(self, request: m.Fork) -> m.Created:
        through, subagent = request.get("through"), request.get("subagent", False)
        return {"thread": await self.store.fork(request["thread"], through, subagent)}

    async def revert(self, request: m.Revert) -> m.Done:
        await self.store.revert(request["thread"], request["before"])
        return {}

    async def rollback(self, request: m.Rollback) -> m.Done:
        return {"saved": await self.store.roll_back(request["thread"], request["turns"])}

    async def listing(self, request: m.Listing) -> m.Page:
        thread, size = request["thread"], request["limit"]
        cursor = int(request["cursor"]) if "cursor" in request else None
        descending = request.get("descending", False)
        turns = await self.store.page(thread, "thread_turns", cursor, size, descending)
        said = await self.said(thread, size, descending)
        page: m.Page = {
            "turns": [{"id": r[2], "status": r[7], "items": said.get(r[2], [])} for r in turns.rows]
        }
        if turns.next_cursor is not None:
            page["next"] = str(turns.next_cursor)
        return page

    async def said(self, thread: str, size: int, descending: bool) -> dict[str, list[m.Item]]:
        """Each turn's items, paged as the turns are."""
        page = await self.store.page(thread, "thread_items", None, size, descending)
        rows = page.rows
        while page.next_cursor is not None:
            page = await self.store.page(thread, "thread_items", page.next_cursor, size, descending)
            rows += page.rows
        said: dict[str, list[m.Item]] = {}
        for row in reversed(rows) if descending else rows:
            role, text = ROLES.get(row[7], row[7]), shown_json(row[8])[1]
            said.setdefault(row[2], []).append({"role": role, "text": text})
        return said

    async def threads(self, request: m.Threads) -> m.ThreadList:
        return {"threads": await self.store.threads()}

    async def close(self) -> None:
        if not await self.store.close():
            raise OSError("some records could not be saved")


def _ended(result: TurnResult) -> m.Ended:
    return {"turn": result.turn_id, "ending": result.status, "saved": result.saved}


def _state(session: Session) -> Any:
    window = ("window_number", "first_window_id", "previous_window_id", "window_id")
    state = dict(zip(window, session.window, strict=True)) | {
        "history": session.history,
        "reference_context": session.reference,
        "world_state": session.baseline,
        "token_info": session.tokens,
        "prefill": session.prefill,
        "history_version": session.history_version,
        "flags": session.flags,
        "instructions": INSTRUCTIONS,
    }
    return {name: value for name, value in state.items() if value is not None}


def _items(history: Iterable[Json]) -> list[m.Item]:
    return [
        {"role": role, "text": text, "call_id": call_id}
        if call_id
        else {"role": role, "text": text}
        for role, text, call_id in map(item_of, history)
    ]
