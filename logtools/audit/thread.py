"""The audit of one thread: its lineage, the release to judge it by, and what a resume gives."""

import sqlite3
from contextlib import closing, nullcontext
from pathlib import Path
from typing import NamedTuple

from rollcheck.impl.logs import Span
from rollcheck.impl.ports import StoreError, finished
from rollcheck.logtools.audit.databases import connect
from rollcheck.logtools.audit.findings import Audited, Finding, Place, only
from rollcheck.logtools.audit.outline import Outline
from rollcheck.logtools.audit.scan import Scan
from rollcheck.logtools.disk import NoLog, PastLimit
from rollcheck.logtools.stored import StoredLogs
from rollcheck.model.codex import releases
from rollcheck.model.codex.releases import Release, policy_of

EXCERPT_BYTES = 400
NO_RESUME = ("ancestor-unusable", "invalid-utf8", "last-ordinal-missing")


class Job(NamedTuple):
    """A thread's current file, and what the home's index says about it."""

    path: str
    thread: str | None = None  # None if the file's name does not say.
    version: str = ""
    unindexed: bool = False  # Codex has yet to read the whole log to make its row.
    misindexed: Finding | None = None


class Setting(NamedTuple):
    """What all the threads of one audit share."""

    release: Release | None = None
    excerpts: bool = False
    paths: dict[str, list[str]] | None = None  # By rollout id. None: look near the log.
    current: frozenset[str] = frozenset()  # The files that a resume catches up.
    projection: str | None = None  # A private copy of the database.


def audit_thread(job: Job, setting: Setting) -> Audited:
    with (
        closing(StoredLogs(Path(job.path), setting.paths)) as logs,
        closing(connect(setting.projection)) if setting.projection else nullcontext() as db,
    ):
        try:
            result = _audited(job, setting, logs, db)
        except OSError as error:
            cause = f"{error.filename or job.path}: {error.strerror}"
            return Audited(job.thread, job.path, [], cause)
        except StoreError as error:
            return Audited(job.thread, job.path, [], str(error))
        if setting.excerpts:
            result.findings[:] = [_with_excerpt(each, logs) for each in result.findings]
    if job.misindexed:
        result.findings.append(job.misindexed)
    return result


def _with_excerpt(finding: Finding, logs: StoredLogs) -> Finding:
    if (start := finding.place.offset) is None or finding.file not in logs.disk.files:
        return finding
    line = logs.disk.part(finding.file, start, start + EXCERPT_BYTES).partition(b"\n")[0]
    return finding._replace(excerpt=line.decode(errors="replace"))


def _audited(
    job: Job, setting: Setting, logs: StoredLogs, db: sqlite3.Connection | None
) -> Audited:
    try:
        own = logs.span(job.path)
    except NoLog as error:
        code = "no-header" if job.thread else "not-a-log"
        detail = str(error).removeprefix(job.path).removeprefix(" is no rollout").lstrip(": ")
        return only(job.thread, Finding(code, job.path, detail, Place(1, 0)))
    lineage, findings = _lineage(logs, own)
    versions = [job.version, *(span.header.get("cli_version") for span in lineage)]
    named = max(filter(None, map(releases.parse, versions)), default=releases.NEWEST)
    outline, scans = Outline(own.header), []
    try:
        for span in lineage:
            scans.append(Scan(logs, span, outline, policy_of(setting.release or named) == "strict"))
            scans[-1].run(db, replaced=span.name not in setting.current)
    except RecursionError:
        found = outline.found
        where = f"{found.file}: line {found.line}, at byte {found.offset},"
        raise PastLimit(f"{where} is refused, as it nests too deep") from None
    release = setting.release or max(named, outline.release)
    resumed = outline.finish(release)
    for scan in scans:  # Under a release that the user names, the stored projection is no excuse.
        passed = scan.stored.offset if scan.stored and not setting.release else 0
        scan.order.judge_stops(policy_of(release), passed)
    *ancestors, last = scans
    last.judge_end(policy_of(release), job.unindexed)
    if findings:  # What its records refer to may be in the part that is missing.
        last.found.first.pop("output-without-call", None)
    inherited = (each for scan in ancestors for each in scan.found.first.values())
    findings += (each for each in inherited if each.harmful or each.code == "ancestor-behind")
    findings += last.found.first.values()
    compared = [scan.rows_compared for scan in scans if scan.rows_compared is not None]
    return Audited(
        job.thread or own.header["id"],
        job.path,
        sorted(findings, key=lambda each: (each.file, each.place.offset or 0)),
        release=releases.spelled(release),
        lines=last.found.line,
        resumed=None if any(each.code in NO_RESUME for each in findings) else resumed,
        rows_compared=sum(compared) if compared else None,
    )


def _lineage(logs: StoredLogs, own: Span) -> tuple[list[Span], list[Finding]]:
    """If it is broken, the thread's own file alone, and why."""
    try:
        return finished(logs.lineage(own.name)), []
    except PastLimit:
        raise
    except StoreError as error:
        place = Place(1, 0, own.first_ordinal)
        return [own], [Finding("ancestor-unusable", own.name, str(error), place)]
