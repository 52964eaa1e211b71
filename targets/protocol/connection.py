"""Requests to an adapter. Each line that comes back is checked, and a mistake is explained."""

import json
import socket
from collections.abc import Callable
from typing import Any

from rollcheck.model.errors import HarnessError
from rollcheck.model.records import Json
from rollcheck.targets import messages
from rollcheck.targets.child import Child
from rollcheck.targets.protocol.schema import misfit, schema_of

ASKS_MAX = 1000  # In one request.
SHOWN_MAX = 300  # Bytes of a line.
STDERR_LINES = 12
OTHER_OUTPUT = "standard output is for the protocol alone, one object a line; log to stderr"


class Mistake(Exception):
    """The last line breaks the protocol: how, and the likely cause if that says more."""


class Connection:
    def __init__(self, child: Child, stderr: Callable[[], str], mask: Callable[[str], str]) -> None:
        self.child, self.stderr, self.mask = child, stderr, mask
        self.sent = self.received = b""

    def request(self, request: Json, answer: Callable[[Any], messages.Answer]) -> Any:
        """The reply or the `Failure`. `answer` is called for each ask, and may raise `Mistake`."""
        try:
            if self.child.buffer:
                self.received = bytes(self.child.buffer).partition(b"\n")[0]
                raise Mistake("a line came after the reply", OTHER_OUTPUT)
            # ASCII, so that no reader can mistake a Unicode line separator for the end of the line.
            self.sent, self.received = json.dumps(request).encode(), b""
            self.child.send(self.sent)
            for _ in range(ASKS_MAX):
                line = self._receive(messages.OPERATIONS[request["op"]][1])
                if "ask" not in line:
                    return line
                self.child.send(json.dumps(answer(line)).encode())
            raise Mistake(f"more than {ASKS_MAX} asks in one request", "a retry loop has no end")
        except Mistake as mistake:
            raise self.blame(*mistake.args) from None

    def _receive(self, reply: type) -> Any:
        while isinstance(received := self.child.receive(), socket.socket):
            received.close()
        self.received = received
        try:
            line = json.loads(received.decode())
        except (ValueError, RecursionError):
            raise Mistake("the line is not JSON in UTF-8", OTHER_OUTPUT) from None
        if not isinstance(line, dict):
            raise Mistake("the line is no JSON object", "a reply with nothing to say is {}")
        if "ask" in line:
            reply = messages.ClientAsk if line["ask"] in ("hook", "event") else messages.ModelAsk
        elif "error" in line:
            reply = messages.Failure
        elif reply is messages.Greeting and line.get("protocol", 1) != messages.VERSION:
            problem = f"the adapter speaks version {line['protocol']!r}, not {messages.VERSION}"
            raise Mistake(problem, "it was written for another release of rollcheck")
        if wrong := misfit(line, schema_of(reply)):
            raise Mistake(f"the line is no valid {reply.__name__}", wrong)
        return line

    def blame(self, problem: str, cause: str) -> HarnessError:
        """An error that shows the adapter's author the last exchange."""
        said = f"{problem}; the adapter wrote {_shown(self.received)}; likely cause: {cause}"
        error = HarnessError(self.mask(f"protocol mistake: {said}"))
        error.add_note(f"  request: {_shown(self.sent)}")
        for line in self.stderr().splitlines()[-STDERR_LINES:] or ["(nothing)"]:
            error.add_note(f"  stderr:  {line}")
        error.add_note("  see docs/protocol.md, and `rollcheck schema` for every message")
        return error


def _shown(line: bytes) -> str:
    text = line[:SHOWN_MAX].decode(errors="backslashreplace")
    return f"{text} …" if len(line) > SHOWN_MAX else text or "(nothing)"
