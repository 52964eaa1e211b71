"""From failures to violations: grouped by cause, shrunk, replayed and saved."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from rollcheck.model.invariants import INVARIANTS
from rollcheck.model.results import Evidence, Violation
from rollcheck.reports.files import write_atomically
from rollcheck.stateful_tests import scenario
from rollcheck.stateful_tests.execution import Failure, execute
from rollcheck.stateful_tests.judge import Judge
from rollcheck.stateful_tests.shrinker import shrink
from rollcheck.stateful_tests.step import Step
from rollcheck.stateful_tests.targets.base import Target

REPLAYS = 3
SHRINK_SECONDS = 40
# Arguments that say where or how much, not what.
INCIDENTAL = ("during", "thread", "at", "back", "first", "then", "turns", "drop", "gap", "size")


def traits(steps: Iterable[Step]) -> frozenset[str]:
    """What a scenario does beyond plain turns and restarts. Those of a shrunk one are its cause."""
    found = set()
    for step in (nested for each in steps for nested in each.chain()):
        found.add(step.name)
        found |= {f"{step.name}.{k}={v}" for k, v in step.changed().items() if k not in INCIDENTAL}
    return frozenset(found - {"turn", "restart", "start", "kill"})


def describe(failure: Failure, path: str) -> Violation:
    first = failure.breaches[0]
    others = dict.fromkeys(breach.invariant for breach in failure.breaches)
    nested = [step for each in failure.steps for step in each.chain()]
    return Violation(
        invariant=first.invariant,
        rule=INVARIANTS[first.invariant].rule,
        scenario=path,
        steps=[scenario.step_to_json(step) for step in failure.steps],
        story=[str(step) for step in failure.steps],
        faults=sorted({step.name for step in nested if step.fault}),
        expected=first.expected,
        observed=first.observed,
        also=list(others)[1:],
        cause=sorted(traits(failure.steps)),
        evidence=failure.evidence or Evidence(),
    )


class Findings:
    """The violations of one run. Their scenarios are saved under `out`, if there is one."""

    def __init__(self, target: Target, out: Path | None, only: list[str] | None = None) -> None:
        self.target, self.out, self.only = target, out, only
        self.violations: list[Violation] = []
        self.errors: list[str] = []
        self.causes: list[frozenset[str]] = []

    def attempt(self, steps: list[Step], record: bool = False) -> Failure | None:
        return execute(self.target, steps, Judge(self.target.profile, self.only), record=record)

    def add(self, failure: Failure, shrink_seconds: float = SHRINK_SECONDS) -> Violation | None:
        """Returns the violation if its cause is new."""
        if self._count(failure):
            return None
        failure = shrink(failure, self.attempt, shrink_seconds)
        if self._count(failure):
            return None
        replays = 1 if self.target.profile.repeatable else REPLAYS
        again = [self.attempt(failure.steps, record=True) for _ in range(replays)]
        same = [each for each in again if each and each.invariant == failure.invariant]
        if failure.unprovoked_death and not same:  # It may be the machine's fault.
            self.report_error(f"the target hung or died once: {failure.breaches[0].observed}")
            return None
        failure = same[0]._replace(steps=failure.steps) if same else failure
        text = scenario.dumps(failure.steps, INVARIANTS[failure.invariant].rule).encode()
        path = f"scenarios/{failure.invariant}-{hashlib.sha256(text).hexdigest()[:8]}.json"
        try:
            if self.out:
                write_atomically(self.out / path, text)
        except OSError as error:  # The result holds the steps too.
            self.report_error(f"cannot save a scenario: {error.strerror}")
        violation = describe(failure, path)
        violation.replays, violation.recurred = replays, len(same)
        self.violations.append(violation)
        self.causes.append(traits(failure.steps))
        return violation

    def report_error(self, message: str) -> None:
        if message not in self.errors:
            self.errors.append(message)

    def _count(self, failure: Failure) -> bool:
        """Count the failure with a known cause that it contains, if there is one."""
        found = traits(failure.steps)
        for violation, cause in zip(self.violations, self.causes, strict=True):
            if violation.invariant == failure.invariant and cause <= found:
                violation.count += 1
                return True
        return False
