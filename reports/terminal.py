"""A result as plain text. What a target said stays text: control characters are spelled out."""

import json
import re
import shlex
from pathlib import Path
from typing import Any

from rollcheck.model.results import Result, Violation

CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    return CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def value_text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        separator = " | " if any(" " in each for each in value) else " "
        return separator.join(value) or "(nothing)"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def replay_command(violation: Violation, target: str, folder: Path) -> str:
    return shlex.join(["rollcheck", "replay", str(folder / violation.scenario), target])


def violation_lines(violation: Violation, target: str, folder: Path | None) -> list[str]:
    lines = [f"VIOLATED {violation.invariant}", f"  {violation.rule}"]
    lines += [f"  {number:>2}. {step}" for number, step in enumerate(violation.story, 1)]
    timeline = violation.evidence.timeline
    if timeline and timeline[-1].step is None:
        lines.append("      then the closing recovery: kill, resume, two turns, kill, resume")
    lines.append(f"  expected  {value_text(violation.expected)}")
    lines.append(f"  observed  {value_text(violation.observed)}")
    if violation.also:
        lines.append(f"  also      {', '.join(violation.also)}")
    if violation.replays:
        recurred = f"recurred in {violation.recurred} of {violation.replays} replays"
        lines.append(f"  seen      in {violation.count} scenario(s); {recurred}")
    if folder is not None:
        lines.append(f"  replay    {replay_command(violation, target, folder)}")
    return lines


def result_lines(result: Result, folder: Path | None, verbose: bool = False) -> list[str]:
    lines = []
    for violation in result.violations:
        lines += [*violation_lines(violation, result.target, folder), ""]
    lines += [f"KNOWN    {each.invariant}: {'; '.join(each.story)}" for each in result.known]
    lines += [
        f"FIXED    {name} now passes: take it off the known failures" for name in result.fixed
    ]
    counts = {name: each.checks for name, each in result.invariants.items()}
    unchecked = [name for name, checks in counts.items() if not checks]
    if verbose:
        for title, table in (
            ("invariant", counts),
            ("fault", result.faults),
            ("point", result.points),
        ):
            lines += [f"{count:>9,}  {title} {name}" for name, count in table.items()]
    notes = {
        "invariants not checked": unchecked,
        "faults never exercised": [name for name, count in result.faults.items() if not count],
        "faults not supported": result.faults_unsupported,
        "scenarios skipped": [str(len(result.skipped))] if result.skipped else [],
    }
    lines += [f"{title}: {', '.join(names)}" for title, names in notes.items() if names]
    lines += [f"ERROR    {error}" for error in result.errors]
    lines.append(
        f"{result.scenarios:,} scenarios, {result.steps:,} steps and {result.crash_states:,} crash "
        f"states in {result.seconds:.1f} s (seed {result.seed}); exercised "
        f"{len(counts) - len(unchecked)} of {len(counts)} invariants, "
        f"{sum(map(bool, result.faults.values()))} faults and {len(result.points)} await points"
    )
    name = f"{result.target} {result.target_version}".strip()
    found = f", {len(result.violations)} cause(s)" if result.violations else ""
    lines.append(f"{result.verdict.upper()}: {name}{found}")
    return lines


def render(lines: list[str]) -> str:
    return "\n".join(map(safe, lines))
