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
    text = image = ""
    for part in content if type(content := item.get("content")) is list else ():
        if type(part) is dict and type(said := part.get("text")) is str:
            text += said
        elif type(part) is dict:
            image = image or str(part.get("image_url", ""))
    return Item(item.get("role") or kind, text, None, image)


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
