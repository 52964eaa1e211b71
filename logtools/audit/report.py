"""An audit's results as text and as JSON."""

import os
import re
from pathlib import PurePath

from rollcheck.logtools.audit.diagnoses import DIAGNOSES
from rollcheck.logtools.audit.findings import Audited, Finding
from rollcheck.model.records import Json

NOTES_SHOWN = 20  # Without `verbose`. A large home has thousands.


def exit_code(results: list[Audited]) -> int:
    """An audit with a hole in it has not passed, whatever else it found."""
    harmed = any(each.harmful for result in results for each in result.findings)
    return 2 if any(result.error for result in results) else int(harmed)


def relative(results: list[Audited], root: PurePath) -> list[Audited]:
    """Without the folders above `root`, which may name the user."""
    folders = (os.path.normpath(each).rstrip(os.sep) for each in (root, *root.parents))
    above = re.compile("|".join(rf"(?<![\w.-]){re.escape(each)}/" for each in folders if each))

    def cut(text: str) -> str:
        text = above.sub("", text)
        return text.encode(errors="backslashreplace").decode()  # File names need not be UTF-8.

    return [
        result._replace(
            file=cut(result.file),
            error=result.error and cut(result.error),
            findings=[f._replace(file=cut(f.file), detail=cut(f.detail)) for f in result.findings],
        )
        for result in results
    ]


def document(results: list[Audited]) -> Json:
    seen = [(each, result.thread) for result in results for each in result.findings]
    return {
        "version": 1,
        "exit_code": exit_code(results),
        "findings": [_explained(each, thread) for each, thread in seen if each.harmful],
        "notes": [_explained(each, thread) for each, thread in seen if not each.harmful],
        "errors": [{"file": each.file, "cause": each.error} for each in results if each.error],
        "threads": [_thread(each) for each in results if each.thread and not each.error],
    }


def _explained(finding: Finding, thread: str | None) -> Json:
    diagnosis = DIAGNOSES[finding.code]
    remedy = diagnosis.remedy.replace("THREAD", thread or "")
    excerpt = {} if finding.excerpt is None else {"excerpt": finding.excerpt}
    return {
        "code": finding.code,
        "layer": diagnosis.layer,
        "thread": thread,
        "file": finding.file,
        **finding.place._asdict(),
        "times": finding.times,
        "detail": finding.detail,
        "sees": diagnosis.sees,
        "lost": diagnosis.lost,
        "remedy": remedy.replace("KEY", finding.key.replace("'", "''")),
        **excerpt,
    }


def _thread(result: Audited) -> Json:
    return {
        "thread": result.thread,
        "file": result.file,
        "release": result.release,
        "lines": result.lines,
        "resume": result.resumed and result.resumed._asdict(),
        "rows_compared": result.rows_compared,
    }


def _place(found: Json) -> str:
    names = {"line": "line", "offset": "byte", "ordinal": "ordinal"}
    parts = [f"{word} {found[key]}" for key, word in names.items() if found[key] is not None]
    more = f" (and {found['times'] - 1:,} more)" if found["times"] > 1 else ""
    return ", ".join([found["file"], *parts]) + more


def _block(title: str, found: Json, keys: tuple[str, ...]) -> list[str]:
    head = f"{title} {found['code']} ({found['layer']}): {found['detail']}"
    fields = [f"  {key:<8}{found[key]}" for key in (*keys, "excerpt") if found.get(key)]
    return [head, f"  at      {_place(found)}", *fields]


def _resume_line(thread: Json) -> str:
    resume = thread["resume"]
    if resume is None:
        return f"{thread['thread']}: no resume"
    items = "a rebuilt history" if resume["items"] is None else f"{resume['items']:,} items"
    baselines = [name for name in ("reference_context", "world_state") if resume[name]]
    return (
        f"{thread['thread']}: {thread['lines']:,} lines, judged as Codex {thread['release']}; a "
        f"resume gives {items} in window {resume['window']}, with "
        f"{' and '.join(baselines).replace('_', ' ') or 'no baseline'}"
    )


def lines(results: list[Audited], verbose: bool) -> list[str]:
    whole, shown = document(results), []
    findings, notes, threads = whole["findings"], whole["notes"], whole["threads"]
    full = ("thread", "sees", "lost", "remedy")
    for found in notes if verbose else notes[:NOTES_SHOWN]:
        shown += _block("note", found, full if verbose else ("sees",))
    if len(notes) > NOTES_SHOWN and not verbose:
        shown.append(f"{len(notes) - NOTES_SHOWN:,} more notes: see --verbose")
    for found in findings:
        shown += _block("FINDING", found, full)
    if verbose or len(threads) == 1:
        shown += map(_resume_line, threads)
    compared = [each["rows_compared"] for each in threads if each["rows_compared"] is not None]
    rows = f"{sum(compared):,} stored rows compared" if compared else "no stored projection checked"
    failed = f", {len(whole['errors']):,} not audited" if whole["errors"] else ""
    verdict = ("SOUND", "DAMAGED", "INCOMPLETE")[whole["exit_code"]]
    counts = f"{len(findings):,} finding(s), {len(notes):,} note(s)"
    return [*shown, f"{verdict}: {len(threads):,} thread(s){failed}, {counts}; {rows}"]
