"""From failures to violations: grouped by cause, shrunk, replayed and saved."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rollcheck.model.invariants import INVARIANTS
from rollcheck.model.results import Evidence, Result, Violation
from rollcheck.model.step import Step
from rollcheck.reports.files import write_atomically
from rollcheck.stateful_tests import scenario
from rollcheck.stateful_tests.running import saved as specimens
from rollcheck.stateful_tests.running.checker import Judge
from rollcheck.stateful_tests.running.execution import Failure, all_broken, execute_whole
from rollcheck.stateful_tests.triage.causes import Cause
from rollcheck.stateful_tests.triage.known import Entry
from rollcheck.stateful_tests.triage.shrinker import shrink
from rollcheck.targets.base import Target

REPLAYS = 3
SHRINK_SECONDS = 40


class Findings:
    """Adds violations to a result. Their scenarios are saved under `out`, if there is one."""

    def __init__(
        self,
        target: Target,
        result: Result,
        out: Path | None,
        only: list[str] | None,
        plugins: list[str],
        env: list[str],
    ) -> None:
        self.plugins, self.env = plugins, [each.partition("=")[0] for each in env]
        self.target, self.result, self.out, self.only = target, result, out, only
        self.replays = 1 if target.claims.repeatable else REPLAYS
        self.groups: list[tuple[Cause, Violation]] = []

    def attempt(
        self, steps: list[Step], record: bool = False, judge: Judge | None = None
    ) -> Failure | None:
        judge = judge or Judge(self.target.claims, self.only)
        return execute_whole(self.target, steps, judge, record=record)

    def describe(self, failure: Failure, path: str) -> Violation:
        first = failure.breaches[0]
        later = all_broken(self.target, failure.steps, self.only)
        broken = dict.fromkeys([*(breach.invariant for breach in failure.breaches), *later])
        return Violation(
            invariant=first.invariant,
            rule=INVARIANTS[first.invariant].rule,
            scenario=path,
            steps=[scenario.step_to_json(step) for step in failure.steps],
            story=[str(step) for step in failure.steps],
            faults=sorted(set(failure.faults)),
            expected=first.expected,
            observed=first.observed,
            also=list(broken)[1:],
            cause=Cause.of(failure).words(),
            plugins=self.plugins,
            evidence=failure.evidence or Evidence(),
            env=self.env,
        )

    def accept(self, entries: Sequence[Entry]) -> None:
        """Only an entry whose scenario still fails as it says can account for other failures."""
        for entry in entries:
            judge = Judge(self.target.claims, self.only)
            attempts = (self.attempt(entry.steps, True, judge) for _ in range(self.replays))
            failure = next(filter(None, attempts), None)
            if failure and (
                failure.invariant == entry.invariant
                or entry.invariant in all_broken(self.target, entry.steps, self.only)
            ):
                self.result.known.append(self.keep(failure))
            elif failure:
                self.result.fixed.append(str(entry))
                self.add(failure)
            elif idle := self.never_struck(entry.steps, judge):
                self.result.skipped.append(f"known failure {entry}: {idle} never struck")
            else:
                self.result.fixed.append(str(entry))

    def never_struck(self, steps: list[Step], judge: Judge) -> str | None:
        """A fault of a scenario that has passed every replay, if it missed any of them."""
        capabilities = self.target.claims.capabilities
        if "survives-power-loss" in capabilities and "power-loss" not in capabilities:
            return "the closing power loss"
        due = Counter(each.name for step in steps for each in step.chain() if each.fault)
        return next((name for name in due if judge.steps[name] < due[name] * self.replays), None)

    def add(self, failure: Failure, shrink_seconds: float = SHRINK_SECONDS) -> None:
        cause = Cause.of(failure)
        likely = next((each for known, each in self.groups if known.may_explain(cause)), None)
        if likely and not self.worth_a_look(likely.count):
            likely.count += 1
            return
        if self.target.claims.repeatable:  # In a sweep only one thread takes turns.
            failure = self.attempt(failure.steps) or failure
        failure = shrink(failure, self.attempt, shrink_seconds)
        if same := self.group_of(failure):
            same.count += 1
            return
        again = [self.attempt(failure.steps, record=True) for _ in range(self.replays)]
        recurred = [each for each in again if each and each.invariant == failure.invariant]
        if failure.unprovoked_death and not recurred:  # It may be the machine's fault.
            self.report_error(f"the target hung or died once: {failure.breaches[0].observed}")
            return
        if likely and len(recurred) < self.replays:  # In a race, shrinking leaves idle steps in.
            likely.count += 1
            return
        violation = self.keep(
            failure._replace(evidence=recurred[0].evidence) if recurred else failure
        )
        violation.replays, violation.recurred = self.replays, len(recurred)
        self.result.violations.append(violation)

    def worth_a_look(self, count: int) -> bool:
        """Another bug can hide behind a likely cause, so some such failures are shrunk anyway."""
        if self.target.claims.fast:
            return count < 8 or count % 16 == 0
        return count in (4, 16) or count % 64 == 0

    def group_of(self, shrunk: Failure) -> Violation | None:
        cause = Cause.of(shrunk)
        return next((each for known, each in self.groups if known.explains(cause)), None)

    def keep(self, failure: Failure) -> Violation:
        text = scenario.dumps(failure.steps, INVARIANTS[failure.invariant].rule).encode()
        path = f"scenarios/{failure.invariant}-{hashlib.sha256(text).hexdigest()[:8]}.json"
        try:
            if self.out:
                write_atomically(self.out / path, text)
                if failure.specimen:
                    image = specimens.dumps(failure.specimen, self.target.claims)
                    write_atomically(specimens.path_beside(self.out / path), image)
        except OSError as error:  # The result holds the steps too.
            self.report_error(f"cannot save a scenario: {error.strerror}")
        violation = self.describe(failure, path)
        self.groups.append((Cause.of(failure), violation))
        return violation

    def report_error(self, message: str) -> None:
        if message not in self.result.errors:
            self.result.errors.append(message)
