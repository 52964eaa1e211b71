"""Items and errors as Codex stores them for its clients, which is not as it logs them."""

import posixpath
import re
import shlex
from collections.abc import Callable
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from rollcheck.faults.lines import TYPE_NAME
from rollcheck.impl.reducer import snapshot
from rollcheck.model.codex.records import ITEM_KINDS, texts
from rollcheck.model.codex.releases import Release, stores_field
from rollcheck.model.records import Json

# The fields of each type, null where the log has none. An older release lacks some.
FIELDS = {
    "userMessage": "id clientId content",
    "agentMessage": "moderation id text phase memoryCitation delivery questions",
    "reasoning": "id summary content",
    "plan": "id text",
    "hookPrompt": "id fragments",
    "contextCompaction": "id",
    "functionCallOutput": "id name namespace output",
    "commandExecution": "id pluginId scriptPath command cwd processId source status "
    "commandActions aggregatedOutput exitCode durationMs",
    "fileChange": "id changes status",
    "mcpToolCall": "id server environmentId tool status arguments appContext mcpAppUi "
    "pluginId readOnlyHint result error durationMs",
    "dynamicToolCall": "id namespace tool arguments status contentItems success durationMs",
    "collabAgentToolCall": "id tool status senderThreadId receiverThreadIds prompt model "
    "reasoningEffort agentsStates",
    "subAgentActivity": "model reasoningEffort id kind agentThreadId agentPath",
    "webSearch": "id query action results",
    "imageView": "id path",
    "sleep": "id durationMs",
    "imageGeneration": "id status revisedPrompt result transparentBackground failure generationId",
    "enteredReviewMode": "id review",
    "exitedReviewMode": "id review",
    "error": "message codexErrorInfo additionalDetails misalignment",
}
EXTENSIONS = {
    "clock.sleep": "sleep",
    "web.search": "webSearch",
    "image_gen.generation": "imageGeneration",
}
ACTIONS = {"search": ("query", "queries"), "openPage": ("url",), "findInPage": ("url", "pattern")}
NO_REVIEW = "Reviewer failed to output a response."


@lru_cache(maxsize=4096)
def camel(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name[:1].lower() + name[1:])


def item_type(item: Json) -> str:
    kind = camel(item["type"])
    return EXTENSIONS.get(str(item.get("kind")), kind) if kind == "extension" else kind


def unknown_item(item: Json) -> str | None:
    """What to say of a model item that is left out of history for its type."""
    if (kind := item["type"]) in ITEM_KINDS:
        return None
    named = f"the unknown type {kind}" if TYPE_NAME.fullmatch(kind) else "no valid type"
    return f"a model item of {named} is left out of the history"


def _camel_all(value: Any) -> Any:
    if isinstance(value, dict):
        return {camel(key): _camel_all(inner) for key, inner in value.items()}
    return [_camel_all(inner) for inner in value] if isinstance(value, list) else value


def _tagged(value: Json) -> Json:
    return value | {"type": camel(value["type"])}


def _path(uri: str) -> str:
    return unquote(uri.removeprefix("file://")) if uri.startswith("file://") else uri


def _input(part: Json) -> Json:
    if part["type"] == "text":
        return part | {"text_elements": _camel_all(part.get("text_elements", []))}
    shown = {"url" if key.endswith("_url") else key: each for key, each in _tagged(part).items()}
    return {"detail": None} | shown if part["type"].endswith("image") else shown


def _command(item: Json) -> Json:
    cwd, actions = _path(item["cwd"]), []
    for parsed in item["parsed_cmd"]:
        action = {"command" if key == "cmd" else key: each for key, each in _tagged(parsed).items()}
        read = {"path": posixpath.join(cwd, action["path"])} if action["type"] == "read" else {}
        actions.append(action | read)
    return {
        "command": shlex.join(item["command"]),
        "cwd": cwd,
        "source": camel(item["source"]),
        "commandActions": actions,
        "aggregatedOutput": item.get("aggregated_output") or None,
    }


def _change(path: str, change: Json) -> Json:
    if change["type"] != "update":
        return {"path": path, "kind": {"type": change["type"]}, "diff": change["content"]}
    moved = change.get("move_path")
    diff = change["unified_diff"] + (f"\n\nMoved to: {moved}" if moved else "")
    return {"path": path, "kind": {"type": "update", "move_path": moved}, "diff": diff}


def _agent_state(state: Json | str) -> Json:
    status, message = (state, None) if isinstance(state, str) else next(iter(state.items()))
    return {"status": camel(status), "message": message}


def _action(action: Json) -> Json:
    return dict.fromkeys(ACTIONS.get(camel(action["type"]), ())) | _tagged(action)


def _result(result: Json) -> Json:
    return {name: result.get(name) for name in ("content", "structuredContent", "_meta")}


# The fields that are not simply renamed.
CONVERSIONS: dict[str, Callable[[Json], Json]] = {
    "userMessage": lambda item: {"content": [_input(part) for part in item["content"]]},
    "agentMessage": lambda item: {"text": "".join(texts(item))},
    "reasoning": lambda item: {
        "summary": item["summary_text"],
        "content": item.get("raw_content", []),
    },
    "commandExecution": _command,
    "fileChange": lambda item: {
        "changes": [_change(*each) for each in sorted(item["changes"].items())],
        "status": item.get("status") or "inProgress",
    },
    "mcpToolCall": lambda item: {"result": item.get("result") and _result(item["result"])},
    "collabAgentToolCall": lambda item: {
        "tool": camel(item["tool"]),
        "agentsStates": {id: _agent_state(each) for id, each in item["agents_states"].items()},
    },
    "webSearch": lambda item: {"action": item.get("action") and _action(item["action"])},
    "imageView": lambda item: {"path": _path(item["path"])},
    "enteredReviewMode": lambda item: {"review": item["user_facing_hint"]},
    "exitedReviewMode": lambda item: {
        "review": (item.get("review_output") or {}).get("overall_explanation") or NO_REVIEW
    },
}


class ClientFormat:
    """Of one release."""

    def __init__(self, release: Release) -> None:
        self.blanks: dict[str, Json] = {}
        for kind, fields in FIELDS.items():
            known = (name for name in fields.split() if stores_field(release, kind, name))
            self.blanks[kind] = dict.fromkeys(known)

    def renamed(self, kind: str, logged: Json, shown: Json) -> Json:
        shown |= self.blanks[kind]
        for key, value in logged.items():
            if key != "type" and (name := camel(key)) in shown:
                shown[name] = value
        return shown

    def item(self, item: Json) -> Json:
        """A type or a shape that we do not know stays as it was logged."""
        kind = item_type(item)
        try:
            shown = self.renamed(kind, item, {"type": kind})
            if kind in CONVERSIONS:
                shown |= CONVERSIONS[kind](item)
            if "durationMs" in shown and (span := item.get("duration")):
                shown["durationMs"] = span["secs"] * 1000 + span["nanos"] // 1_000_000
            if shown.get("status") == "in_progress" and kind != "imageGeneration":
                shown["status"] = "inProgress"
        except (KeyError, TypeError, AttributeError, StopIteration):
            return snapshot(item)
        return shown

    def error(self, error: Json) -> Json:
        shown = self.renamed("error", error, {})
        info = shown["codexErrorInfo"]
        return shown | {"codexErrorInfo": camel(info) if type(info) is str else _camel_all(info)}
