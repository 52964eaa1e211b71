"""A violation as something to give away: its address, its command, and an account in Markdown."""

import hashlib
import json
import re
import shlex
from pathlib import Path

from rollcheck.model.phrases import message_name
from rollcheck.model.results import Result, Violation
from rollcheck.reports import stored, timeline, words
from rollcheck.reports.contrast import texts
from rollcheck.reports.markdown import block, code, prose

ACCOUNTS = "accounts"  # In a run's folder.
CALL_LINES_MAX = 160


def address(violation: Violation) -> str:
    """The same in any run that finds the bug by the same symptom and state."""
    cause = repr((violation.shows[:1], violation.cause, violation.entry))
    name = re.sub(r"\W+", "-", (violation.shows or [violation.invariant])[0], flags=re.ASCII)
    return f"{name[:40].strip('-')}-{hashlib.sha256(cause.encode()).hexdigest()[:6]}".lower()


def scenario_text(violation: Violation) -> str:
    return json.dumps({"version": 1, "steps": violation.steps}, separators=(",", ":"))


def image_path(violation: Violation, folder: Path) -> Path:
    return folder / f"{violation.scenario.removesuffix('.json')}.image.zip"


def command(violation: Violation, result: Result, folder: Path | None = None) -> str:
    """It works from any directory. With no `folder`, it holds the scenario and needs no file."""
    plugins = [word for name in violation.plugins for word in ("--plugin", name)]
    env = [word for name in violation.env for word in ("--env", name)]
    scenario = str((folder / violation.scenario).absolute()) if folder else scenario_text(violation)
    line = shlex.join(["rollcheck", "replay", scenario, result.target, *plugins, *env])
    return f"(cd {shlex.quote(result.directory)} && {line})" if result.directory else line


def reasons(violation: Violation) -> list[str]:
    """Why each message at fault was due, or was not."""
    why = violation.evidence.reasons
    return [f"{t} is {message_name(t)}: {why[t]}" for t in violation.subjects if t in why]


def account(violation: Violation, result: Result) -> str:
    evidence = violation.evidence
    *allowed, observed = texts(violation.expected, violation.observed)
    compared = [f"expected  {allowed[0]}", *(f"      or  {each}" for each in allowed[1:])]
    compared += [f"observed  {observed}", *reasons(violation)]
    steps = [f"{n}. {prose(each.words)}" for n, each in enumerate(timeline.stages(violation), 1)]
    calls = timeline.call_lines(evidence, requests=True)
    if len(calls) > CALL_LINES_MAX:
        calls = [*calls[: CALL_LINES_MAX // 2], "…", *calls[-CALL_LINES_MAX // 2 :]]
    facts = [
        f"Store: {code(words.version(result))}",
        *([prose(result.target_about)] if result.target_about else []),
        f"Found by {code(words.origin(result))}, with a scripted model",
        f"Rule ({code(violation.invariant)}): {prose(violation.rule)}",
        *([f"Seen {prose(words.recurrence(violation))}"] if violation.replays else []),
        *([f"Shows as {code(words.symptoms(violation))}"] if violation.shows else []),
        *(f"Also reached by {code(words.story(each))}" for each in violation.routes),
    ]
    blocks = [
        f"# {prose(words.opening(violation))}",
        "\n".join(f"- {fact}" for fact in facts),
        *("## Steps", "\n".join(steps)),
        *("## Expected and observed", block(compared), words.KEY),
        *(["## Calls and replies", block(calls)] if calls else []),
        *_files(violation),
        *(
            ["## Standard error", block(evidence.stderr.splitlines()[-30:])]
            if violation.died
            else []
        ),
        *("## To see it again", block([command(violation, result)], "sh")),
    ]
    return "\n\n".join(blocks) + "\n"


def _files(violation: Violation) -> list[str]:
    blocks = []
    for listed in stored.files_of(violation.evidence):
        file, lines = listed.file, []
        for index, (line, notable) in enumerate(listed.lines):
            lines += [f"^^ {text}" for text in [listed.position_before(index)] if text]
            if notable:
                lines.append(f"{line.kind if file.rows else line.offset:>7}  {line.text}")
                lines += [f"      ^^ {text}" for text in [stored.remark(line)] if text]
            elif lines[-1:] != ["      …"]:
                lines.append("      …")
        lines += [f"^^ {text}" for text in [listed.position_before(len(listed.lines))] if text]
        if listed.marked or file.role:
            about = "; ".join(
                filter(None, [words.counted(file.size, "byte"), file.role, *file.marks])
            )
            blocks += [f"{code(file.name)}: {prose(about)}", *([block(lines)] if lines else [])]
    return ["## Files", *blocks] if blocks else []
