"""A result as short Markdown, for a CI job's summary or a comment.

Whatever the result holds goes inside code, where no markup, link or mention takes effect.
"""

import re
from pathlib import Path

from rollcheck.model.results import Result, Violation
from rollcheck.reports import words
from rollcheck.reports.comparison import Comparison
from rollcheck.reports.terminal import render, violation_lines

EXPLAINED_MAX = 10
LISTED_MAX = 40
CODE_MAX = 300


def fence(text: str, least: int) -> str:
    """More backticks than any run of them in the text."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str) -> str:
    text = words.safe(text if len(text) <= CODE_MAX else f"{text[:CODE_MAX]} …")
    ticks = fence(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text or not text else f"`{text}`"


def section(title: str, items: list[str]) -> list[str]:
    if not items:
        return []
    more = [f"and {len(items) - LISTED_MAX:,} more"] if len(items) > LISTED_MAX else []
    return [f"### {title}", "\n".join(f"- {item}" for item in items[:LISTED_MAX] + more)]


def brief(violation: Violation, remark: str = "") -> str:
    text = f"{code(violation.invariant)} after {code(words.story(violation))}"
    return f"{text}: {code(remark)}" if remark else text


def summary(result: Result, folder: Path, comparison: Comparison | None = None) -> str:
    blocks = [
        f"## rollcheck: {result.verdict.upper()} {code(words.subject(result))}",
        f"{words.headline(result)}. {words.effort(result)}.",
        *section("Harness errors", [code(error) for error in result.errors]),
    ]
    if comparison:
        blocks.append(f"Against {code(words.subject(comparison.older))}: {comparison.tally()}.")
        for name, group in comparison.groups().items():
            blocks += section(name.capitalize(), [brief(*each) for each in group])
    for violation in result.violations[:EXPLAINED_MAX]:
        text = render(violation_lines(violation, result.target, folder)[1:])
        ticks = fence(text, 3)
        blocks += [f"### Violated: {code(violation.invariant)}", f"{ticks}text\n{text}\n{ticks}"]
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
