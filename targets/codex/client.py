"""A client of one `codex app-server` process, which also serves as its model and its tool."""

import socket
from collections.abc import Callable
from itertools import count
from typing import Any

import orjson

from rollcheck.model.calls import Request
from rollcheck.model.errors import HarnessError
from rollcheck.model.records import Json
from rollcheck.targets.child import Child
from rollcheck.targets.codex import events, model_server
from rollcheck.targets.player import INTERRUPT, Player
from rollcheck.targets.store import Declined

INVALID_REQUEST = -32600
PATIENCE = 5  # Seconds that a request is held for the notifications that should precede it.


class Client:
    def __init__(self, child: Child, player: Callable[[], Player], hooked: bool) -> None:
        self.child, self.player, self.hooked = child, player, hooked
        self.ids = count(1)
        self.stalled: list[socket.socket] = []
        self.begin(None)

    def begin(self, thread: str | None) -> None:
        """Start a call, which may be a turn of this thread."""
        self.thread, self.output = thread, ""
        self.turn: str | None = None
        self.ending: Any = None
        self.saved, self.interrupting = True, False
        self.replies: dict[int, Json] = {}

    def request(self, method: str, params: Json) -> Json:
        return self.reply_to(self.send(method, params))

    def reply_to(self, number: int) -> Json:
        while number not in self.replies:
            self.serve()
        reply = self.replies.pop(number)
        if "error" in reply:
            error = reply["error"]
            raise Declined(error.get("message", ""), error.get("code") == INVALID_REQUEST)
        return dict(reply["result"])

    def send(self, method: str, params: Json) -> int:
        number = next(self.ids)
        self.player().sent.append((method, params))
        self.child.send({"id": number, "method": method, "params": params})
        return number

    def finish_turn(self) -> None:
        while self.ending is None:
            self.serve()
        self.close()

    def close(self) -> None:
        while self.stalled:
            self.stalled.pop().close()

    def serve(self) -> None:
        """Deal with whatever comes next."""
        received = self.child.receive()
        if isinstance(received, socket.socket):
            self.serve_model(received)
        else:
            self.serve_line(_parsed(received))
        if self.interrupting and self.turn:
            self.interrupting = False
            self.send("turn/interrupt", {"threadId": self.thread, "turnId": self.turn})

    def serve_line(self, line: Json) -> None:
        method, params = line.get("method"), line.get("params") or {}
        if self.thread and params.get("threadId") == self.thread:
            events.note(self.player().events, line)
        if method is None:
            self.replies[line.get("id", 0)] = line
        elif method == "item/tool/call":
            struck = self.player().struck("tool.call")
            self.interrupting |= struck is INTERRUPT
            if struck is not INTERRUPT:
                content = [{"type": "inputText", "text": self.output}]
                result = {"success": struck is None, "contentItems": content}
                self.child.send({"id": line["id"], "result": result})
        elif method == "warning" and "failed to save" in params.get("message", "").lower():
            self.saved = False
        elif method in ("turn/started", "turn/completed") and params["threadId"] == self.thread:
            self.turn = params["turn"]["id"]
            if method == "turn/completed":
                self.ending = params["turn"]["status"]

    def serve_model(self, peer: socket.socket) -> None:
        """Codex waits for us here, so a fault falls exactly. An interrupt is sent from `serve`."""
        player = self.player()
        self.stalled.append(peer)
        request = model_server.read_request(peer)
        if request:
            self.catch_up(request)
        answer = request and player.model(request)
        if answer is INTERRUPT:
            self.interrupting = True
        elif not (request and answer) or answer["kind"] == "fail" or player.script is None:
            model_server.refuse(peer)
        else:
            self.output = answer.get("output", "")
            name = f"{player.script.number}_{len(player.requests)}"
            model_server.reply(peer, name, answer, player.script.floats, request.sent.remote)

    def catch_up(self, request: Request) -> None:
        """A request travels by another way than the notifications, and may overtake them."""
        seen = self.player().events
        while self.thread and self.ending is None and events.overtook(request, seen, self.hooked):
            if not self.child.has_output(PATIENCE):
                return
            self.serve()


def _parsed(line: bytes) -> Json:
    try:
        return dict(orjson.loads(line))
    except (ValueError, TypeError):
        raise HarnessError(f"not a message of codex app-server: {line[:200]!r}") from None
