"""The wording that all renderings share, so that they say the same thing.

Much of a result came from the target. `safe` spells out whatever could act on a terminal, reorder
a line or be illegal in XML; each rendering then quotes the rest in its own format.
"""

import json
import re
import shlex
from pathlib import Path
from typing import Any

from rollcheck.model.results import Result, Violation
from rollcheck.reports.matrix import STATES, states

CONTROLS = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def safe(text: str) -> str:
    return CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def value_text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        separator = " | " if any(" " in each for each in value) else " "
        return separator.join(value) or "(nothing)"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def subject(result: Result) -> str:
    return f"{result.target} {result.target_version}".strip()


def story(violation: Violation) -> str:
    return " → ".join(violation.story)


def recurrence(violation: Violation) -> str:
    recurred = f"recurred in {violation.recurred} of {counted(violation.replays, 'replay')}"
    return f"in {counted(violation.count, 'scenario')}; {recurred}"


def replay_command(violation: Violation, target: str, folder: Path) -> str:
    plugins = [word for name in violation.plugins for word in ("--plugin", name)]
    env = [word for name in violation.env for word in ("--env", name)]
    path = str(folder / violation.scenario)
    return shlex.join(["rollcheck", "replay", path, target, *plugins, *env])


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
    found = {
        "invariants not checked": [n for n, s in states(result).items() if s == "not checked"],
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
