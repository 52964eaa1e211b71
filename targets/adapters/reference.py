"""The reference store, or a mutant of it, as an adapter. `served` runs it on real files."""

import secrets
import sqlite3
import time
import uuid
from asyncio import CancelledError
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, get_args

from rollcheck.faults.mutants import mutant_named
from rollcheck.faults.storage.simulated import DATABASE
from rollcheck.impl import ports
from rollcheck.impl.files import FileDisk, SqliteDatabase
from rollcheck.impl.logs import rollout_id
from rollcheck.impl.paging import NO_LIMIT
from rollcheck.impl.projector import SCHEMA
from rollcheck.impl.session import INSTRUCTIONS, Session, TurnResult
from rollcheck.impl.store import Store
from rollcheck.model.records import Json
from rollcheck.model.script import DEFAULT_CWD
from rollcheck.targets import messages as m
from rollcheck.targets.items import item_from, item_of, reasoning_from
from rollcheck.targets.serving import Adapter, Factory, Refused
from rollcheck.targets.tables import shown_json

T = TypeVar("T")
LACKING = ("content:lone-surrogate", "concurrent-compaction", "misuse")
GREETING: m.Greeting = {
    "protocol": m.VERSION,
    "name": "reference",
    "capabilities": [each for each in get_args(m.Capability) if each not in LACKING],
    "retains": "user-messages",
    "second_writer": "refused",
    "projection": DATABASE,
}
ROLES = {"userMessage": "user", "agentMessage": "assistant"}


def prepare(mutant: str) -> Factory:
    kind = mutant_named(mutant).store if mutant else Store
    return lambda folder: Reference(kind, partial(_on_files, folder))


def _on_files(folder: Path, agent: ports.Agent) -> ports.Ports:
    minted = 0

    def mint() -> str:
        """A UUIDv7 whose time exceeds that of all before it, even if the clock has gone back."""
        nonlocal minted
        newest = max((rollout_id(log.name) for log in folder.glob("*.jsonl")), default="0")
        minted = max(minted, int(newest[:13].replace("-", ""), 16), time.time_ns() // 10**6) + 1
        return str(uuid.UUID(int=minted << 80 | 7 << 76 | 2 << 62 | secrets.randbits(62)))

    db = sqlite3.connect(folder / DATABASE, isolation_level=None)
    db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; {SCHEMA}")
    return ports.Ports(FileDisk(folder), SqliteDatabase(db), agent, mint, lambda: int(time.time()))


class AskingAgent:
    """The store's `Agent` port, as asks."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self.outputs: dict[str | None, str] = {}  # By call.
        self.session: Session | None = None  # The one that takes a turn.

    def ask(self, ask: m.ModelAsk | m.ClientAsk) -> m.Answer:
        answer = self.adapter.ask(ask)
        if answer["kind"] == "interrupt":
            raise CancelledError
        if answer["kind"] == "fail":
            raise ports.ModelError(answer["text"])
        return answer

    async def complete(self, kind: Any, prompt: ports.Prompt) -> ports.Reply:
        window = int(prompt.window_header.rpartition(":")[2])
        answer = self.ask({"ask": kind, "items": _items(prompt.history), "window": window})
        self.outputs[answer.get("call_id")] = answer.get("output", "")
        used = answer.get("used_percent")
        limits = {"primary": {"used_percent": used, "window_minutes": 300}} if used else None
        return ports.Reply(item_from(answer), answer["tokens"], limits, reasoning_from(answer))

    async def respond(self, prompt: ports.Prompt) -> ports.Reply:
        return await self.complete("model", prompt)

    async def summarise(self, prompt: ports.Prompt) -> ports.Reply:
        return await self.complete("summary", prompt)

    async def call_tool(self, call: Json) -> str:
        return self.outputs.get(call["call_id"], "the wrong call")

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
    def __init__(self, kind: type[Store], connect: Callable[[ports.Agent], ports.Ports]) -> None:
        self.kind, self.connect = kind, connect
        self.agent = AskingAgent(self)

    async def hello(self, request: m.Hello) -> m.Greeting:
        self.store = self.kind(self.connect(self.agent), request.get("ordinals", "strict"))
        return GREETING

    async def start(self, request: m.Start) -> m.Created:
        return {"thread": await self.store.start(DEFAULT_CWD, request.get("legacy", False))}

    async def resume(self, request: m.Resume) -> m.Done:
        await _refusing(self.store.resume(request["thread"]))
        return {}

    async def turn(self, request: m.Turn) -> m.Ended:
        self.agent.session = session = self.store.sessions[request["thread"]]
        session.attach(request.get("image"))
        return _ended(await session.turn(request["user"], request.get("cwd")))

    async def compact(self, request: m.Compact) -> m.Ended:
        self.agent.session = session = self.store.sessions[request["thread"]]
        return _ended(await session.compact())

    async def history(self, request: m.History) -> m.Shown:
        session = self.store.sessions[request["thread"]]
        window = session.window.number
        return {"items": _items(session.history), "window": window, "state": _state(session)}

    async def fork(self, request: m.Fork) -> m.Created:
        through, subagent = request.get("through"), request.get("subagent", False)
        return {"thread": await _refusing(self.store.fork(request["thread"], through, subagent))}

    async def revert(self, request: m.Revert) -> m.Done:
        await _refusing(self.store.revert(request["thread"], request["before"]))
        return {}

    async def rollback(self, request: m.Rollback) -> m.Done:
        return {"saved": await _refusing(self.store.roll_back(request["thread"], request["turns"]))}

    async def delete(self, request: m.Delete) -> m.Done:
        await self.store.delete(request["thread"])
        return {}

    async def archive(self, request: m.Archive) -> m.Done:
        await self.store.archive(request["thread"])
        return {}

    async def unarchive(self, request: m.Unarchive) -> m.Done:
        await _refusing(self.store.unarchive(request["thread"]))
        return {}

    async def listing(self, request: m.Listing) -> m.Page:
        thread, size = request["thread"], request["limit"]
        cursor = int(request["cursor"]) if "cursor" in request else None
        descending = request.get("descending", False)
        turns = await self.store.page(thread, "thread_turns", cursor, size, descending)
        said = await self.said(thread, size if cursor is None else NO_LIMIT - 1, descending)
        page: m.Page = {
            "turns": [{"id": r[2], "status": r[7], "items": said.get(r[2], [])} for r in turns.rows]
        }
        if turns.next_cursor is not None:
            page["next"] = str(turns.next_cursor)
        return page

    async def said(self, thread: str, size: int, descending: bool) -> dict[str, list[m.Item]]:
        """Each turn's items, in pages of this size."""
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


async def _refusing(work: Awaitable[T]) -> T:
    try:
        return await work
    except ports.Refused as refusal:
        raise Refused(refusal) from None


def _ended(result: TurnResult) -> m.Ended:
    return {"turn": result.turn_id, "ending": result.status, "saved": result.saved}


def _state(session: Session) -> Any:
    window = ("window_number", "first_window_id", "previous_window_id", "window_id")
    state = dict(zip(window, session.window, strict=True)) | {
        "history": session.history[:],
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
    items: list[m.Item] = []
    for role, text, call_id, attachment in map(item_of, history):
        item: m.Item = {"role": role, "text": text}
        items.append(item)
        if call_id:
            item["call_id"] = call_id
        elif attachment:
            item["image" if role == "user" else "signature"] = attachment
    return items
