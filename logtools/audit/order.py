"""Lines that are out of the ordinary: unreadable ones, and ordinals that skip or repeat.

A sound line never comes here. Each policy's projection is shown the odd lines and those after
them, which is enough to tell where it would stop.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from rollcheck.faults.lines import classify
from rollcheck.impl import wire
from rollcheck.impl.logs import Span
from rollcheck.logtools.audit.findings import Place
from rollcheck.logtools.audit.outline import TOOL_CALLS, TOOL_OUTPUTS, Outline, identity
from rollcheck.logtools.disk import PastLimit
from rollcheck.logtools.stored import StoredLogs
from rollcheck.model.claims import Policy
from rollcheck.model.codex import records, releases
from rollcheck.model.codex.projection import Projection, verdict
from rollcheck.model.codex.records import BAD, BLANK, TERMINALS, Record

CONTENT = ("response_item", "item_completed", "compacted", "inter_agent_communication")
AFTER_RESUME = ("task_started", "thread_settings_applied", "thread_rolled_back", "turn_aborted")
TURN_LINES = 8  # The fewest that a turn with a question and an answer takes.
KEPT_MAX = 100  # Of stops and holes. One is enough for a verdict.
TIME_START, TIME_END = len('{"timestamp":"'), len('{"timestamp":"2027-01-01T00:00:00.000Z')
STOPPING: tuple[Policy, ...] = ("deferred", "strict")  # Newest first.


class Order:
    def __init__(self, logs: StoredLogs, span: Span, outline: Outline) -> None:
        self.logs, self.span, self.outline, self.found = logs, span, outline, outline.found
        self.projections: dict[Policy, Projection] = {}
        self.stops: dict[Policy, list[tuple[Place, str]]] = {policy: [] for policy in STOPPING}
        self.following = False  # The line before was odd, so this one comes here too.
        # The first bad line since the last record: where it is, in words, and the type it shows.
        self.bad: tuple[Place, str, str | None] | None = None
        self.fragment = b""  # The last one.
        self.foreign = 0  # How many of them are whole records, which may each hold an ordinal.
        # Where records are missing, in words, and the offset of the turn that shows if it matters.
        self.holes: list[tuple[Place, str, int]] = []
        self.undecodable: Place | None = None  # The first line that is not UTF-8.

    def feed(self, record: Record, line: bytes, expected: int | None, unknown: bool) -> str:
        """What the tolerant policy does with it. `unknown`: a strict release cannot decode it."""
        place, action = self.found.here(record.ordinal), "skip"
        if expected is not None:
            action = verdict("tolerant", record, expected, 0)
            # The strict releases give no ordinal to a line that they cannot decode.
            blind = unknown or record.kind == BAD
            self.project("strict", Record(BAD, None, {}) if blind else record, expected)
            self.project("deferred", record, expected)
        if record.kind == BLANK:
            self.found.add("edited", place, "the line is blank")
        elif record.kind == BAD:
            self.unreadable(line)
        else:
            if expected is not None and action == "skip":
                self.skipped(record, place, expected)
            self.readable(record, line, place, expected)
        self.following = record.kind in (BAD, BLANK) or record.ordinal != expected or unknown
        return action

    def project(self, policy: Policy, record: Record, expected: int) -> None:
        """After sound lines or a stop, a new projection takes over at the ordinal that is due."""
        if not self.following or self.projections[policy].stopped:
            base, no_rows = {"end_ordinal_exclusive": expected}, 2**63
            header = {"history_base": base, "subagent_history_start_ordinal": no_rows}
            self.projections[policy] = Projection(header, policy)
        self.projections[policy].feed(record, 0)
        if (stop := self.projections[policy].stopped) and len(self.stops[policy]) < KEPT_MAX:
            detail = f"the line has {_misnumbered(record, stop.ordinal)}"
            detail = "its timestamp is invalid" if record.ordinal == stop.ordinal else detail
            self.stops[policy].append((self.found.here(record.ordinal), detail))

    def unreadable(self, line: bytes) -> None:
        bad = classify(line)
        place = self.found.here(bad.ordinal)
        detail = f"this {bad.kind or 'line'} cannot be read, as {bad.cause}"
        if bad.code == "nesting":
            where = f"line {place.line}, at byte {place.offset},"
            raise PastLimit(f"{self.span.name}: {where} is refused, as {bad.cause}")
        if bad.code == "encoding":
            self.undecodable = self.undecodable or place
        if bad.code == "unknown":
            self.foreign += 1
            self.found.add("unknown-record", place, f"the type {bad.kind} is unknown to rollcheck")
        elif bad.code in ("surrogate", "shape") and bad.kind in CONTENT:
            self.foreign += 1
            code = "lone-surrogate" if bad.code == "surrogate" else "record-lost"
            self.found.add(code, place, detail)
        else:
            self.bad, self.fragment = self.bad or (place, detail, bad.kind), line

    def readable(self, record: Record, line: bytes, place: Place, expected: int | None) -> None:
        """Judge what is missing before this record."""
        bad, foreign, self.bad, self.foreign = self.bad, self.foreign, None, 0
        if expected is None:
            harmless = not bad or record.kind in AFTER_RESUME or _retries(line, self.fragment)
            missing = int(not harmless)
        else:
            missing = (record.ordinal or 0) - expected - foreign
        if missing <= 0:
            if bad:
                self.found.add("torn-line", bad[0], f"{bad[1]}; no ordinal is missing")
            return
        detail, kind = f"{missing} ordinal(s) from {expected} are missing before this line", None
        if bad:
            place, detail, kind = bad
            place = place._replace(ordinal=expected)
        if missing >= TURN_LINES or kind in CONTENT:
            self.found.add("record-lost", place, detail)
        elif len(self.holes) < KEPT_MAX:
            self.holes.append((place, detail, self.outline.turn_start.offset or 0))

    def skipped(self, record: Record, place: Place, expected: int) -> None:
        """The tolerant projection passes over this record. A resume does not."""
        code, member = "ordinal-repeated", identity(record)
        if record.kind == "response_item":
            code = "history-doubled" if member in self.outline.ids else code
        elif member and member not in self.outline.ids:
            code = "item-hidden" if record.kind == "item_completed" else "turn-event-skipped"
        self.found.add(code, place, f"this {record.kind} has {_misnumbered(record, expected)}")

    def judge_holes(self, end: int) -> None:
        """Once the file has been read up to an offset."""
        balanced: dict[int, bool] = {}
        for place, detail, start in self.holes:
            if start not in balanced:
                ends_file = start >= (self.outline.turn_start.offset or 0)
                balanced[start] = is_balanced(self.turn_around(place, start, end), ends_file)
            if balanced[start]:
                self.found.add("ordinal-gap" if self.span.paginated else "torn-line", place, detail)
            else:
                self.found.add("record-lost", place, f"{detail}; its turn is incomplete")

    def turn_around(self, hole: Place, start: int, end: int) -> Iterator[Record]:
        for offset, line in self.logs.lines(self.span.name, start, end):
            record = wire.decode(line)
            if record.kind == "task_started" and offset >= (hole.offset or 0):
                return
            yield record

    def judge_stops(self, policy: Policy, passed: int) -> None:
        """A stop before the offset that the stored projection has `passed` has frozen nothing."""
        ahead = [stop for stop in self.stops.get(policy, ()) if (stop[0].offset or 0) >= passed]
        if policy != "tolerant" and (lag := self.found.first.pop("cursor-lags", None)):
            ahead = ahead or [(lag.place, lag.detail)]
        if ahead:
            self.found.add("projection-frozen", *ahead[0], len(ahead))
        elif other := next((each for each in STOPPING if self.stops[each]), None):
            place, detail = self.stops[other][0]
            fixed = releases.spelled(releases.first_after(other))
            self.found.add("other-release-freezes", place, f"{detail}: Codex before {fixed} stops")

    def finish(self, torn: bool) -> None:
        """Judge the bad lines that no record follows. `torn`: the file lacks its last newline."""
        if self.bad:
            place, detail, _ = self.bad
            self.found.add("torn-tail" if torn else "torn-line", place, detail)


def _misnumbered(record: Record, due: int) -> str:
    found = "no ordinal" if record.ordinal is None else f"ordinal {record.ordinal}"
    return f"{found} where {due} is due"


def _retries(line: bytes, fragment: bytes) -> bool:
    """Whether a line is the second attempt at a write that failed. Only its time may differ."""
    return line[:TIME_START].startswith(fragment[:TIME_START]) and line[TIME_END:].startswith(
        fragment[TIME_END:]
    )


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
            kind = "call" if payload["type"] in TOOL_CALLS else kind
            kind = "output" if payload["type"] in TOOL_OUTPUTS else kind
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
