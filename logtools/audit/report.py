"""An audit's results as text and as JSON."""

import os
import re
from pathlib import PurePath

from rollcheck.logtools.audit.diagnoses import Audited, exit_code, explained
from rollcheck.model.records import Json

NOTES_SHOWN = 20  # Without `verbose`. A large home has thousands.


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
            sightings=[
                s._replace(file=cut(s.file), detail=cut(s.detail)) for s in result.sightings
            ],
        )
        for result in results
    ]


def document(results: list[Audited]) -> Json:
    seen = [(each, result.thread) for result in results for each in result.sightings]
    return {
        "version": 1,
        "exit_code": exit_code(results),
        "findings": [explained(each, thread) for each, thread in seen if each.harmful],
        "notes": [explained(each, thread) for each, thread in seen if not each.harmful],
        "errors": [{"file": each.file, "cause": each.error} for each in results if each.error],
        "threads": [_thread(each) for each in results if each.thread and not each.error],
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
