"""The audit of one thread: its lineage, what a resume gives, and each file's stored projection."""

import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from rollcheck.impl.logs import Span
from rollcheck.impl.ports import StoreError
from rollcheck.logtools.audit.databases import connect
from rollcheck.logtools.audit.diagnoses import Audited, Place, Sighting
from rollcheck.logtools.audit.disk import NoLog, PastLimit, StoredLogs, finished, named_id
from rollcheck.logtools.audit.order import has_float
from rollcheck.logtools.audit.rows import Rows, stored_position
from rollcheck.logtools.audit.scan import Scan
from rollcheck.logtools.audit.sightings import Sightings
from rollcheck.logtools.audit.story import Story
from rollcheck.model.codex import releases
from rollcheck.model.codex.records import Position
from rollcheck.model.codex.releases import Release, policy_of, spelled

EXCERPT_BYTES = 400
BEFORE = {"strict": "before 0.147.0", "deferred": "before 0.154.0"}


class Job(NamedTuple):
    """A thread's current file, and what the home's index says about it."""

    path: str
    thread: str | None = None  # None if the file's name does not say.
    version: str = ""
    unindexed: bool = False  # Codex has yet to read the whole log to make its row.


class Setting(NamedTuple):
    """What all the threads of one audit share."""

    paths: dict[str, list[str]] | None  # By rollout id. None: look near the log.
    current: frozenset[str] = frozenset()  # The files that a resume catches up.
    projection: str | None = None  # A private copy of the database.
    release: Release | None = None
    excerpts: bool = False


def audit_thread(job: Job, setting: Setting) -> Audited:
    with ExitStack() as stack:
        logs = stack.enter_context(closing(StoredLogs(Path(job.path), setting.paths)))
        path = setting.projection
        db = stack.enter_context(closing(connect(path))) if path else None
        try:
            result = ThreadAudit(job, setting, logs, db).run()
        except OSError as error:
            cause = f"{error.filename or job.path}: {error.strerror}"
            return Audited(job.thread, job.path, [], cause)
        except StoreError as error:
            return Audited(job.thread, job.path, [], str(error))
        if setting.excerpts:
            result.sightings[:] = [_with_excerpt(each, logs) for each in result.sightings]
        return result


def _with_excerpt(sighting: Sighting, logs: StoredLogs) -> Sighting:
    if (start := sighting.place.offset) is None or sighting.file not in logs.disk.files:
        return sighting
    line = logs.disk.part(sighting.file, start, start + EXCERPT_BYTES).partition(b"\n")[0]
    return sighting._replace(excerpt=line.decode(errors="replace"))


