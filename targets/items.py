"""Model items in the format of the Responses API, as Codex and the reference hold them."""

from rollcheck.model.codex.records import message, texts
from rollcheck.model.records import Json
from rollcheck.model.script import Item
from rollcheck.targets.messages import Answer


def item_of(item: Json) -> Item:
    kind = item["type"]
    if kind == "function_call":
        return Item("call", item["arguments"], item["call_id"])
    if kind == "function_call_output":
        output = item["output"]
        text = output if isinstance(output, str) else "".join(texts({"content": output}))
        return Item("output", text, item["call_id"])
    if kind == "compaction":
        return Item("summary", item.get("encrypted_content") or "")
    if kind == "reasoning":
        text = "".join(texts({"content": item.get("summary")}))
        return Item(kind, text, None, item.get("encrypted_content") or "")
    return Item(item.get("role") or kind, "".join(texts(item)), None, _image(item.get("content")))


def _image(parts: object) -> str:
    for part in parts if isinstance(parts, list) else ():
        if isinstance(part, dict) and "image_url" in part:
            return str(part["image_url"])
    return ""


def reasoning_from(answer: Answer) -> Json | None:
    """What the stand-in model thinks first."""
    if (given := answer.get("reasoning")) is None:
        return None
    summary = [{"type": "summary_text", "text": given["text"]}]
    return {"type": "reasoning", "summary": summary, "encrypted_content": given["signature"]}


def item_from(answer: Answer) -> Json:
    """What the stand-in model says."""
    if answer["kind"] == "call":
        call = {"name": "ping", "arguments": answer["text"], "call_id": answer["call_id"]}
        return {"type": "function_call", **call}
    item = message("assistant", answer["text"])
    return item | {"phase": answer["phase"]} if "phase" in answer else item
