"""Lines that are out of the ordinary: unreadable ones, and ordinals that skip or repeat.

A sound line never comes here. Each policy's projection is shown the odd lines and those after
them, which is enough to tell where it would stop.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from rollcheck.impl.logs import Span
from rollcheck.logtools.audit.diagnoses import Place
from rollcheck.logtools.audit.disk import PastLimit
from rollcheck.logtools.audit.lines import Flaw, flaw_of
from rollcheck.logtools.audit.sightings import Sightings
from rollcheck.logtools.audit.story import CALLS, OUTPUTS, Story, identity
from rollcheck.model.claims import Policy
from rollcheck.model.codex import records
from rollcheck.model.codex.projection import Projection
from rollcheck.model.codex.records import BAD, BLANK, TERMINALS, Record

CONTENT = ("response_item", "item_completed", "compacted", "inter_agent_communication")
AFTER_RESUME = ("task_started", "thread_settings_applied", "thread_rolled_back", "turn_aborted")
TURN_LINES = 8  # The fewest that a turn with a question and an answer takes.
PROMPT_LINES = 4  # A turn's first lines, up to the one that lists its user message.
KEPT_MAX = 100  # Of stops and holes. One is enough for a verdict.
TIME_START, TIME_END = len('{"timestamp":"'), len('{"timestamp":"2027-01-01T00:00:00.000Z')
NO_ROWS = {"subagent_history_start_ordinal": 2**63}


class Hole(NamedTuple):
    """Records are missing here. Whether they mattered shows in the rest of their turn."""

    place: Place
    detail: str
    turn_offset: int


def has_float(record: Record) -> bool:
    """Codex before 0.154.0 cannot always decode the rate limits that it wrote."""
    limits = record.payload.get("rate_limits") if record.kind == "token_count" else None
    return type(limits) is dict and bool(limits.get("primary") or limits.get("secondary"))


def unknown_to_strict(record: Record) -> bool:
    return record.kind == "token_usage_record" or has_float(record)


class Order:
    def __init__(self, span: Span, seen: Sightings, story: Story) -> None:
        self.span, self.seen, self.story = span, seen, story
        self.policies: list[Policy] = ["strict", "deferred"] if span.paginated else []
        self.projections = [Projection(NO_ROWS, policy) for policy in self.policies]
        self.stops: dict[Policy, list[tuple[Place, str]]] = {"strict": [], "deferred": []}
        self.following = False  # The line before was odd, so this one comes here too.
        self.bad: tuple[Place, Flaw] | None = None  # The first bad line since the last record.
        self.fragment = b""  # The last one.
        self.foreign = 0  # How many of them are whole records, which may each hold an ordinal.
        self.holes: list[Hole] = []
        self.undecodable: Place | None = None  # The first line that is not UTF-8.

    def feed(self, record: Record, line: bytes, expected: int | None, old: bool) -> None:
        """`expected` is the tolerant policy's. `old`: the release may be a strict one."""
        place, unknown = self.seen.here(record.ordinal), old and unknown_to_strict(record)
        if expected is not None:
            self.project(record, len(line) + 1, expected, unknown)
        if record.kind == BLANK:
            self.seen.add("edited", place, "the line is blank")
        elif record.kind == BAD:
            self.unreadable(line)
        else:
            self.readable(record, line, place, expected)
        self.following = record.kind in (BAD, BLANK) or record.ordinal != expected or unknown

    def project(self, record: Record, length: int, expected: int, unknown: bool) -> None:
        for projection in self.projections:
            if not self.following or projection.stopped:
                projection.offset, projection.ordinal = self.seen.offset, expected
                projection.pending, projection.stopped = 0, None
            # The strict releases give no ordinal to a line that they cannot decode.
            blind = projection.policy == "strict" and (unknown or record.kind == BAD)
            projection.feed(Record(BAD, None, {}) if blind else record, length)
            if (stop := projection.stopped) and len(self.stops[projection.policy]) < KEPT_MAX:
                found = "no ordinal" if record.ordinal is None else f"ordinal {record.ordinal}"
                detail = f"the line has {found} where {stop.ordinal} is due"
                detail = "its timestamp is invalid" if record.ordinal == stop.ordinal else detail
                self.stops[projection.policy].append((self.seen.here(record.ordinal), detail))

    def unreadable(self, line: bytes) -> None:
        flaw = flaw_of(line)
        place = self.seen.here(flaw.ordinal)
        if flaw.code == "nesting":
            where = f"line {place.line}, at byte {place.offset},"
            raise PastLimit(f"{self.span.name}: {where} is refused, as {flaw.cause}")
        if flaw.code == "encoding":
            self.undecodable = self.undecodable or place
        if flaw.code == "unknown":
            self.foreign += 1
            self.seen.add("unknown-record", place, f"the type {flaw.kind} is unknown to rollcheck")
        elif flaw.code in ("surrogate", "shape") and flaw.kind in CONTENT:
            code = "lone-surrogate" if flaw.code == "surrogate" else "record-lost"
            self.seen.add(code, place, _described(flaw))
            self.foreign += 1
        else:
            self.bad, self.fragment = self.bad or (place, flaw), line

    def readable(self, record: Record, line: bytes, place: Place, expected: int | None) -> None:
        bad, foreign, self.bad, self.foreign = self.bad, self.foreign, None, 0
        if expected is None:
            harmless = not bad or record.kind in AFTER_RESUME or _retries(line, self.fragment)
            missing = int(not harmless)
        elif record.ordinal is None or record.ordinal < expected:
            missing = 0
            self.skipped(record, place, expected)
        else:
            missing = record.ordinal - expected - foreign
        if missing > 0:
            self.hole(missing, bad, place, expected)
        elif bad:
            self.seen.add("torn-line", bad[0], f"{_described(bad[1])}; no ordinal is missing")

    def hole(
        self, missing: int, bad: tuple[Place, Flaw] | None, after: Place, expected: int | None
    ) -> None:
        place, detail = after, f"{missing} ordinal(s) from {expected} are missing before this line"
        if bad:
            place, detail = bad[0]._replace(ordinal=expected), _described(bad[1])
        if missing >= TURN_LINES or (bad and bad[1].kind in CONTENT):
            self.seen.add("record-lost", place, detail)
        elif len(self.holes) < KEPT_MAX:
            self.holes.append(Hole(place, detail, self.story.turn_start[1]))

    def skipped(self, record: Record, place: Place, expected: int) -> None:
        """The tolerant projection passes over this record. A resume does not."""
        kind, payload, ids = record.kind, record.payload, self.story.ids
        found = "no ordinal" if record.ordinal is None else f"ordinal {record.ordinal}"
        code, turn = "ordinal-repeated", payload.get("turn_id")
        if kind == "response_item":
            code = "history-doubled" if identity(payload) in ids else code
        elif kind == "item_completed":
            code = code if (turn, payload["item"]["id"]) in ids else "item-hidden"
        elif kind == "task_started" or kind in TERMINALS:
            known = ("ended" if kind in TERMINALS else kind, turn) in ids
            code = code if known else "turn-event-skipped"
        self.seen.add(code, place, f"this {kind} has {found} where {expected} is due")

    def finish(self, last: Record, place: Place, expected: int | None, torn: bool) -> None:
        """Judge the end of a thread's own file. `last` is its last readable record."""
        if self.bad:
            self.seen.add(
                "torn-tail" if torn else "torn-line", self.bad[0], _described(self.bad[1])
            )
        if expected is None:
            return
        if last.ordinal is None:
            self.seen.add("last-ordinal-missing", place, "the last record has no ordinal")
        elif expected - 1 - last.ordinal >= PROMPT_LINES:
            detail = f"the last record has ordinal {last.ordinal}, the highest is {expected - 1}"
            self.seen.add("ordinal-rewound", place, detail)


