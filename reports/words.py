"""The wording that all renderings share, so that they say the same thing.

Much of a result came from the target. `safe` spells out whatever could act on a terminal, reorder
a line or be illegal in XML; each rendering then quotes the rest in its own format.
"""

import json
import re
from typing import Any

from rollcheck.model.results import Result, Route, Violation
from rollcheck.reports.matrix import STATES, states

CONTROLS = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)

KEY = (
    "u2 is the prompt of turn 2, a2 its answer, c2.0 and o2.0 its first tool call and output,"
    " r2 its reasoning, and s2.0 a summary made in it."
)


def safe(text: str) -> str:
    return CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def value_text(value: Any, separator: str = "") -> str:
    if is_words(value):
        return (separator or separator_for([value])).join(value) or "(nothing)"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def is_words(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def separator_for(values: list[Any]) -> str:
    spaced = any(" " in each for value in values if is_words(value) for each in value)
    return " | " if spaced else " "


def subject(result: Result) -> str:
    return f"{result.target} {result.target_version}".strip()


def version(result: Result) -> str:
    return f"{result.target_name or result.target} {result.target_version}".strip()


def origin(result: Result) -> str:
    """As in "rollcheck 0.1.0 check, 2027-01-08 14:00 UTC"."""
    shard = result.shard and f"--shard {result.shard}"
    command = " ".join(filter(None, ["rollcheck", result.rollcheck_version, result.command, shard]))
    return ", ".join(filter(None, [command, result.started]))


def story(violation: Violation | Route) -> str:
    return " → ".join(violation.story) or "no step"


def opening(violation: Violation) -> str:
    """A result of version 1 has no sentence."""
    return violation.says or f"This rule broke after {story(violation)}: {violation.rule}"


def symptoms(violation: Violation) -> str:
    later = violation.shows_later and f"; and if it goes on, {', '.join(violation.shows_later)}"
    return f"{', '.join(violation.shows)}{later or ''}"


def recurrence(violation: Violation) -> str:
    seen, replays = (
        f"in {counted(violation.count, 'scenario')}",
        counted(violation.replays, "replay"),
    )
    if violation.elusive:
        return f"{seen}; it did not recur in {replays}, so it may be a rare race"
    return f"{seen}; recurred in {violation.recurred} of {replays}"


def fixed_notice(scenario: str) -> str:
    return f"{scenario} now passes: take it off the known failures"


def headline(result: Result) -> str:
    """What the verdict rests on."""
    found = list(states(result).values())
    parts = [counted(len(result.violations), "violation")] if result.violations else []
    if result.fixed:
        parts.append(f"{counted(len(result.fixed), 'known failure')} no longer failing")
    if result.errors:
        parts.append(counted(len(result.errors), "harness error"))
    tally = [f"{found.count(state)} {state}" for state in STATES if state in found]
    if tally:
        parts.append(f"of {counted(len(found), 'invariant')}, {', '.join(tally)}")
    sentence = "; ".join(parts) or "nothing was checked"
    return sentence[0].upper() + sentence[1:]


def effort(result: Result) -> str:
    return (
        f"{counted(result.scenarios, 'scenario')}, {counted(result.steps, 'step')} and "
        f"{counted(result.crash_states, 'crash state')} in {result.seconds:,.1f} s "
        f"(seed {result.seed})"
    )


def gaps(result: Result) -> dict[str, list[str]]:
    """What the run says nothing about."""
    unchecked = (name for name, state in states(result).items() if state == "not checked")
    found = {
        "invariants not checked": [n for n in unchecked if n not in result.invariants_left_out],
        "invariants left out": result.invariants_left_out,
        "faults left out": result.faults_left_out,
        "faults never exercised": result.faults_idle,
        "faults not supported": result.faults_unsupported,
        "limits of this machine": result.limits,
        "scenarios skipped": result.skipped,
        "never reached": result.unreached,
    }
    return {title: names for title, names in found.items() if names}


def some(names: list[str], limit: int) -> str:
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest
