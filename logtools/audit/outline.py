"""What a thread's records tell: its turns, checkpoints and tool pairs, and what a resume gives.

The model's fold does the resuming. It is fed stand-ins that keep only the class of each record,
so that it holds no content and a log of any size fits in memory.
"""

from array import array
from collections.abc import Callable
from functools import partial

from rollcheck.impl.wire import is_boundary
from rollcheck.logtools.audit.findings import FileFindings, Place, Resumed
from rollcheck.logtools.items import unknown_item
from rollcheck.model.codex import records, releases
from rollcheck.model.codex.records import Record, message
from rollcheck.model.codex.rollout import Rollout
from rollcheck.model.records import Json

TOOL_CALLS = ("function_call", "custom_tool_call", "local_shell_call")
TOOL_OUTPUTS = ("function_call_output", "custom_tool_call_output")
RECENT = 1000
SEARCHES_MAX = 2000  # Each reads every id, so a log that needs more would take quadratic time.
Pending = Callable[[], None]  # Adds a finding, unless a later record gives cause to drop it.


def _item(payload: Json) -> Record:
    return Record("response_item", None, payload, None, is_boundary(payload))


PROMPT, ANSWER = _item(message("user", "x")), _item(message("assistant", "x"))
CONTEXT, LETTER = _item(message("user", "<skill></skill>")), _item({"type": "agent_message"})
IGNORED = _item(message("system", "x"))
START, END = (Record(kind, None, {"turn_id": "own"}) for kind in ("task_started", "task_complete"))
OWN_CONTEXT = Record("turn_context", None, {})
OTHER_CONTEXT = Record("turn_context", None, {"turn_id": ""})
WORLDS = {
    (full, usable): Record("world_state", None, {"full": full, "state": {} if usable else None})
    for full in (False, True)
    for usable in (False, True)
}


def stand_in(item: Json, boundary: bool) -> Record:
    role = item.get("role")
    if item["type"] not in records.ITEM_KINDS or role == "system":
        return IGNORED
    if boundary:
        return PROMPT if role == "user" else LETTER
    return CONTEXT if role != "assistant" and records.is_contextual(item) else ANSWER


def identity(record: Record) -> object:
    """Equal for two copies of a model item, a listed item or a turn's event. Else None."""
    kind, payload = record.kind, record.payload
    if kind == "response_item":
        name = payload.get("id")
        return (payload["type"], name) if type(name) is str else repr(payload)
    if kind == "item_completed":
        return payload["turn_id"], payload["item"]["id"]
    if kind in records.TERMINALS:
        return "ended", payload.get("turn_id")
    return (kind, payload["turn_id"]) if kind == "task_started" else None


class Ids:
    """A set that takes 8 bytes a member, for questions that a sound log never raises."""

    def __init__(self) -> None:
        self.hashes = array("q")
        self.searches = 0

    def add(self, member: object) -> None:
        self.hashes.append(hash(member))

    def __contains__(self, member: object) -> bool:
        wanted = array("q", [hash(member)]).tobytes()
        if wanted in self.hashes[-RECENT:].tobytes():
            return True
        self.searches += 1
        return self.searches < SEARCHES_MAX and wanted in self.hashes.tobytes()


