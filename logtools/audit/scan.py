"""One pass over one file, which hands each line to the checks that want it."""

from collections.abc import Iterator
from itertools import takewhile

from rollcheck.impl import wire
from rollcheck.impl.logs import Span
from rollcheck.logtools.audit.diagnoses import Place
from rollcheck.logtools.audit.disk import StoredLogs
from rollcheck.logtools.audit.order import Hole, Order, is_balanced, unknown_to_strict
from rollcheck.logtools.audit.rows import ROW_KINDS, Rows
from rollcheck.logtools.audit.story import Story
from rollcheck.model.codex.records import BAD, BLANK, Record


class Scan:
    """`old`: a release that stops at usage records may be the one to judge by."""

    def __init__(self, logs: StoredLogs, span: Span, story: Story, old: bool) -> None:
        self.logs, self.span, self.story, self.seen = logs, span, story, story.seen
        self.old = old
        self.order = Order(span, self.seen, story)
        self.size = logs.size(span.name)
        self.torn = logs.disk.part(span.name, self.size - 1, self.size) != b"\n"
        self.end = self.size + self.torn  # Codex adds a missing newline before anything else.
        self.offset = 0
        self.expected = span.first_ordinal if span.paginated else None
        self.last = Record(BLANK, None, {}), Place()  # The last readable record.
        self.rows: Rows | None = None

    def read_to(self, end: int) -> bool:
        """Go on to the last line that ends by an offset. Whether one ends exactly there."""
        for lines in self.logs.batches(self.span.name, self.offset, end):
            self.feed(lines)
            if self.rows and self.expected is not None:
                self.rows.compare(self.expected)
                self.rows = None if self.rows.given_up else self.rows
        return self.offset == end

    def feed(self, lines: list[bytes]) -> None:
        seen, order, rows, handlers = self.seen, self.order, self.rows, self.story.handlers
        offset, expected, last = self.offset, self.expected, None
        if lines and lines[0].endswith(b"\r") and "edited" not in seen.first:
            seen.add("edited", Place(seen.line + 1, offset), "lines end in CRLF")
        for number, line in enumerate(lines, seen.line + 1):
            seen.line, seen.offset = number, offset
            offset += len(line) + 1
            record = wire.decode(line)
            kind, ordinal, _, time, _ = record
            odd = ordinal != expected or not time or order.following
            if odd or (self.old and unknown_to_strict(record)):
                order.feed(record, line, expected, self.old)
                if kind in (BAD, BLANK):
                    continue
            if expected is not None and ordinal is not None and ordinal >= expected:
                expected = ordinal + 1
                if rows and kind in ROW_KINDS:
                    rows.feed(record, ordinal, seen.offset, offset)
            if kind in handlers:
                handlers[kind](record)
            last = record, number, seen.offset
        self.offset, self.expected = offset, expected
        if last:
            self.last = last[0], Place(*last[1:], last[0].ordinal)

    def judge_holes(self) -> None:
        verdicts: dict[int, bool] = {}
        for hole in self.order.holes:
            if hole.turn_offset not in verdicts:
                ends_file = hole.turn_offset >= self.story.turn_start[1]
                verdicts[hole.turn_offset] = is_balanced(self.turn_around(hole), ends_file)
            if verdicts[hole.turn_offset]:
                code = "ordinal-gap" if self.span.paginated else "torn-line"
                self.seen.add(code, hole.place, hole.detail)
            else:
                self.seen.add("record-lost", hole.place, f"{hole.detail}; its turn is incomplete")

    def turn_around(self, hole: Hole) -> Iterator[Record]:
        lines = self.logs.lines(self.span.name, hole.turn_offset, self.offset)
        records = ((offset, wire.decode(line)) for offset, line in lines)
        inside = takewhile(
            lambda each: each[0] < (hole.place.offset or 0) or each[1].kind != "task_started",
            records,
        )
        return (record for _, record in inside)

    def locate(self, ordinal: int) -> Place:
        """The first line with an ordinal. A stored row may name one that no line has."""
        digits = b"%d" % ordinal
        for number, (offset, line) in enumerate(self.logs.lines(self.span.name, 0, self.end), 1):
            if digits in line and wire.decode(line).ordinal == ordinal:
                return Place(number, offset, ordinal)
        return Place(self.seen.line + 1, self.offset, ordinal)