class ThreadAudit:
    def __init__(
        self, job: Job, setting: Setting, logs: StoredLogs, db: sqlite3.Connection | None
    ) -> None:
        self.job, self.setting, self.logs, self.db = job, setting, logs, db
        self.stored: dict[str, Position] = {}  # By file.
        self.compared: int | None = None

    def run(self) -> Audited:
        path = self.job.path
        try:
            header = finished(self.logs.header(path))
        except NoLog as error:
            code = "no-header" if self.job.thread else "not-a-log"
            detail = str(error).removeprefix(path).removeprefix(" is no rollout").lstrip(": ")
            return Audited(self.job.thread, path, [Sighting(code, path, Place(1, 0), detail)])
        own, broken = Span(path, header), []
        try:
            lineage = finished(self.logs.lineage(path))
        except PastLimit:
            raise
        except StoreError as error:
            place = Place(1, 0, own.first_ordinal)
            lineage, broken = [own], [Sighting("ancestor-unusable", path, place, str(error))]
        versions = [self.job.version, *(span.header.get("cli_version") for span in lineage)]
        written = max(filter(None, map(releases.parse, versions)), default=releases.NEWEST)
        self.release = self.setting.release or written
        story = Story(header, Sightings(path, ""))
        try:
            scans = [self.scan(span, story) for span in lineage]
        except RecursionError:
            seen = story.seen
            where = f"{seen.file}: line {seen.line}, at byte {seen.offset},"
            raise PastLimit(f"{where} is refused, as it nests too deep") from None
        self.release = self.setting.release or max(written, story.release)
        resumed = story.finish()
        if story.undone_checkpoint and self.release < releases.SAFE_ROLLBACK:
            story.undone_checkpoint.report("rollback-drops-history", "it undoes a checkpoint")
        for scan in scans:
            self.judge_stops(scan)
        self.judge_end(scans[-1])
        sightings = broken + [
            each
            for scan in scans
            for each in scan.seen.first.values()
            if scan is scans[-1] or each.harmful or each.code == "ancestor-behind"
        ]
        if broken:  # What its records refer to may be in the part that is missing.
            sightings = [each for each in sightings if each.code != "output-without-call"]
        barred = broken or any(
            s.code in ("invalid-utf8", "last-ordinal-missing") for s in sightings
        )
        return Audited(
            self.job.thread or header["id"],
            path,
            sorted(sightings, key=lambda each: (each.file, each.place.offset or 0)),
            release=spelled(self.release),
            lines=scans[-1].seen.line,
            resumed=None if barred else resumed,
            rows_compared=self.compared,
        )

    def scan(self, span: Span, story: Story) -> Scan:
        story.seen = Sightings(span.name, named_id(span.name) or span.header["id"])
        story.turn_start = 1, 0, None
        scan = Scan(self.logs, span, story, policy_of(self.release) == "strict")
        if self.db and span.paginated:
            stored = stored_position(self.db, story.seen.key) or Position(0, span.first_ordinal)
            self.stored[span.name] = stored
            if span.cut is None:
                self.compare_rows(scan, stored)
            else:
                self.check_ancestor_rows(span, story.seen, stored)
        if span.cut is None:
            scan.read_to(scan.end)
        elif not scan.read_to(span.cut["end_byte_offset"]):
            place = Place(scan.seen.line + 1, scan.offset, scan.expected)
            scan.seen.add("cut-misplaced", place, "the fork point falls inside this line")
        elif (scan.expected or 0) > span.cut["end_ordinal_exclusive"]:
            scan.seen.add("cut-misplaced", scan.last[1], "the fork point names a lower ordinal")
        scan.judge_holes()
        story.close_turn()
        return scan

    def check_ancestor_rows(self, span: Span, seen: Sightings, stored: Position) -> None:
        """Another thread's file is compared when that thread is. One left by a revert is ours."""
        assert span.cut is not None
        left = span.name not in self.setting.current
        if stored.offset < span.cut["end_byte_offset"]:
            if span.cut["end_ordinal_exclusive"] > span.first_ordinal + 1:
                detail = f"{stored.offset} of the {span.cut['end_byte_offset']} inherited bytes"
                scan = Scan(self.logs, span, Story(span.header, seen), False)
                code = "reverted-turns-hidden" if left else "ancestor-behind"
                seen.add(code, scan.locate(stored.ordinal), f"{detail} are projected")
        elif left:
            apart = Sightings(seen.file, seen.key)
            self.compare_rows(Scan(self.logs, span, Story(span.header, apart), False), stored)
            seen.first |= {code: s for code, s in apart.first.items() if code.startswith("row-")}

    def compare_rows(self, scan: Scan, stored: Position) -> None:
        assert self.db is not None and scan.expected is not None
        seen, span = scan.seen, scan.span
        written = releases.parse(span.header.get("cli_version")) or releases.NEWEST
        scan.rows = rows = Rows(self.db, seen.key, span.header, dated=written >= releases.DATED)
        exact = scan.read_to(min(stored.offset, scan.end))
        scan.rows, place = None, Place(seen.line + 1, scan.offset, scan.expected)
        cursor = f"the stored position is byte {stored.offset}, ordinal {stored.ordinal}"
        differences = rows.differences()
        edit = seen.first.get("edited")
        hint = f"; the file was edited: at line {edit.place.line}, {edit.detail}" if edit else ""
        if stored.offset > scan.end:
            seen.add("projection-ahead", place, f"{cursor}, but the log has {scan.size} bytes")
        elif not exact:
            seen.add("cursor-misplaced", place, f"{cursor}, which is inside this line{hint}")
        elif stored.ordinal > scan.expected + scan.order.foreign:
            seen.add("cursor-misplaced", place, f"{cursor}, but {scan.expected} is due there")
        elif stored.ordinal < scan.expected:
            seen.add("cursor-lags", place, f"{cursor}, but {scan.expected} is due there")
        for code in dict.fromkeys(each.code for each in differences):
            first, *more = (each for each in differences if each.code == code)
            seen.add(code, scan.locate(first.ordinal), first.detail + hint, 1 + len(more))
        self.compared = (self.compared or 0) + rows.count

    def judge_stops(self, scan: Scan) -> None:
        """A stop that the stored projection is already past has frozen nothing."""
        seen, policy, stored = scan.seen, policy_of(self.release), self.stored.get(scan.span.name)
        passed = stored.offset if stored and not self.setting.release else 0
        stops = scan.order.stops
        ahead = [stop for stop in stops.get(policy, ()) if (stop[0].offset or 0) >= passed]
        if policy != "tolerant" and (lag := seen.first.pop("cursor-lags", None)):
            ahead = ahead or [(lag.place, lag.detail)]
        if ahead:
            seen.add("projection-frozen", *ahead[0], len(ahead))
        elif other := next((name for name in reversed(stops) if stops[name]), None):
            place, detail = stops[other][0]
            seen.add("other-release-freezes", place, f"{detail}: Codex {BEFORE[other]} stops")

    def judge_end(self, scan: Scan) -> None:
        seen, (last, place), stored = scan.seen, scan.last, self.stored.get(scan.span.name)
        scan.order.finish(last, place, scan.expected, scan.torn)
        if scan.torn and place.line == seen.line:
            seen.add("newline-missing", place, "the last record is whole, but lacks its newline")
        if scan.order.undecodable and (self.job.unindexed or not scan.span.paginated):
            seen.add("invalid-utf8", scan.order.undecodable, "the line is not valid UTF-8")
        if "projection-frozen" in seen.first or not scan.span.paginated:
            return
        if has_float(last) and policy_of(self.release) != "tolerant":
            seen.add("resume-will-freeze", place, "the last record holds a rate limit")
        if stored and stored.offset <= (place.offset or 0):
            detail = f"{stored.offset} of {scan.size} bytes are projected"
            seen.add("projection-behind", scan.locate(stored.ordinal), detail)
