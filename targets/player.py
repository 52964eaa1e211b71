"""Plays the script of one call for any store: its model, its tools, its hooks and its client."""

from collections.abc import Callable

from rollcheck.model.calls import Event, Request, Strike
from rollcheck.model.records import Json
from rollcheck.model.script import TOKENS_LOW, Script
from rollcheck.targets.messages import Answer

Reach = Callable[[str], Strike | None]  # The store waits at this point. Gives what falls there.
INTERRUPT: Answer = {"kind": "interrupt", "text": ""}
FAIL: Answer = {"kind": "fail", "text": ""}
USED_PERCENT = 12.5


class Player:
    """It keeps what the store has shown on the way. `padding` follows each summary."""

    def __init__(self, script: Script | None, reach: Reach, padding: str = "") -> None:
        self.script, self.reach, self.padding = script, reach, padding
        self.moves = iter(script.moves if script else ())
        self.requests: list[Request] = []
        self.events: list[Event] = []
        self.sent: list[tuple[str, Json]] = []  # The harness's requests, for reports.

    def struck(self, point: str) -> Answer | None:
        if strike := self.reach(point):
            return INTERRUPT if strike.effect == "cancel" else FAIL
        return None

    def model(self, request: Request) -> Answer | None:
        """None if the script has no more to say."""
        script = self.script
        summaries = sum(earlier.kind == "summary" for earlier in self.requests)
        self.requests.append(request)
        self.events.append(Event(f"request:{request.kind}"))
        if struck := self.struck("model.respond" if request.kind == "turn" else "model.summarise"):
            return struck
        if script is None:
            return None
        if request.kind == "summary":
            if script.mishap == "summary-fails":
                return FAIL
            text = script.summary(summaries, request.view.items) + self.padding
            self.requests[-1] = request._replace(summary=text)
            return {"kind": "ok", "text": text, "tokens": TOKENS_LOW}
        move = next(self.moves, None)
        if move is None or move.kind in ("fail", "stall"):
            failure: Answer = {"kind": "fail", "text": script.error}
            return move and (failure if move.kind == "fail" else INTERRUPT)
        answer: Answer = {"kind": "ok", "text": move.text, "tokens": move.tokens}
        if move.kind == "call":
            answer |= {"kind": "call", "call_id": move.call_id, "output": move.output}
        elif script.phase:
            answer["phase"] = script.phase
        if move.reasoning:
            role, text, _, signature = move.reasoning
            answer["reasoning"] = {"role": role, "text": text, "signature": signature}
        if script.floats:
            answer["used_percent"] = USED_PERCENT
        return answer

    def client(self, kind: str, event: Event) -> Answer:
        """`kind` is "hook" or "event"."""
        if struck := self.struck(f"{kind}:{event.name.partition(':')[0]}"):
            return struck
        self.events.append(event._replace(name=f"hook:{event.name}") if kind == "hook" else event)
        stops = kind == "hook" and self.script and self.script.mishap == event.name
        return {"kind": "stop" if stops else "ok", "text": ""}
