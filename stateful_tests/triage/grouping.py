"""From failed scenarios to violations: one for each bug, and known or new."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from attrs import Factory, define

from rollcheck.model.causes import Cause, add_routes, grouped
from rollcheck.model.results import Violation
from rollcheck.model.step import Step
from rollcheck.stateful_tests.choosing.effort import effort_for
from rollcheck.stateful_tests.running.checker import Coverage, Violated
from rollcheck.stateful_tests.running.execution import all_broken, execute
from rollcheck.stateful_tests.triage.known import Known
from rollcheck.stateful_tests.triage.shrinker import Shrunk, shrink
from rollcheck.stateful_tests.triage.witness import Witness, route_of

SHRINK_SECONDS = 40
SHORT = 4  # Steps, which cost little to shrink.
ROUTES_SOUGHT = 3


@define
class Accepted:
    """An entry of the known failures, as the run goes on."""

    entry: Known
    cause: Cause | None
    violation: Violation | None = None  # One that it accepts.
    passed: bool = False  # Its own steps did, with each fault striking.
    met: bool = False


@define
class Triage:
    """Its lists become those of the result."""

    witness: Witness
    violations: list[Violation] = Factory(list)
    accepted: list[Accepted] = Factory(list)
    skipped: list[str] = Factory(list)
    # Failures that were shrunk to a bug that they did not look like, with that bug's cause.
    disguises: list[tuple[Cause, Cause]] = Factory(list)
    looked_at: set[tuple[object, ...]] = Factory(set)

    @property
    def known(self) -> list[Violation]:
        return [each.violation for each in self.accepted if each.violation]

    @property
    def fixed(self) -> list[str]:
        return [str(each.entry) for each in self.accepted if each.passed and not self._alive(each)]

    def _alive(self, accepted: Accepted) -> bool:
        """Of an entry with no cause only the route is known, so that accepts nothing."""
        faults = {each.name for step in accepted.entry.steps for each in step.chain() if each.fault}
        route = Cause((accepted.entry.invariant,), frozenset(faults))
        alike = (route.explains(Cause.of(each)) for each in self.violations)
        return accepted.met or (accepted.cause is None and any(alike))

    # Known failures

    def accept(self, entries: list[Known], replay: bool) -> None:
        self.accepted = [Accepted(entry, entry.cause) for entry in entries]
        asked = (each for each in self.accepted if self.witness.coverage.asks(each.entry.invariant))
        others = [self._replay(each) for each in asked if replay or not each.cause]
        for violated in filter(None, others):
            self.add(violated)

    def _replay(self, accepted: Accepted) -> Violated | None:
        """Returns a failure of its steps that it does not account for."""
        witness, entry = self.witness, accepted.entry
        target, coverage = witness.target, witness.coverage.aside()
        tries = 1 if target.repeatable or entry.race else 2 * witness.replays
        attempts = (execute(target, entry.steps, coverage, record=True) for _ in range(tries))
        if (violated := next(filter(None, attempts), None)) is None:
            idle = _never_struck(entry.steps, coverage, tries)
            accepted.passed = not (idle or entry.race)
            self.skipped += [f"known failure {entry}: {idle} never struck"] if idle else []
            return None
        if accepted.cause is None:
            broken = {**violated.broken, **all_broken(target, entry.steps, coverage)}
            if entry.invariant not in broken:
                return violated
        elif not accepted.cause.explains(violated.cause):
            return violated
        self._credit(accepted, witness.describe(violated))
        return None

    def _credit(self, accepted: Accepted, violation: Violation) -> None:
        violation.entry = str(accepted.entry)
        accepted.violation, accepted.met = violation, True
        accepted.cause = accepted.cause or Cause.of(violation)

    def _accepting(self, cause: Cause) -> Iterator[Accepted]:
        for each in self.accepted:
            failure = cause._replace(firm=cause.firm and not each.entry.race)
            if each.cause and each.cause.explains(failure):
                yield each

    # Failures

    def add(self, violated: Violated, shrink_seconds: float = SHRINK_SECONDS) -> None:
        likely = self._likely(violated.cause)
        if likely and not self._worth_a_look(violated, likely):
            likely.count += 1
            return
        shrunk = self._shrink(violated, shrink_seconds)
        same = self._same(shrunk.cause) or self._report(shrunk)
        if same is None:
            return
        add_routes(same, map(route_of, shrunk.routes))
        cause = Cause.of(same)
        if not likely and ((shared := cause.state & violated.cause.facts) or not cause.state):
            self.disguises.append((Cause(violated.cause.shows, shared), cause))
        self.violations = grouped(self.violations)

    def tolerates(self, violated: Violated) -> bool:
        """Counts a failure as known, if its one fault has left the very damage of an entry."""
        like = self._like(violated.cause) if len(violated.struck) == 1 else None
        if not like or not like.entry or like.exact:
            return False
        like.count += 1
        return True

    def _like(self, cause: Cause) -> Violation | None:
        """One that explains it, and has been seen again."""
        accepting = list(self._accepting(cause))
        for each in accepting:
            each.met = True
        if accepting:
            return next(filter(None, (each.violation for each in accepting)), None)
        found = (each for each in self.violations if Cause.of(each).explains(cause))
        return next((each for each in found if not each.elusive or each.count > SHORT), None)

    def _likely(self, cause: Cause) -> Violation | None:
        unmasked = (real for disguise, real in self.disguises if disguise.explains(cause))
        return next(filter(None, map(self._like, [cause, *unmasked])), None)

    def _same(self, cause: Cause) -> Violation | None:
        if same := self._like(cause):
            same.count += 1
        return same

    def _worth_a_look(self, violated: Violated, likely: Violation) -> bool:
        """Another bug can hide behind a likely one, so some of its failures are shrunk anyway."""
        effort, cause = effort_for(self.witness.target.step_seconds), violated.cause
        if likely.exact:
            doubtful = cause.state != frozenset(likely.cause)
            eager = doubtful and len(violated.steps) <= SHORT
        else:
            doubtful = len(violated.struck) > 1 or not Cause.of(likely).explains(cause)
            routes = likely.all_routes
            tried = any(each.struck <= {*violated.faults} for each in routes)
            eager = not (likely.entry or tried) and len(routes) < ROUTES_SOUGHT
        key = cause.shows, cause.state, frozenset(violated.faults)
        if eager and key not in self.looked_at:
            self.looked_at.add(key)
            return True
        due = likely.count in effort.second_looks or likely.count % effort.then_every == 0
        return doubtful and due

    def _shrink(self, violated: Violated, seconds: float) -> Shrunk:
        witness = self.witness
        if witness.target.repeatable:  # In a sweep only one thread takes turns.
            violated = witness.attempt(violated.steps) or violated
        shrunk = shrink(violated, witness.attempt, seconds)
        loosely = shrunk.cause._replace(firm=False)
        if not witness.target.repeatable and self._like(loosely) and not self._like(shrunk.cause):
            return shrink(shrunk.violated, witness.attempt, seconds)  # A race may have been missed.
        return shrunk

    def _report(self, shrunk: Shrunk) -> Violation | None:
        witness = self.witness
        violated, recurred = witness.confirm(shrunk.violated)
        if violated.died and not recurred:  # It may be the machine's fault.
            witness.errors.append(f"the target hung or died once: {violated.observed}")
            return None
        cause = violated.cause._replace(firm=shrunk.whole and recurred == witness.replays)
        if same := self._same(cause):
            return same
        violation = witness.describe(violated)
        violation.replays, violation.recurred = witness.replays, recurred
        violation.shrunk = shrunk.whole
        if accepted := next(self._accepting(cause), None):
            self._credit(accepted, violation)
        else:
            self.violations.append(violation)
        return violation

    def conclude(self, violated: Violated | None, path: Path | None) -> None:
        """Have the verdict be on one written scenario alone, and not on the known failures."""
        accepted = violated and self._accepting_written(violated)
        found = [self.witness.describe(violated, str(path or ""))] if violated else []
        self.violations, self.accepted = [] if accepted else found, []
        if accepted:
            self.accepted = [accepted]
            self._credit(accepted, found[0])
        self.skipped = self.skipped if self.violations else []  # One might have explained it.

    def _accepting_written(self, violated: Violated) -> Accepted | None:
        """It is shrunk only if it may have more in it than the bug needs, or look like another."""
        accepted = next(self._accepting(violated.cause._replace(firm=True)), None)
        if accepted or not self.accepted:
            return accepted
        return next(self._accepting(self._shrink(violated, SHRINK_SECONDS).cause), None)


def _never_struck(steps: list[Step], coverage: Coverage, tries: int) -> str | None:
    """A fault of a scenario that has passed every try, if it missed any of them."""
    capabilities = coverage.claims.capabilities
    if "survives-power-loss" in capabilities and "power-loss" not in capabilities:
        return "the closing power loss"
    due = Counter(each.name for step in steps for each in step.chain() if each.fault)
    return next((name for name in due if coverage.steps[name] < due[name] * tries), None)
