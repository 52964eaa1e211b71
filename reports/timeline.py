"""An execution's calls, step by step."""

from typing import NamedTuple

from rollcheck.model.results import Evidence, Moment, Violation

CALLS_AT_EACH_END = 6  # Of a long step. Those between are folded away, unless they were struck.
RECOVERY = "restart, and go on as a user would, with the calls shown below"


class Stage(NamedTuple):
    number: int | None  # None for the closing recovery.
    words: str
    struck: bool
    calls: list[tuple[Moment, bool]]  # Each with whether it is worth a first look.


def stages(violation: Violation) -> list[Stage]:
    evidence = violation.evidence
    calls: dict[int | None, list[Moment]] = {}
    for moment in evidence.timeline:
        calls.setdefault(moment.step, []).append(moment)
    found = [
        Stage(index + 1, words, index in (evidence.struck or ()), _notable(calls.get(index, [])))
        for index, words in enumerate(violation.told or violation.story)
    ]
    if None in calls:
        found.append(Stage(None, RECOVERY, False, _notable(calls[None])))
    return found


def _notable(calls: list[Moment]) -> list[tuple[Moment, bool]]:
    middle = range(CALLS_AT_EACH_END, len(calls) - CALLS_AT_EACH_END)
    return [(each, n not in middle or bool(fault_in(each))) for n, each in enumerate(calls)]


def fault_in(moment: Moment) -> str:
    """A result of version 1 has only the points."""
    struck = (f"a fault at {point[:-1]}" for point in moment.points if point.endswith("!"))
    return moment.fault or next(struck, "")


def title(moment: Moment, evidence: Evidence) -> str:
    named = moment.thread and len(evidence.threads) > 1
    return f"{moment.call} in {moment.thread}" if named else moment.call


def call_lines(evidence: Evidence, requests: bool = False) -> list[str]:
    lines = []
    for moment in evidence.timeline:
        answer = f" → {moment.answer}" if moment.answer else ""
        lines.append(f"{title(moment, evidence)}{answer}")
        parts = [("request", each) for each in moment.sent if requests]
        parts += [("files", "; ".join(moment.writes)), ("FAULT", fault_in(moment))]
        parts += [("seen", each) for each in moment.shown]
        lines += [f"    {label:<9}{text}" for label, text in parts if text]
    return lines
