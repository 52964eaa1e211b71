"""The audit of one file: one pass, which hands each line to the checks that want it."""

import sqlite3
from collections import Counter

from rollcheck.impl import wire
from rollcheck.impl.logs import Span
from rollcheck.logtools.audit.findings import FileFindings, Place
from rollcheck.logtools.audit.order import Order
from rollcheck.logtools.audit.outline import Outline
from rollcheck.logtools.audit.rows import ROW_KINDS, RowComparison
from rollcheck.logtools.stored import StoredLogs, key_of
from rollcheck.model.claims import Policy
from rollcheck.model.codex import releases
from rollcheck.model.codex.records import BAD, BLANK, Position, Record
from rollcheck.targets.tables import stored_position

PROMPT_LINES = 4  # A turn's first lines, up to the one that lists its user message.


class Scan:
    """`old`: a strict release may be the one to judge by."""

    def __init__(self, logs: StoredLogs, span: Span, outline: Outline, old: bool = False) -> None:
        self.logs, self.span, self.outline, self.old = logs, span, outline, old
        self.found = FileFindings(span.name, key_of(span))
        outline.begin_file(self.found)
        self.order = Order(logs, span, outline)
        self.size = logs.size(span.name)
        self.torn = logs.disk.part(span.name, self.size - 1, self.size) != b"\n"
        self.end = self.size + self.torn  # Codex adds a missing newline before anything else.
        self.offset = 0
        self.expected = span.first_ordinal if span.paginated else None  # By the tolerant policy.
        self.last, self.last_place = Record(BLANK, None, {}), Place()  # The last readable record.
        self.stored: Position | None = None  # None if there is no projection to check.
        self.rows_compared: int | None = None

    def run(self, db: sqlite3.Connection | None, replaced: bool) -> None:
        """`replaced`: the file is no thread's current one, so no resume catches it up."""
        span, cut = self.span, self.span.cut
        if db and span.paginated:
            self.stored = stored_position(db, self.found.key, cast=True)
            self.stored = self.stored or Position(0, span.first_ordinal)
            if cut is None:
                self.compare_rows(db, self.stored)
            elif self.stored.offset >= cut["end_byte_offset"]:
                if replaced:  # Another thread's file is compared when that thread is.
                    self.compare_rows_apart(db, self.stored)
            elif cut["end_ordinal_exclusive"] > span.first_ordinal + 1:
                code = "reverted-turns-hidden" if replaced else "ancestor-behind"
                share = f"{self.stored.offset} of the {cut['end_byte_offset']} inherited bytes"
                self.found.add(code, self.locate(self.stored.ordinal), f"{share} are projected")
        if cut is None:
            self.read_to(self.end)
        elif not self.read_to(cut["end_byte_offset"]):
            self.found.add("cut-misplaced", self.ahead(), "the fork point falls inside this line")
        elif (self.expected or 0) > cut["end_ordinal_exclusive"]:
            self.found.add("cut-misplaced", self.last_place, "the fork point names a lower ordinal")
        self.order.judge_holes(self.offset)
        self.outline.close_turn()

    def read_to(self, end: int, rows: RowComparison | None = None) -> bool:
        """Go on to the last line that ends by an offset. Whether one ends exactly there."""
        for lines in self.logs.batches(self.span.name, self.offset, end):
            self.feed(lines, rows)
            if rows and self.expected is not None:
                rows.compare(self.expected)
                rows = None if rows.given_up else rows
        return self.offset == end

    def feed(self, lines: list[bytes], rows: RowComparison | None) -> None:
        found, order, handlers = self.found, self.order, self.outline.handlers
        offset, expected, last = self.offset, self.expected, None
        if lines and lines[0].endswith(b"\r") and "edited" not in found.first:
            found.add("edited", Place(found.line + 1, offset), "lines end in CRLF")
        for number, line in enumerate(lines, found.line + 1):
            found.line, found.offset = number, offset
            offset += len(line) + 1
            record = wire.decode(line)
            kind, ordinal = record.kind, record.ordinal
            unknown = self.old and releases.unknown_to_strict(record)
            action = "apply"  # What every policy does with a sound line.
            if ordinal != expected or not record.time or order.following or unknown:
                action = order.feed(record, line, expected, unknown)
                if kind in (BAD, BLANK):
                    continue
            if ordinal is not None and action != "skip":
                expected = ordinal + 1
                if rows and kind in ROW_KINDS and action == "apply":
                    rows.feed(record, ordinal, found.offset, offset)
            if kind in handlers:
                handlers[kind](record)
            last = record, number, found.offset
        self.offset, self.expected = offset, expected
        if last:
            self.last, number, start = last
            self.last_place = Place(number, start, self.last.ordinal)

    def ahead(self) -> Place:
        """The line that would be read next."""
        return Place(self.found.line + 1, self.offset, self.expected)

    def locate(self, ordinal: int) -> Place:
        """The first line with an ordinal. A stored row may name one that no line has."""
        digits = b"%d" % ordinal
        for number, (offset, line) in enumerate(self.logs.lines(self.span.name), 1):
            if digits in line and wire.decode(line).ordinal == ordinal:
                return Place(number, offset, ordinal)
        return self.ahead()._replace(ordinal=ordinal)

    def compare_rows(self, db: sqlite3.Connection, stored: Position) -> None:
        """Read as far as the stored position."""
        found, rows = self.found, RowComparison(db, self.span)
        exact = self.read_to(min(stored.offset, self.end), rows)
        place, due = self.ahead(), self.expected or 0
        cursor = f"the stored position is byte {stored.offset}, ordinal {stored.ordinal}"
        edit = found.first.get("edited")
        hint = f"; the file was edited: at line {edit.place.line}, {edit.detail}" if edit else ""
        if stored.offset > self.end:
            found.add("projection-ahead", place, f"{cursor}, but the log has {self.size} bytes")
        elif not exact:
            found.add("cursor-misplaced", place, f"{cursor}, which is inside this line{hint}")
        elif not due <= stored.ordinal <= due + self.order.foreign:
            code = "cursor-lags" if stored.ordinal < due else "cursor-misplaced"
            found.add(code, place, f"{cursor}, but {due} is due there")
        differences = sorted(rows.differences())
        for code, times in Counter(code for _, code, _ in differences).items():
            ordinal, _, detail = next(each for each in differences if each[1] == code)
            found.add(code, self.locate(ordinal), detail + hint, times)
        self.rows_compared = rows.count

    def compare_rows_apart(self, db: sqlite3.Connection, stored: Position) -> None:
        """An ancestor's rows go on past the cut, where nothing else concerns this thread."""
        apart = Scan(self.logs, self.span, Outline(self.span.header))
        apart.compare_rows(db, stored)
        self.rows_compared = apart.rows_compared
        for code, finding in apart.found.first.items():
            if code.startswith("row-"):
                self.found.first[code] = finding

    def judge_end(self, policy: Policy, unindexed: bool) -> None:
        """Of a thread's own file, which a resume appends to."""
        found, last, place, order = self.found, self.last, self.last_place, self.order
        order.finish(self.torn)
        if self.expected is not None:
            highest = self.expected - 1
            if last.ordinal is None:
                found.add("last-ordinal-missing", place, "the last record has no ordinal")
            elif highest - last.ordinal >= PROMPT_LINES:
                detail = f"the last record has ordinal {last.ordinal}, the highest is {highest}"
                found.add("ordinal-rewound", place, detail)
        if self.torn and place.line == found.line:
            found.add("newline-missing", place, "the last record is whole, but lacks its newline")
        if order.undecodable and (unindexed or not self.span.paginated):
            found.add("invalid-utf8", order.undecodable, "the line is not valid UTF-8")
        if "projection-frozen" in found.first or not self.span.paginated:
            return
        if releases.has_rate_limit(last) and policy != "tolerant":
            found.add("resume-will-freeze", place, "the last record holds a rate limit")
        if self.stored and self.stored.offset <= (place.offset or 0):
            detail = f"{self.stored.offset} of {self.size} bytes are projected"
            found.add("projection-behind", self.locate(self.stored.ordinal), detail)
