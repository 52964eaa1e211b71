"""What changed between two runs.

Violations are matched by cause, as known failures are. One that is gone counts as
fixed only if the newer run could have found it; otherwise it is *not rechecked*.
"""

from typing import NamedTuple

from rollcheck.model.causes import covers
from rollcheck.model.results import NO_FAULT, Result, Violation, nested
from rollcheck.reports.matrix import broken, faults_of

OTHER_TARGET = "These are different targets: what is called fixed is only absent from the newer."


class Comparison(NamedTuple):
    older: Result
    new: list[Violation]
    unchanged: list[Violation]
    fixed: list[Violation]
    not_rechecked: list[tuple[Violation, str]]  # With the reason.
    exit_code: int
    warning: str

    def groups(self) -> dict[str, list[tuple[Violation, str]]]:
        plain = {"new": self.new, "fixed": self.fixed, "unchanged": self.unchanged}
        named = {name: [(each, "") for each in group] for name, group in plain.items()}
        return named | {"not rechecked": self.not_rechecked}

    def tally(self) -> str:
        return ", ".join(f"{len(group)} {name}" for name, group in self.groups().items())


def _among(violation: Violation, others: list[Violation]) -> bool:
    return any(covers(each, violation) or covers(violation, each) for each in others)


def compare(older: Result, newer: Result) -> Comparison:
    """A known failure is still a violation, but one that is new does not fail the comparison."""
    before, after = older.known + older.violations, newer.known + newer.violations
    gone = [(each, doubt(each, newer)) for each in before if not _among(each, after)]
    worse = not all(_among(each, before) for each in newer.violations)
    return Comparison(
        older,
        new=[each for each in after if not _among(each, before)],
        unchanged=[each for each in after if _among(each, before)],
        fixed=[each for each, reason in gone if not reason],
        not_rechecked=[(each, reason) for each, reason in gone if reason],
        exit_code=1 if worse else 2 if newer.errors else 0,
        warning=OTHER_TARGET if _name(older, newer) != _name(newer, older) else "",
    )


def _name(result: Result, other: Result) -> str:
    """A path may differ between two releases of one program. Not every result has the name."""
    return result.target_name if result.target_name and other.target_name else result.target


def doubt(violation: Violation, newer: Result) -> str:
    """Why the newer run's silence about a violation shows nothing. Empty if it does."""
    name = violation.invariant
    for other in newer.violations + newer.known:
        # A scenario ends at its first violation.
        if name in broken(other) and set(other.cause) <= set(violation.cause):
            return "a violation with a simpler or equal cause would hide it"
    held = newer.invariants[name].by_fault if name in newer.invariants else {}
    missing = [fault for fault in faults_of(violation) if not held.get(fault)]
    if missing:
        under = "no fault" if missing == [NO_FAULT] else ", ".join(missing)
        return f"no scenario showed that it holds with {under}"
    # A short run may have used the fault, yet never the argument value that the scenario has.
    used = {
        f"{step.get('step')}({argument}={value})"
        for each in violation.steps
        for step in nested(each)
        for argument, value in step.items()
    }
    unreached = sorted(used & set(newer.unreached))
    return f"the run never reached {', '.join(unreached)}" if unreached else ""
