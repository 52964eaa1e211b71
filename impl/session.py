"""One loaded thread: its live history, its baselines, and the turns that change them.

Memory changes and the records that describe them are queued with no await in between, so no
cancellation can part them. A failed append fails nothing: the records stay queued, and the
turn's result says that it is not saved.
"""

import sqlite3
from asyncio import CancelledError
from collections.abc import Awaitable
from contextlib import suppress
from typing import Literal, NamedTuple

from rollcheck.impl import history, world
from rollcheck.impl.ports import ModelError, Ports, Prompt, Reply
from rollcheck.impl.projector import Projector
from rollcheck.impl.reducer import Stopped
from rollcheck.impl.writer import Writer
from rollcheck.model.codex import records
from rollcheck.model.codex.records import Restored, Window, message, texts
from rollcheck.model.records import Json

INSTRUCTIONS = "Be brief."
CONTEXT_WINDOW = 1_000_000
COMPACT_AT = 500_000
SUMMARY_PREFIX = f"{records.SUMMARY_OPENING} this task and left these notes:"
# Codex rejects a settings record that lacks any of these.
SETTINGS = {
    "model": "m",
    "model_provider_id": "mock",
    "approval_policy": "never",
    "approvals_reviewer": "user",
    "permission_profile": {"type": "disabled"},
    "collaboration_mode": {"mode": "default", "settings": {"model": "m"}},
}


Status = Literal["completed", "failed", "interrupted"]


class Aborted(Exception):
    """A hook stopped the turn."""


class TurnResult(NamedTuple):
    turn_id: str
    status: Status
    saved: bool


class Flags(NamedTuple):
    """What has happened once in this window."""

    new_window_requested: bool = False
    reminder_delivered: bool = False
    fallback_delivered: bool = False


def settings_of(cwd: str) -> Json:
    return {"thread_settings": {"cwd": cwd, **SETTINGS}}


def advanced(window: Window, new_id: str) -> Window:
    number = min(window.number + 1, records.WINDOW_NUMBER_MAX)
    return Window(number, window.first, window.current, new_id)


