"""A `Session` of the OpenAI Agents SDK, inside its compaction wrapper, behind the protocol.

Turns go through the SDK's own `Runner`, so they are saved and compacted as an application's are.
Automatic compaction and `run_compaction` are separate code in the SDK: a turn brings the first
once enough has been said, and `compact` the second.
"""

import importlib
import uuid
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import agents
from agents.memory import OpenAIResponsesCompactionSession
from openai.types import responses
from openai.types.responses.response_usage import InputTokensDetails

from rollcheck.targets import messages as m
from rollcheck.targets.serving import Adapter, Factory

VERSION = version("openai-agents")
ABOUT = (
    "The session, by default a SQLiteSession, is inside an OpenAIResponsesCompactionSession."
    " turn is Runner.run, compact is run_compaction, history is get_items,"
    " and delete is clear_session."
)
COMPACT_AT = 4  # Items that are not the user's.
Opener = Callable[[str, Path], Any]  # From a session's id and the folder to a `Session`.


def sqlite_session(session_id: str, folder: Path) -> Any:
    return agents.SQLiteSession(session_id, folder / "sessions.db")


def prepare(opener: str) -> Factory:
    agents.set_tracing_disabled(True)
    # Old releases cannot count usage with the newest `openai`, which requires more counts.
    for count in InputTokensDetails.model_fields.values():
        count.default = 0
    InputTokensDetails.model_rebuild(force=True)
    module, _, name = opener.partition(":")
    return partial(
        Sessions, getattr(importlib.import_module(module), name) if opener else sqlite_session
    )


class ModelFailed(Exception):
    """The harness failed a request."""


class AskedModel(agents.Model):  # type: ignore[misc]
    """The model, its one tool, and the client that compacts."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter, self.output = adapter, ""
        self.responses = self

    def ask(self, kind: Any, history: list[Any]) -> m.Answer:
        answer = self.adapter.ask({"ask": kind, "items": _items(history)})
        if answer["kind"] == "fail":
            raise ModelFailed
        return answer

    async def get_response(self, system_instructions: Any, input: Any, *_: Any, **__: Any) -> Any:
        answer, name = self.ask("model", input), uuid.uuid4().hex
        if answer["kind"] == "call":
            self.output = answer["output"]
            item = responses.ResponseFunctionToolCall(
                type="function_call",
                name="ping",
                call_id=answer["call_id"],
                arguments=answer["text"],
            )
        else:
            text = responses.ResponseOutputText(
                type="output_text", text=answer["text"], annotations=[]
            )
            item = responses.ResponseOutputMessage(
                type="message",
                id=f"msg_{name}",
                role="assistant",
                status="completed",
                content=[text],
            )
        first = [_reasoning(answer["reasoning"], name)] if "reasoning" in answer else []
        return agents.ModelResponse([*first, item], agents.Usage(), f"resp_{name}")

    def stream_response(self, *_: Any, **__: Any) -> Any:
        raise NotImplementedError("turns are not streamed")

    async def ping(self, context: Any, arguments: str) -> str:
        return self.output

    async def compact(self, input: list[Any], **_: Any) -> Any:
        summary = self.ask("summary", input)["text"]
        return SimpleNamespace(output=[{"type": "compaction", "encrypted_content": summary}])


class Sessions(Adapter):
    def __init__(self, opener: Opener, folder: Path) -> None:
        self.opener, self.folder = opener, folder
        self.model = AskedModel(self)
        parameters = {"type": "object", "properties": {"note": {"type": "string"}}}
        tool = agents.FunctionTool("ping", "", parameters, self.model.ping)
        self.agent = agents.Agent("agent", model=self.model, tools=[tool])
        self.sessions: dict[str, Any] = {}

    def hello(self, request: m.Hello) -> m.Greeting:
        return {
            "protocol": m.VERSION,
            "name": "openai-agents",
            "version": VERSION,
            "about": ABOUT,
            "capabilities": [
                *("model", "tools", "summary-errors", "concurrent-compaction"),
                *("delete", "reasoning", "content:image", "content:lone-surrogate"),
            ],
            "retains": "nothing",
            "second_writer": "shared",
        }

    def load(self, thread: str) -> str:
        if thread not in self.sessions:
            self.sessions[thread] = OpenAIResponsesCompactionSession(
                thread,
                self.opener(thread, self.folder),
                client=self.model,
                compaction_mode="input",
                should_trigger_compaction=_due,
            )
        return thread

    async def start(self, request: m.Start) -> m.Created:
        return {"thread": self.load(uuid.uuid4().hex)}

    async def resume(self, request: m.Resume) -> m.Done:
        self.load(request["thread"])
        return {}

    async def turn(self, request: m.Turn) -> m.Ended:
        session, said = self.sessions[request["thread"]], request["user"]
        parts = [
            {"type": "input_text", "text": said},
            {"type": "input_image", "image_url": request.get("image"), "detail": "auto"},
        ]
        given = [{"role": "user", "content": parts}] if "image" in request else said
        return await _ended(agents.Runner.run(self.agent, given, session=session))

    async def compact(self, request: m.Compact) -> m.Ended:
        return await _ended(self.sessions[request["thread"]].run_compaction({"force": True}))

    async def history(self, request: m.History) -> m.Shown:
        return {"items": _items(await self.sessions[request["thread"]].get_items())}

    async def delete(self, request: m.Delete) -> m.Done:
        await self.sessions.pop(request["thread"]).clear_session()
        return {}


def _reasoning(item: m.Item, name: str) -> Any:
    summary = [{"type": "summary_text", "text": item["text"]}]
    return responses.ResponseReasoningItem(
        type="reasoning", id=f"rs_{name}", summary=summary, encrypted_content=item["signature"]
    )


def _due(decision: dict[str, Any]) -> bool:
    return len(decision["compaction_candidate_items"]) >= COMPACT_AT


async def _ended(work: Any) -> m.Ended:
    try:
        await work
    except ModelFailed:
        return {"ending": "failed"}
    return {}


def _items(history: list[Any]) -> list[m.Item]:
    return [_item(each) for each in history]


def _item(item: dict[str, Any]) -> m.Item:
    match item.get("type", "message"):
        case "compaction":
            return {"role": "summary", "text": item["encrypted_content"]}
        case "function_call":
            return {"role": "call", "text": item["arguments"], "call_id": item["call_id"]}
        case "function_call_output":
            return {"role": "output", "text": item["output"], "call_id": item["call_id"]}
        case "reasoning":
            text, signature = item["summary"][0]["text"], item.get("encrypted_content") or ""
            return {"role": "reasoning", "text": text, "signature": signature}
    content = item["content"]
    parts = [{"text": content}] if isinstance(content, str) else content
    shown: m.Item = {"role": item["role"], "text": "".join(each.get("text", "") for each in parts)}
    if "image_url" in parts[-1]:
        shown["image"] = parts[-1]["image_url"]
    return shown