def _retries(line: bytes, fragment: bytes) -> bool:
    """Whether a line is the second attempt at a write that failed. Only its time may differ."""
    return line[:TIME_START].startswith(fragment[:TIME_START]) and line[TIME_END:].startswith(
        fragment[TIME_END:]
    )


def _described(flaw: Flaw) -> str:
    return f"this {flaw.kind or 'line'} cannot be read, as {flaw.cause}"


def is_balanced(turn: Iterable[Record], last: bool) -> bool:
    """Whether a turn has all its parts. Codex logs each message twice: for the model and to show.

    The `last` turn of a file need not have ended.
    """
    count: Counter[str] = Counter()
    turns = set()
    for record in turn:
        kind, payload = record.kind, record.payload
        if kind == "response_item":
            kind = "prompt" if records.is_prompt(payload) else str(payload.get("role") or "")
            kind = "call" if payload["type"] in CALLS else kind
            kind = "output" if payload["type"] in OUTPUTS else kind
        elif kind == "item_completed":
            kind = payload["item"]["type"]
        elif kind == "task_complete" and payload.get("last_agent_message"):
            count["answered"] += 1
        if record.kind in ("task_started", "item_completed", *TERMINALS):
            turns.add(payload.get("turn_id"))
        count[kind] += 1
    shown = count["AgentMessage"] + count["agent_message"]
    return (
        count["task_started"] == len(turns - {None})
        and (last or count["task_started"] <= count["task_complete"] + count["turn_aborted"])
        and count["prompt"] == count["UserMessage"] + count["user_message"]
        and count["answered"] <= shown <= count["assistant"] <= shown + count["compacted"]
        and count["call"] <= count["output"]
    )
