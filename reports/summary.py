"""A result as short Markdown, for a CI job's summary or a comment."""

from pathlib import Path

from rollcheck.model.results import Result, Violation
from rollcheck.reports import words
from rollcheck.reports.comparison import Comparison
from rollcheck.reports.markdown import block, code, prose
from rollcheck.reports.terminal import violation_lines

EXPLAINED_MAX = 10
LISTED_MAX = 40


def section(title: str, items: list[str]) -> list[str]:
    if not items:
        return []
    more = [f"and {len(items) - LISTED_MAX:,} more"] if len(items) > LISTED_MAX else []
    return [f"### {title}", "\n".join(f"- {item}" for item in items[:LISTED_MAX] + more)]


def brief(violation: Violation, remark: str = "") -> str:
    text = f"{code(violation.invariant)}: {prose(words.opening(violation))}"
    return f"{text} ({prose(remark)})" if remark else text


def summary(result: Result, folder: Path, comparison: Comparison | None = None) -> str:
    blocks = [
        f"## rollcheck: {result.verdict.upper()} {code(words.subject(result))}",
        f"{words.headline(result)}. {words.effort(result)}, by {code(words.origin(result))}.",
        *section("Harness errors", [code(error) for error in result.errors]),
    ]
    if comparison:
        blocks.append(f"Against {code(words.subject(comparison.older))}: {comparison.tally()}.")
        blocks += [prose(comparison.warning)] if comparison.warning else []
        for name, group in comparison.groups().items():
            blocks += section(name.capitalize(), [brief(*each) for each in group])
    for violation in result.violations[:EXPLAINED_MAX]:
        lines = violation_lines(violation, result, folder)[2:]
        blocks += [f"### {brief(violation)}", block(lines)]
    blocks += section(
        "More violations", [brief(each) for each in result.violations[EXPLAINED_MAX:]]
    )
    blocks += section("Known failures", [brief(each) for each in result.known])
    blocks += section("Known failures that now pass", [code(name) for name in result.fixed])
    gaps = [
        f"{title.capitalize()}: {words.some([code(name) for name in names], LISTED_MAX)}"
        for title, names in words.gaps(result).items()
    ]
    return "\n\n".join(blocks + section("What this run does not show", gaps)) + "\n"
