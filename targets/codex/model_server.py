"""The stand-in for the model: Codex's one HTTP request, and the event stream that answers it."""

import http.client
import re
import socket
from contextlib import suppress
from typing import Literal

import orjson

from rollcheck.model.calls import Request, View
from rollcheck.model.codex.observations import Sent
from rollcheck.model.codex.records import texts
from rollcheck.model.records import Json
from rollcheck.model.script import Item
from rollcheck.targets.child import timeout
from rollcheck.targets.items import item_from, item_of, reasoning_from
from rollcheck.targets.messages import Answer

DESK = re.compile(r"<cwd>[^<]*(?=/work/\w+</cwd>)")  # What scripts leave out of a directory.
PREFIXES = {"message": "msg", "function_call": "fc", "reasoning": "rs", "compaction": "cmp"}
RATE_LIMITS = (
    b"x-codex-primary-used-percent: 12.5\r\n"
    b"x-codex-primary-window-minutes: 300\r\n"
    b"x-codex-primary-reset-at: 1900000000\r\n"
)


def read_request(peer: socket.socket) -> Request | None:
    """None if it is no request to the model, or its sender died."""
    peer.settimeout(timeout())
    with suppress(OSError, ValueError), peer.makefile("rb") as stream:
        if stream.readline().startswith(b"POST /v1/responses"):
            headers = http.client.parse_headers(stream)
            text = stream.read(int(headers["content-length"] or 0))
            metadata = orjson.loads(headers["x-codex-turn-metadata"] or "{}")
            purpose = metadata.get("request_kind")
            kind: Literal["turn", "summary"] = "summary" if purpose == "compaction" else "turn"
            window = int((headers["x-codex-window-id"] or "").rpartition(":")[2])
            sent = _sent(orjson.loads(text), metadata.get("context_window_id"))
            return Request(kind, View(tuple(map(_shown, sent.history)), window), sent=sent)
    return None


def _sent(body: Json, window_id: str | None) -> Sent:
    """Later releases send the instructions as the first item."""
    history, instructions = body["input"], body.get("instructions")
    if not instructions and history and history[0].get("role") == "developer":
        instructions = "".join(texts(history.pop(0)))
    remote = bool(history) and history[-1]["type"] == "compaction_trigger"
    return Sent(instructions or "", history[:-1] if remote else history, window_id, remote)


def _shown(item: Json) -> Item:
    shown = item_of(item)
    return shown._replace(text=DESK.sub("<cwd>", shown.text))


def refuse(peer: socket.socket) -> None:
    _send(peer, b"HTTP/1.1 500 Failed\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")


def reply(peer: socket.socket, name: str, answer: Answer, floats: bool, remote: bool) -> None:
    compaction = {"type": "compaction", "encrypted_content": answer["text"]}
    item, tokens = compaction if remote else item_from(answer), answer["tokens"]
    thought = reasoning_from(answer)
    usage = {"input_tokens": tokens, "output_tokens": 0, "total_tokens": tokens}
    items = [{"id": f"{PREFIXES[it['type']]}_{name}", **it} for it in (thought, item) if it]
    events: list[Json] = [
        {"type": "response.created", "response": {"id": f"resp_{name}"}},
        *({"type": "response.output_item.done", "item": each} for each in items),
        {"type": "response.completed", "response": {"id": f"resp_{name}", "usage": usage}},
    ]
    head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n"
    body = (b"event: %s\ndata: %s\n\n" % (e["type"].encode(), orjson.dumps(e)) for e in events)
    _send(peer, head + (RATE_LIMITS if floats else b"") + b"\r\n" + b"".join(body))


def _send(peer: socket.socket, data: bytes) -> None:
    with peer, suppress(OSError):
        peer.sendall(data)