class Outline:
    """Give each record of a lineage, oldest first, to its handler."""

    def __init__(self, header: Json) -> None:
        self.rollout = Rollout(header, is_boundary)
        self.ids = Ids()  # Of model items, calls, listed items and turn events.
        self.turn: str | None = None  # The one that is running.
        self.newest: str | None = None  # The one that started last.
        self.abandoned: set[str] = set()
        self.calls: dict[object, Pending] = {}
        self.previous: Json | None = None  # The last model item.
        self.announced = False  # An answer was shown, and its history record is due.
        self.summary: Pending | None = None  # An answer that nobody was shown.
        self.baseline_due: Pending | None = None
        self.checkpointed = False  # Since the last compaction was reported as done.
        self.checkpoint_due: Pending | None = None
        self.undone_checkpoint: Pending | None = None
        self.release: releases.Release = ()  # The oldest that could have written every record.
        self.handlers: dict[str, Callable[[Record], None]] = {
            "response_item": self.model_item,
            "inter_agent_communication": lambda _: self.rollout.feed(LETTER),
            "task_started": self.started,
            "task_complete": self.ended,
            "turn_aborted": self.ended,
            "item_completed": self.listed_item,
            "user_message": self.rollout.feed,
            "agent_message": self.answer_shown,
            "context_compacted": self.compaction_shown,
            "turn_context": self.context,
            "world_state": self.world,
            "compacted": self.checkpoint,
            "thread_rolled_back": self.rolled_back,
            "token_usage_record": self.date,
        }

    def begin_file(self, found: FileFindings) -> None:
        self.found, self.turn_start = found, Place(1, 0)

    def report(self, record: Record, code: str, detail: str) -> None:
        self.found.add(code, self.found.here(record.ordinal), detail)

    def pending(self, record: Record, code: str, detail: str) -> Pending:
        return partial(self.found.add, code, self.found.here(record.ordinal), detail)

    def model_item(self, record: Record) -> None:
        item, previous = record.payload, self.previous
        kind, self.previous = item["type"], item
        if item == previous and item.get("id"):
            self.report(record, "history-doubled", "the model item before it is the same")
        elif item.get("role") == "assistant":
            unshown = "summary-without-checkpoint", "no checkpoint follows this summary"
            self.summary = None if self.announced else self.pending(record, *unshown)
            self.announced = False
        if kind not in records.ITEM_KINDS:
            self.report(record, "unknown-record", unknown_item(item) or "")
        elif kind in TOOL_CALLS:
            call, detail = str(item.get("call_id")), "this tool call has no output"
            self.calls[call] = self.pending(record, "call-without-output", detail)
            self.ids.add(("call", call))
        elif kind in TOOL_OUTPUTS and item.get("call_id") is not None:
            call = str(item["call_id"])
            if not self.calls.pop(call, None) and ("call", call) not in self.ids:
                self.report(record, "output-without-call", "no earlier record has its call id")
        self.ids.add(identity(record))
        self.rollout.feed(stand_in(item, record.boundary))

    def started(self, record: Record) -> None:
        self.close_turn()
        self.turn, self.previous = record.payload["turn_id"], None
        self.turn_start = self.found.here(record.ordinal)
        self.date(record)
        self.ids.add(identity(record))
        self.newest = self.turn
        self.rollout.feed(START)

    def ended(self, record: Record) -> None:
        turn = record.payload.get("turn_id")
        if turn == self.turn or turn is None:
            self.turn = self.summary = None
        elif turn in self.abandoned and record.kind == "task_complete" and record.ordinal is None:
            self.abandoned.remove(turn)
            self.report(record, "two-writers", "this turn ends after a later one began")
        else:
            self.report(record, "late-event", f"{record.kind} for a turn that is not running")
        self.ids.add(identity(record))
        self.rollout.feed(END if turn == self.newest else record)

    def listed_item(self, record: Record) -> None:
        turn, item = record.payload["turn_id"], record.payload["item"]
        self.ids.add(identity(record))
        if turn != self.turn:
            self.report(record, "late-event", "item_completed for a turn that is not running")
        elif item["type"] == "AgentMessage":
            self.announced = True
        elif item["type"] == "ContextCompaction":
            self.compaction_shown(record, repeat=("compaction", item["id"]))

    def answer_shown(self, record: Record) -> None:
        self.announced = True

    def compaction_shown(self, record: Record, repeat: object = None) -> None:
        if not self.checkpointed and (repeat is None or repeat not in self.ids):
            detail = "this compaction has no checkpoint"
            self.checkpoint_due = self.pending(record, "checkpoint-missing", detail)
        self.ids.add(repeat or 0)
        self.checkpointed = False

    def context(self, record: Record) -> None:
        own = record.payload.get("turn_id") in (None, self.newest)
        self.baseline_due = None
        self.rollout.feed(OWN_CONTEXT if own else OTHER_CONTEXT)

    def world(self, record: Record) -> None:
        self.rollout.feed(WORLDS[record.payload["full"], type(record.payload["state"]) is dict])

    def checkpoint(self, record: Record) -> None:
        payload, before = record.payload, self.rollout.baselines.window
        slim = {name: value for name, value in payload.items() if "window" in name}
        slim["message"], self.baseline_due = "", None
        if (items := payload.get("replacement_history")) is not None:
            kept = [stand_in(item, is_boundary(item)) for item in items]
            slim["replacement_history"] = [each.payload for each in kept]
            if CONTEXT in kept:
                detail = "it holds the context, but no turn_context follows"
                self.baseline_due = self.pending(record, "checkpoint-incomplete", detail)
            for item in items:
                if item["type"] in TOOL_CALLS:
                    self.ids.add(("call", str(item.get("call_id"))))
        self.rollout.feed(Record("compacted", None, slim))
        self.calls.clear()
        self.summary = self.undone_checkpoint = self.checkpoint_due = None
        self.checkpointed = True
        if payload.get("window_number") is not None:
            self.check_window(before, record)

    def check_window(self, before: records.Window | None, record: Record) -> None:
        found = self.rollout.baselines
        assert found.window is not None
        number, due = found.window.number, before.number + 1 if before else 1
        if number != due and not found.unnumbered:
            self.report(record, "window-chain", f"window {number} comes where {due} is due")
        elif before and before.current and found.window.previous not in (None, before.current):
            self.report(record, "window-chain", "it names another window as the previous one")

    def rolled_back(self, record: Record) -> None:
        checkpoints = self.rollout.baselines.checkpoints
        self.rollout.feed(record)
        if self.rollout.baselines.checkpoints < checkpoints:
            detail = "it undoes a checkpoint"
            self.undone_checkpoint = self.pending(record, "rollback-drops-history", detail)

    def date(self, record: Record) -> None:
        self.release = max(self.release, releases.oldest_writer(record))

    def close_turn(self) -> None:
        if self.turn is not None:
            self.abandoned.add(self.turn)
            self.found.add("turn-unfinished", self.turn_start, "this turn has no end")
        for add in filter(None, (self.summary, self.baseline_due)):
            add()
        self.turn = self.summary = self.baseline_due = None

    def finish(self, release: releases.Release) -> Resumed:
        undone = self.undone_checkpoint if release < releases.SAFE_ROLLBACK else None
        for add in filter(None, (self.checkpoint_due, *self.calls.values(), undone)):
            add()
        found, rebuilt = self.rollout.restored(), self.rollout.baselines.rebuilt
        items = None if rebuilt else len(found.history)
        baselines = found.reference is not None, found.world is not None
        return Resumed(items, found.window.number, *baselines)
