"""Runs a failed scenario again, and makes a violation of what one execution of it shows."""

import hashlib
from pathlib import Path

from attrs import Factory, define

from rollcheck.model.invariants.registry import INVARIANTS
from rollcheck.model.results import Route, Violation
from rollcheck.model.step import Step
from rollcheck.reports.files import write_atomically
from rollcheck.stateful_tests import scenario
from rollcheck.stateful_tests.running import saved
from rollcheck.stateful_tests.running.checker import Coverage, Violated
from rollcheck.stateful_tests.running.execution import all_broken, execute
from rollcheck.targets.base import Target

REPLAYS = 3


def route_of(violated: Violated) -> Route:
    steps = list(map(scenario.step_to_json, violated.steps))
    story = list(map(str, violated.steps))
    return Route(violated.invariant, sorted(set(violated.faults)), steps, story)


@define
class Witness:
    """Scenarios are saved under `out`, if there is one."""

    target: Target
    coverage: Coverage  # The run's.
    out: Path | None
    plugins: list[str]
    env: list[str]
    errors: list[str] = Factory(list)

    @property
    def replays(self) -> int:
        return 1 if self.target.repeatable else REPLAYS

    def attempt(self, steps: list[Step]) -> Violated | None:
        supported = all(step.requires() <= self.target.claims.capabilities for step in steps)
        return execute(self.target, steps, self.coverage.aside()) if supported else None

    def confirm(self, violated: Violated) -> tuple[Violated, int]:
        """A replay that failed alike, if any did, and how many did."""
        coverage, shows = self.coverage.aside(), {*violated.symptom.names}
        again = [
            execute(self.target, violated.steps, coverage, record=True) for _ in range(self.replays)
        ]
        recurred = [each for each in again if each and shows & {*each.cause.shows}]
        return recurred[0] if recurred else violated, len(recurred)

    def describe(self, violated: Violated, path: str = "") -> Violation:
        """It is saved, unless it has a `path` already."""
        later = all_broken(self.target, violated.steps, self.coverage.aside())
        route, cause = route_of(violated), violated.cause
        misses = {number: f" (it {why})" for number, why in violated.misses.items()}
        violation = Violation(
            invariant=violated.invariant,
            rule=INVARIANTS[violated.invariant].rule,
            scenario=path,
            steps=route.steps,
            story=route.story,
            faults=route.faults,
            expected=violated.expected,
            observed=violated.observed,
            also=list(dict.fromkeys([*violated.broken, *later]))[1:],
            cause=sorted(cause.state),
            plugins=self.plugins,
            evidence=violated.evidence,
            env=[each.partition("=")[0] for each in self.env],
            died=violated.died,
            says=violated.says,
            subjects=list(violated.symptom.subjects),
            told=[step.told() + misses.get(n, "") for n, step in enumerate(violated.steps, 1)],
            shows=list(cause.shows),
            shows_later=sorted({n for each in later.values() for n in each.names} - {*cause.shows}),
            facts=sorted(cause.facts),
            exact=cause.exact,
        )
        if not path:
            self._save(violated, violation)
        return violation

    def _save(self, violated: Violated, violation: Violation) -> None:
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
