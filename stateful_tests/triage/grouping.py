"""From failed scenarios to violations: grouped by cause, shrunk, replayed and saved."""

import hashlib
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from attrs import Factory, define

from rollcheck.model.causes import Cause
from rollcheck.model.invariants.registry import INVARIANTS
from rollcheck.model.results import Violation
from rollcheck.model.step import Step
from rollcheck.reports.files import write_atomically
from rollcheck.stateful_tests import scenario
from rollcheck.stateful_tests.choosing.effort import effort_for
from rollcheck.stateful_tests.running import saved
from rollcheck.stateful_tests.running.checker import Coverage, Violated
from rollcheck.stateful_tests.running.execution import all_broken, execute
from rollcheck.stateful_tests.triage.causes import words_of
from rollcheck.stateful_tests.triage.known import Known
from rollcheck.stateful_tests.triage.shrinker import shrink
from rollcheck.targets.base import Target

REPLAYS = 3
SHRINK_SECONDS = 40


@define
class Triage:
    """Scenarios are saved under `out`, if there is one. Its lists become those of the result."""

    target: Target
    out: Path | None
    only: list[str] | None
    plugins: list[str]
    env: list[str]
    violations: list[Violation] = Factory(list)
    known: list[Violation] = Factory(list)
    fixed: list[str] = Factory(list)
    skipped: list[str] = Factory(list)
    errors: list[str] = Factory(list)

    @property
    def replays(self) -> int:
        return 1 if self.target.repeatable else REPLAYS

    def attempt(
        self, steps: list[Step], record: bool = False, coverage: Coverage | None = None
    ) -> Violated | None:
        coverage = coverage or Coverage(self.target.claims, self.only)
        return execute(self.target, steps, coverage, record=record)

    def attempt_simpler(self, steps: list[Step]) -> Violated | None:
        supported = all(step.requires() <= self.target.claims.capabilities for step in steps)
        return self.attempt(steps) if supported else None

    def accept(self, entry: Known) -> None:
        """Only an entry whose scenario still fails as it says can account for other failures."""
        coverage = Coverage(self.target.claims, self.only)
        attempts = (self.attempt(entry.steps, True, coverage) for _ in range(self.replays))
        if violated := next(filter(None, attempts), None):
            if entry.invariant in violated.broken or entry.invariant in all_broken(
                self.target, entry.steps, self.only
            ):
                self.save(violated, violation := self.describe(violated))
                self.known.append(violation)
            else:
                self.fixed.append(str(entry))
                self.add(violated)
        elif idle := self.never_struck(entry.steps, coverage):
            self.skipped.append(f"known failure {entry}: {idle} never struck")
        else:
            self.fixed.append(str(entry))

    def never_struck(self, steps: list[Step], coverage: Coverage) -> str | None:
        """A fault of a scenario that has passed every replay, if it missed any of them."""
        capabilities = self.target.claims.capabilities
        if "survives-power-loss" in capabilities and "power-loss" not in capabilities:
            return "the closing power loss"
        due = Counter(each.name for step in steps for each in step.chain() if each.fault)
        return next((name for name in due if coverage.steps[name] < due[name] * self.replays), None)

    def add(self, violated: Violated, shrink_seconds: float = SHRINK_SECONDS) -> None:
        effort = effort_for(self.target.step_seconds)
        likely = self.like(violated, Cause.may_explain)
        if likely and likely.count not in effort.second_looks and likely.count % effort.then_every:
            likely.count += 1
            return
        if self.target.repeatable:  # In a sweep only one thread takes turns.
            violated = self.attempt(violated.steps) or violated
        violated = shrink(violated, self.attempt_simpler, shrink_seconds)
        if same := self.like(violated, Cause.explains):
            same.count += 1
            return
        again = [self.attempt(violated.steps, record=True) for _ in range(self.replays)]
        recurred = [each for each in again if each and each.invariant == violated.invariant]
        if violated.died and not recurred:  # It may be the machine's fault.
            self.errors.append(f"the target hung or died once: {violated.observed}")
        elif likely and len(recurred) < self.replays:  # In a race, shrinking leaves idle steps in.
            likely.count += 1
        else:
            violated.evidence = recurred[0].evidence if recurred else violated.evidence
            violation = self.describe(violated)
            violation.replays, violation.recurred = self.replays, len(recurred)
            self.save(violated, violation)
            self.violations.append(violation)

    def conclude(self, violated: Violated | None, path: Path) -> None:
        """Have the verdict be on one written scenario alone, and not on the known failures."""
        known = violated and self.like(violated, Cause.explains)
        self.violations = [self.describe(violated, str(path))] if violated and not known else []
        self.known, self.fixed = self.known if known else [], []
        self.skipped = self.skipped if self.violations else []  # One might have explained it.

    def like(self, violated: Violated, rule: Callable[[Cause, Cause], bool]) -> Violation | None:
        cause = Cause(violated.invariant, frozenset(words_of(violated)))
        found = (each for each in (*self.known, *self.violations) if rule(Cause.of(each), cause))
        return next(found, None)

    def describe(self, violated: Violated, path: str = "") -> Violation:
        later = all_broken(self.target, violated.steps, self.only)
        return Violation(
            invariant=violated.invariant,
            rule=INVARIANTS[violated.invariant].rule,
            scenario=path,
            steps=[scenario.step_to_json(step) for step in violated.steps],
            story=[str(step) for step in violated.steps],
            faults=sorted(set(violated.faults)),
            expected=violated.expected,
            observed=violated.observed,
            also=list(dict.fromkeys([*violated.broken, *later]))[1:],
            cause=words_of(violated),
            plugins=self.plugins,
            evidence=violated.evidence,
            env=[each.partition("=")[0] for each in self.env],
            died=violated.died,
        )

    def save(self, violated: Violated, violation: Violation) -> None:
        text = scenario.dumps(violated.steps, violation.rule).encode()
        digest = hashlib.sha256(text).hexdigest()[:8]
        violation.scenario = f"scenarios/{violation.invariant}-{digest}.json"
        try:
            if self.out:
                write_atomically(path := self.out / violation.scenario, text)
                if violated.image and not self.target.repeatable:
                    write_atomically(saved.path_beside(path), saved.dumps(violated.image))
        except OSError as error:  # The result holds the steps too.
            self.errors.append(f"cannot save a scenario: {error.strerror}")
