"""A finding as a small scenario that holds nothing of the log but its shape."""

import tempfile
from collections import deque
from contextlib import closing
from pathlib import Path

from attrs import evolve

from rollcheck.faults import sketches
from rollcheck.faults.lines import classify
from rollcheck.faults.sketches import Sketch
from rollcheck.impl import wire
from rollcheck.logtools.audit.findings import Audited, Finding
from rollcheck.logtools.audit.outline import TOOL_CALLS, TOOL_OUTPUTS, Ids, identity
from rollcheck.logtools.audit.thread import Job, Setting, audit_thread
from rollcheck.logtools.stored import StoredLogs
from rollcheck.model.codex import records, releases
from rollcheck.model.codex.records import BAD, BLANK, Record
from rollcheck.model.errors import HarnessError
from rollcheck.model.step import Step
from rollcheck.stateful_tests import scenario
from rollcheck.stateful_tests.operations import ReadBack, Start, Turn
from rollcheck.stateful_tests.triage.shrinker import shorter, smallest

BEFORE, AFTER = 60, 20  # Lines around the finding to start from.
# Stands for whatever came earlier, such as the original of a repeated record.
OPENING = ("start", "prompt", "prompt-shown", "call", "output", "answer-shown", "answer", "end")
OWN_TURN_LINES = 10  # The scenario's own first turn leaves at least as many ordinals to go back.
KINDS = {
    "task_started": "start",
    "task_complete": "end",
    "turn_aborted": "abort",
    "user_message": "prompt-shown",
    "agent_message": "answer-shown",
    "context_compacted": "checkpoint-shown",
    "compacted": "checkpoint",
    "thread_rolled_back": "rollback",
    "response_item": "answer",
    "item_completed": "answer-shown",
}
SHOWN = {"UserMessage": "prompt-shown", "ContextCompaction": "checkpoint-shown"}
FLAWS = {"encoding": "not-utf8", "surrogate": "lone-surrogate"}


def require_spare(path: Path, audited: Path) -> None:
    """A case may replace an earlier case, and no other file."""
    if path.resolve().is_relative_to(audited.resolve()):
        raise HarnessError(f"--case {path} would write under {audited}: name a file elsewhere")
    if path.is_file() and path.stat().st_size:
        try:
            scenario.load(path)
        except HarnessError:
            raise HarnessError(
                f"--case {path} is no scenario to replace: name a new file"
            ) from None


def write_case(results: list[Audited], path: Path) -> str:
    """Of the first finding that its log's lines alone cause. Returns what to tell the user."""
    findings = [(each, result) for result in results for each in result.findings if each.harmful]
    for finding, result in findings:
        if result.release and finding.place.line and (steps := case_of(finding, result.release)):
            note = f"{finding.code}, from a log judged as Codex {result.release}"
            path.write_text(scenario.dumps(steps, note))
            return f"wrote {finding.code} as a case of {len(steps)} steps to {path}"
    reason = "no finding comes from a log's lines alone" if findings else "there is no finding"
    return f"wrote no case, as {reason}"


def case_of(finding: Finding, release: str) -> list[Step] | None:
    paginated, series = sketched(finding)
    with tempfile.TemporaryDirectory(prefix="rollcheck-") as folder:

        def shows(attempt: list[Sketch]) -> bool:
            header = {"id": "case", "history_mode": "paginated" if paginated else "legacy"}
            data = wire.encode("session_meta", header, 0 if paginated else None, 0)
            if _undoes_own_turn(attempt):
                return False
            for sketch in [Sketch()] * OWN_TURN_LINES + attempt:
                data = sketches.with_sketch(data, sketch)
            log = Path(folder, "case.jsonl")
            log.write_bytes(data)
            found = audit_thread(Job(str(log)), Setting(releases.parse(release), paths={}))
            return any(each.code == finding.code for each in found.findings)

        if not shows(series):
            return None
        series = smallest(series, lambda fewer: fewer if shows(fewer) else None, [shorter])
    # A target can list an item only if its turn is there.
    if "start" not in (each.kind for each in series) and any("-shown" in s.kind for s in series):
        series.insert(0, Sketch("start"))
    opening = [] if paginated else [Start(legacy=True)]
    return [*opening, Turn(), *series, ReadBack()]


def _undoes_own_turn(series: list[Sketch]) -> bool:
    """A rollback in the case must have a turn of the case to undo, so that one is left."""
    kinds = [each.kind for each in series]
    if "rollback" not in kinds:
        return False
    before = kinds[: kinds.index("rollback")]
    return "start" not in before or "prompt" not in before[before.index("start") :]


def sketched(finding: Finding) -> tuple[bool, list[Sketch]]:
    """Whether the log is paginated, and its lines around a finding."""
    name, last = finding.file, (finding.place.line or 0) + AFTER
    series: deque[Sketch] = deque(maxlen=BEFORE + AFTER)
    with closing(StoredLogs()) as logs:
        span, ids = logs.span(name), Ids()
        expected = span.first_ordinal
        for number, (_, line) in zip(range(last), logs.lines(name), strict=False):
            record, near = wire.decode(line), number >= last - BEFORE - AFTER
            member = None if record.kind in records.TERMINALS else identity(record)
            if near and record.kind != BLANK:
                sketch = _sketch(record, line, expected if span.paginated else None)
                series.append(evolve(sketch, again=member is not None and member in ids))
            ids.add(member)
            if record.kind != BAD and record.ordinal is not None:
                expected = max(expected, record.ordinal + 1)
    return span.paginated, [*map(Sketch, OPENING), *series]


def _sketch(record: Record, line: bytes, expected: int | None) -> Sketch:
    if record.kind == BAD:
        bad = classify(line)
        if bad.code == "unknown":
            return Sketch("unknown")
        return Sketch(KINDS.get(bad.kind or "", "other"), flaw=FLAWS.get(bad.code, "torn"))
    kind = _kind(record)
    if expected is None or record.ordinal is None:
        return Sketch(kind, unnumbered=expected is not None)
    step = max(min(record.ordinal - expected, scenario.NUMBER_MAX), -scenario.NUMBER_MAX)
    return Sketch(kind, max(step, 0), max(-step, 0))


def _kind(record: Record) -> str:
    payload = record.payload
    if record.kind == "response_item":
        if payload["type"] in TOOL_CALLS + TOOL_OUTPUTS:
            return "call" if payload["type"] in TOOL_CALLS else "output"
        if records.is_contextual(payload):
            return "other"
        return "prompt" if record.boundary else "answer"
    if record.kind == "item_completed":
        return SHOWN.get(payload["item"]["type"], "answer-shown")
    return "rate-limits" if releases.has_rate_limit(record) else KINDS.get(record.kind, "other")
