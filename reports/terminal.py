"""A result as plain text. What a target said stays text: control characters are spelled out."""

from pathlib import Path

from rollcheck.model.results import Result, Violation
from rollcheck.reports import handover, words
from rollcheck.reports.comparison import Comparison
from rollcheck.reports.contrast import Split, contrast
from rollcheck.reports.files import PAGE_NAME
from rollcheck.reports.stored import places
from rollcheck.reports.words import safe

CONTEXT_MAX = 60  # Characters on each side of a difference.
VALUE_MAX = 320
NAMES_MAX = 12
REMARKS_MAX = 3
STDERR_LINES = 12


def clipped(value: Split) -> str:
    """A long value, cut down to where it differs."""
    before, differing, after = value
    if len(before + differing + after) <= VALUE_MAX:
        return before + differing + after
    if (differing or after) and len(before) > CONTEXT_MAX:
        before = f"… {before[-CONTEXT_MAX:]}"
    text = before + differing + after
    return text if len(text) <= VALUE_MAX else f"{text[:VALUE_MAX]} …"


def violation_lines(
    violation: Violation, result: Result, folder: Path | None, all_stderr: bool = False
) -> list[str]:
    """The end of the target's standard error is shown if it died."""
    lines = [f"VIOLATED {violation.invariant}", f"  {words.opening(violation)}"]
    told = violation.told or violation.story
    lines += [f"  {number:>2}. {step}" for number, step in enumerate(told, 1)]
    if closing := [each.call for each in violation.evidence.timeline if each.step is None]:
        lines.append(f"      then the closing recovery: {words.some(closing, NAMES_MAX)}")
    (first, *others), observed = contrast(violation.expected, violation.observed)
    lines.append(f"  expected  {clipped(first)}")
    lines += [f"        or  {clipped(other)}" for other in others]
    lines.append(f"  observed  {clipped(observed)}")
    lines += [f"  because   {each}" for each in handover.reasons(violation)[:REMARKS_MAX]]
    lines += [f"  storage   {each}" for each in places(violation.evidence)[:REMARKS_MAX]]
    lines.append(f"  rule      {violation.rule}")
    lines += [f"  state     {', '.join(violation.cause)}"] if violation.cause else []
    lines.append(f"  scenario  {words.story(violation)}")
    lines += [f"  also by   {words.story(route)}" for route in violation.routes]
    stderr = violation.evidence.stderr.splitlines()
    if not all_stderr:
        end = [] if violation.died is False else stderr[-STDERR_LINES:]
        stderr = [clipped(Split(line, "", "")) for line in end]
    lines += [f"  stderr    {line}" for line in stderr]
    if violation.also:
        lines.append(f"  also      {', '.join(violation.also)}")
    if violation.replays:
        lines.append(f"  seen      {words.recurrence(violation)}")
    if folder is not None:
        lines.append(f"  replay    {handover.command(violation, result, folder)}")
    return lines


def result_lines(
    result: Result, folder: Path | None, verbose: bool = False, reports: Path | None = None
) -> list[str]:
    """`reports` is the folder of the reports, if it is not the run's own."""
    lines = []
    for violation in result.violations:
        lines += [*violation_lines(violation, result, folder), ""]
    lines += [f"KNOWN    {each.invariant}: {words.opening(each)}" for each in result.known]
    lines += [f"FIXED    {words.fixed_notice(name)}" for name in result.fixed]
    counts = {name: each.checks for name, each in result.invariants.items()}
    if verbose:
        for title, table in (
            ("invariant", counts),
            ("fault", result.faults),
            ("point", result.points),
        ):
            lines += [f"{count:>9,}  {title} {name}" for name, count in table.items()]
    for title, names in words.gaps(result).items():
        if names is result.unreached and not (verbose or result.progress):
            continue  # Only a campaign sets out to reach everything.
        brief = title == "scenarios skipped" and not verbose
        listed = words.some(names, len(names) if verbose else NAMES_MAX)
        lines.append(f"{title}: {len(names) if brief else listed}")
    lines += [f"ERROR    {error}" for error in result.errors]
    lines.append(
        f"{words.effort(result)}; exercised {sum(map(bool, counts.values()))} of {len(counts)} "
        f"invariants, {words.counted(sum(map(bool, result.faults.values())), 'fault')} and "
        f"{words.counted(len(result.points), 'await point')}"
    )
    if folder is not None:
        lines.append(f"report: {(reports or folder) / PAGE_NAME}")
    found = f", {words.counted(len(result.violations), 'violation')}" if result.violations else ""
    lines.append(f"{result.verdict.upper()}: {words.subject(result)}{found}")
    return lines


def comparison_lines(comparison: Comparison, newer: Result) -> list[str]:
    lines = []
    for name, group in comparison.groups().items():
        for violation, reason in group:
            lines.append(f"{name.upper():<14} {violation.invariant}: {words.opening(violation)}")
            lines += [f"{'':<14} {reason}"] if reason else []
    lines += [f"{'ERROR':<14} {error}" for error in newer.errors]
    lines += [f"{'WARNING':<14} {comparison.warning}"] if comparison.warning else []
    between = f"From {words.subject(comparison.older)} to {words.subject(newer)}"
    return [*lines, f"{between}: {comparison.tally()}"]


def render(lines: list[str]) -> str:
    return "\n".join(map(safe, lines))
