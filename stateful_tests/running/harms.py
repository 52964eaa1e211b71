"""What a fault did to a call, noted as it happens and whatever kind of fault it was."""

from collections.abc import Iterator
from typing import NamedTuple

from rollcheck.model import calls
from rollcheck.model.calls import Call, Outcome, Strike
from rollcheck.model.observations import Called
from rollcheck.model.phrases import with_article

TWO_WRITERS = "two writers"
EFFECTS = {
    "kill": "a kill",
    "power-loss": "a power cut",
    "error": "an I/O error",
    "cancel": "a cancellation",
}


class Harm(NamedTuple):
    fact: str  # As a cause has it, if at all.
    threads: tuple[str, ...]
    event: str  # As in "after a kill during a fork".
    telling: bool = True  # Otherwise the fact is true, but says too little to know a bug by.
    file: str = ""  # One whose writing was struck.
    inside: bool = False  # It fell before the call's reply.


def two_writers(thread: str) -> Harm:
    return Harm(TWO_WRITERS, (thread,), "a second process's change to the thread")


def operation_of(call: Call, outcome: Outcome) -> str:
    if isinstance(call, calls.Converse):
        compacts = any(request.kind == "summary" for request in outcome.requests)
        return "compaction" if compacts or call.script.prompt is None else "turn"
    return "revert" if isinstance(call, calls.RollBack) else type(call).__name__.lower()


def harms_of(called: Called, made: list[str]) -> Iterator[Harm]:
    """`made` are the threads that the call has left. They are its work, and not their source."""
    call, outcome = called.call, called.outcome
    makes = isinstance(call, calls.Start | calls.Fork)
    threads = tuple(made) if makes or not called.thread else (called.thread.ref,)
    name = operation_of(call, outcome)
    ended = not isinstance(call, calls.Converse) or outcome.ending == call.script.ending
    failed = outcome.status != "ok" or not ended
    fact = f"unfinished {name}" if outcome.struck and (failed or not outcome.saved) else ""
    for place, strike in outcome.fell.items():
        if isinstance(strike, Strike):
            when = "during" if outcome.struck else "at the reply to"
            event = f"{EFFECTS[strike.effect]} {when} {with_article(name)}"
            writes = outcome.points[place].startswith(("log.append", "log.allocate", "log.sync"))
            file = outcome.files.get(place, "") if writes else ""
            yield Harm(fact, threads, event, failed, file, outcome.struck)