class Session:
    def __init__(
        self, ports: Ports, writer: Writer, projector: Projector | None, cwd: str, start: Restored
    ) -> None:
        self.agent, self.mint, self.now = ports.agent, ports.mint, ports.now
        self.writer, self.projector, self.cwd = writer, projector, cwd
        self.thread: str = writer.span.header["id"]
        self.turn_id = ""
        self.history_version = 0
        self.session_start_sources: list[str] = []
        self.image: str | None = None
        self.restore(start)

    def restore(self, start: Restored) -> None:
        self.history, window, self.reference, self.baseline, self.tokens = start
        current = window.current or self.mint()
        self.window = Window(window.number, window.first or current, window.previous, current)
        self.prefill: int | None = None
        used = self.tokens["last_token_usage"]["total_tokens"] if self.tokens else 0
        self.flags = Flags(new_window_requested=used >= COMPACT_AT)
        self.context_doubtful = self.last_told() != self.baseline

    def last_told(self) -> Json | None:
        """A crash or a rollback can part a context message from the baseline that goes with it."""
        for item in reversed(self.history):
            if records.is_contextual(item) and "<cwd>" in (text := texts(item)[0]):
                return world.world_of(text.partition("<cwd>")[2].partition("</cwd>")[0])
        return None

    # Turns

    def attach(self, image: str | None) -> None:
        """Give the next prompt an image, as a data URL, or none."""
        self.image = image

    async def turn(self, text: str, cwd: str | None) -> TurnResult:
        if cwd is not None:
            self.cwd = cwd
            self.writer.enqueue("thread_settings_applied", settings_of(cwd))
        return await self.run_task(self.converse(text))

    async def compact(self) -> TurnResult:
        return await self.run_task(self.compaction(mid_turn=False))

    async def run_task(self, work: Awaitable[None]) -> TurnResult:
        """Cancelling the task interrupts the turn, which still ends in the log."""
        self.turn_id, started = self.mint(), self.now()
        event: Json = {"turn_id": self.turn_id, "started_at": started}
        self.writer.enqueue("task_started", {**event, "model_context_window": CONTEXT_WINDOW})
        status: Status
        try:
            await work
            kind, status = "task_complete", "completed"
        except (ModelError, OSError) as error:
            kind, status, event["error"] = "task_complete", "failed", {"message": str(error)}
        except (Aborted, CancelledError):
            kind, status, event["reason"] = "turn_aborted", "interrupted", "interrupted"
        ended = self.now()
        times = {"completed_at": ended, "duration_ms": 1000 * (ended - started)}
        self.writer.enqueue(kind, {**event, **times})
        with suppress(CancelledError, OSError):
            await self.persist()
        return TurnResult(self.turn_id, status, self.saved())

    def saved(self) -> bool:
        return not self.writer.queue

    async def converse(self, text: str) -> None:
        if self.flags.new_window_requested:
            await self.compaction(mid_turn=False)
        self.record_context()
        self.record_prompt(text)
        while True:
            await self.persist()
            while self.session_start_sources:
                await self.agent.run_hook(f"session_start:{self.session_start_sources.pop()}")
            reply = await self.agent.respond(self.prompt())
            if reply.reasoning:
                self.record(reply.reasoning)
            if reply.item["type"] == "message":
                self.record_answer(reply.item)
                return await self.count_tokens(reply)
            self.record(reply.item)
            await self.persist()
            self.record_output(reply.item, await self.agent.call_tool(reply.item))
            await self.count_tokens(reply)
            if self.flags.new_window_requested:
                await self.compaction(mid_turn=True)

    def prompt(self) -> Prompt:
        return Prompt(history.paired(self.history), f"{self.thread}:{self.window.number}")

    def record(self, item: Json) -> None:
        [item] = history.with_ids([item], self.mint)
        self.history.append(item)
        self.writer.enqueue("response_item", item)

    def record_context(self) -> None:
        """Tell the model its environment, unless the baselines show that it knows."""
        state = world.world_of(self.cwd)
        if self.reference is None or self.baseline != state or self.context_doubtful:
            self.record(world.context_message(self.cwd))
        if self.reference is None or self.baseline is None:
            self.writer.enqueue("world_state", {"full": True, "state": state})
        elif patch := world.difference(self.baseline, state):
            self.writer.enqueue("world_state", {"full": False, "state": patch})
        self.reference, self.baseline, self.context_doubtful = self.turn_context(), state, False
        self.writer.enqueue("turn_context", self.reference)

    def turn_context(self) -> Json:
        policies = {"approval_policy": "never", "sandbox_policy": {"type": "read-only"}}
        return {
            "turn_id": self.turn_id,
            "cwd": self.cwd,
            "model": "m",
            "summary": "none",
        } | policies

    def record_prompt(self, text: str) -> None:
        prompt, image, self.image = message("user", text), self.image, None
        if image:
            prompt["content"].append({"type": "input_image", "image_url": image})
        self.record(prompt)
        content = [{"type": "text", "text": text}]
        self.complete({"type": "UserMessage", "id": self.mint(), "content": content})
        self.writer.enqueue("user_message", {"message": text})

    def record_answer(self, item: Json) -> None:
        [text] = texts(item)
        shown = {"content": [{"type": "Text", "text": text}], "phase": item.get("phase")}
        self.complete({"type": "AgentMessage", "id": self.mint(), **shown})
        self.writer.enqueue("agent_message", {"message": text})
        self.record(item)

    def record_output(self, call: Json, output: str) -> None:
        tool = {"tool": call["name"], "arguments": {}, "status": "completed"}
        self.complete({"type": "DynamicToolCall", "id": call["call_id"], **tool})
        self.record(history.tool_output(call, output))

    def complete(self, item: Json) -> None:
        event = {"thread_id": self.thread, "turn_id": self.turn_id, "item": item}
        self.writer.enqueue("item_completed", event)

    async def count_tokens(self, reply: Reply) -> None:
        self.record_usage(reply.tokens, reply.tokens, reply.rate_limits)
        self.prefill = self.prefill and reply.tokens
        if reply.tokens >= COMPACT_AT:
            self.flags = self.flags._replace(new_window_requested=True)
            if not self.flags.reminder_delivered:
                self.flags = self.flags._replace(reminder_delivered=True)
                await self.agent.emit({"type": "token_budget_reminder"})

    def record_usage(self, last: int, spent: int, rate_limits: Json | None = None) -> None:
        total = self.tokens["total_token_usage"]["total_tokens"] if self.tokens else 0
        self.tokens = {
            "total_token_usage": usage(total + spent, total + spent),
            "last_token_usage": usage(spent, last),
            "model_context_window": CONTEXT_WINDOW,
        }
        self.writer.enqueue("token_count", {"info": self.tokens, "rate_limits": rate_limits})

    async def persist(self) -> None:
        if await self.writer.flush():
            await self.project()

    async def project(self) -> None:
        """A projection that fails is only behind: the next append or resume catches it up."""
        if self.projector:
            try:
                await self.projector.catch_up()
            except (OSError, sqlite3.Error, Stopped) as error:
                await self.projection_failed(error)

    async def projection_failed(self, error: Exception) -> None:
        await self.agent.emit({"type": "projection_failed", "message": str(error)})

    # Compaction

    async def compaction(self, mid_turn: bool) -> None:
        await self.persist()
        await self.hook("pre_compact")
        item = {"type": "ContextCompaction", "id": self.mint()}
        await self.agent.emit({"type": "item_started", "item": item})
        summary = await self.summary()
        items = self.replacement(summary)
        if mid_turn:
            items = history.with_context(items, world.context_message(self.cwd))
            await self.install(summary, items, self.turn_context(), world.world_of(self.cwd))
        else:
            await self.install(summary, items, None, None)
        await self.recompute_tokens()
        await self.announce(item)
        await self.hook("post_compact")

    async def hook(self, name: str) -> None:
        if not await self.agent.run_hook(name):
            raise Aborted

    async def summary(self) -> str:
        """Ask under the old window. The reply is no answer, so it is not recorded as one."""
        try:
            reply = await self.agent.summarise(self.prompt())
        except ModelError:
            self.flags = self.flags._replace(fallback_delivered=True)
            raise
        return f"{SUMMARY_PREFIX}\n{texts(reply.item)[0]}"

    def replacement(self, summary: str) -> list[Json]:
        items = history.replacement(self.history, summary)
        items[-1]["internal_chat_message_metadata_passthrough"] = {"turn_id": self.turn_id}
        return items

    async def install(
        self, summary: str, items: list[Json], reference: Json | None, baseline: Json | None
    ) -> None:
        """The only way to replace history: memory, window and log change as one step."""
        items = history.with_ids(items, self.mint)
        self.advance_window()
        self.replace_history(items, reference, baseline)
        self.record_checkpoint(summary, items)
        self.record_baselines(reference, baseline)
        self.session_start_sources.append("compact")
        await self.persist()

    def advance_window(self) -> None:
        self.window, self.flags = advanced(self.window, self.mint()), Flags()

    def replace_history(
        self, items: list[Json], reference: Json | None, baseline: Json | None
    ) -> None:
        self.history, self.reference, self.baseline = list(items), reference, baseline
        self.history_version += 1
        self.prefill, self.context_doubtful = None, False

    def record_checkpoint(self, summary: str, items: list[Json]) -> None:
        names = ("window_number", "first_window_id", "previous_window_id", "window_id")
        window = dict(zip(names, self.window, strict=True))
        self.writer.enqueue(
            "compacted", {"message": summary, "replacement_history": items} | window
        )

    def record_baselines(self, reference: Json | None, baseline: Json | None) -> None:
        if baseline is not None:
            self.writer.enqueue("world_state", {"full": True, "state": baseline})
        if reference is not None:
            self.writer.enqueue("turn_context", reference)

    async def recompute_tokens(self) -> None:
        self.prefill = history.estimate(INSTRUCTIONS, self.history)
        self.record_usage(self.prefill, spent=0)
        await self.persist()
        await self.agent.emit({"type": "token_count"})

    async def announce(self, item: Json) -> None:
        self.complete(item)
        self.writer.enqueue("context_compacted", {})
        await self.persist()
        await self.agent.emit({"type": "item_completed", "item": item})
        await self.agent.emit({"type": "context_compacted"})
        await self.agent.emit({"type": "warning", "message": "Long threads lose accuracy."})


def usage(input_tokens: int, total: int) -> Json:
    zeros = {"cached_input_tokens": 0, "output_tokens": 0, "reasoning_output_tokens": 0}
    return {"input_tokens": input_tokens, **zeros, "total_tokens": total}
