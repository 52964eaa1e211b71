"""A client of one `codex app-server` process, which also plays its model and its tool."""

import socket
from collections.abc import Callable
from itertools import count

import orjson

from rollcheck.model.calls import Request, Strike
from rollcheck.model.codex.records import message
from rollcheck.model.errors import HarnessError
from rollcheck.model.records import Json
from rollcheck.model.script import TOKENS_LOW, Script
from rollcheck.targets.child import Child
from rollcheck.targets.codex import model_server

INVALID_REQUEST = -32600


class Declined(Exception):
    """An error response."""

    def __init__(self, error: Json) -> None:
        super().__init__(error.get("message", ""))
        self.refused = error.get("code") == INVALID_REQUEST


class Play:
    """The script of one call, and what was seen of it."""

    def __init__(self, script: Script | None = None) -> None:
        self.script = script or Script(0, prompt=None)
        self.moves = iter(self.script.moves)
        self.output = ""
        self.requests: list[Request] = []
        self.saved = True
        self.thread: str | None = None
        self.turn: str | None = None
        self.ending: str | None = None
        self.interrupting = False


class Client:
    def __init__(self, child: Child, reach: Callable[[str], Strike | None]) -> None:
        self.child, self.reach = child, reach
        self.ids = count(1)
        self.play = Play()
        self.stalled: list[socket.socket] = []

    def request(self, method: str, params: Json) -> Json:
        number = self.send(method, params)
        while True:
            reply = self.serve()
            if reply.get("id") == number and "method" not in reply:
                if "error" in reply:
                    raise Declined(reply["error"])
                return dict(reply["result"])

    def send(self, method: str, params: Json) -> int:
        number = next(self.ids)
        self.child.send({"id": number, "method": method, "params": params})
        return number

    def finish_turn(self) -> None:
        while self.play.ending is None:
            self.serve()
        self.hang_up()

    def hang_up(self) -> None:
        while self.stalled:
            self.stalled.pop().close()

    def serve(self) -> Json:
        """Deal with whatever comes next. Returns it if it is a line of output."""
        play, received, line = self.play, self.child.receive(), {}
        if isinstance(received, socket.socket):
            self.serve_model(received)
        else:
            line = _parsed(received)
            self.serve_line(line)
        if play.interrupting and play.turn:
            play.interrupting = False
            self.send("turn/interrupt", {"threadId": play.thread, "turnId": play.turn})
        return line

    def serve_line(self, line: Json) -> None:
        play, method, params = self.play, line.get("method"), line.get("params") or {}
        if method == "item/tool/call":
            if (effect := self.strike_at("tool.call")) != "cancel":
                content = [{"type": "inputText", "text": play.output}]
                result = {"success": effect is None, "contentItems": content}
                self.child.send({"id": line["id"], "result": result})
        elif method == "warning" and "failed to save" in params.get("message", "").lower():
            play.saved = False
        elif method in ("turn/started", "turn/completed") and params["threadId"] == play.thread:
            play.turn = params["turn"]["id"]
            if method == "turn/completed":
                play.ending = params["turn"]["status"]

    def serve_model(self, peer: socket.socket) -> None:
        play, script = self.play, self.play.script
        self.stalled.append(peer)
        request = model_server.read_request(peer)
        if request is None:
            return model_server.refuse(peer)
        summaries = sum(earlier.kind == "summary" for earlier in play.requests)
        play.requests.append(request)
        name = f"{script.number}_{len(play.requests)}"
        point = "model.summarise" if request.kind == "summary" else "model.respond"
        if effect := self.strike_at(point):
            return None if effect == "cancel" else model_server.refuse(peer)
        if request.kind == "summary":
            if script.mishap == "summary-fails":
                return model_server.refuse(peer)
            text = script.summary(summaries, request.view.items)
            play.requests[-1], item = request._replace(summary=text), message("assistant", text)
            return model_server.answer(peer, name, item, TOKENS_LOW, script.floats)
        move = next(play.moves, None)
        if move is None or move.kind == "fail":
            return model_server.refuse(peer)
        if move.kind == "stall":
            play.interrupting = True
            return None
        play.output = move.output
        if move.kind == "call":
            item = {"type": "function_call", "name": "ping", "call_id": move.call_id}
            item["arguments"] = move.text
        else:
            item = message("assistant", move.text) | (
                {"phase": script.phase} if script.phase else {}
            )
        return model_server.answer(peer, name, item, move.tokens, script.floats)

    def strike_at(self, point: str) -> str | None:
        """Codex waits for us here, so a fault falls exactly. An interrupt is sent from `serve`."""
        strike = self.reach(point)
        self.play.interrupting |= strike is not None and strike.effect == "cancel"
        return strike.effect if strike else None


def _parsed(line: bytes) -> Json:
    try:
        return dict(orjson.loads(line))
    except (ValueError, TypeError):
        raise HarnessError(f"not a message of codex app-server: {line[:200]!r}") from None
