"""Shows observations to the invariants, and counts what was really exercised."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any

from rollcheck.model.calls import Strike
from rollcheck.model.claims import Claims
from rollcheck.model.invariants import INVARIANTS, Compare
from rollcheck.model.results import Breach

if TYPE_CHECKING:
    from rollcheck.model.step import Step
    from rollcheck.stateful_tests.running.saved import Specimen


class Violated(AssertionError):
    """`faults` had struck, and `steps` of the scenario led there."""

    def __init__(self, breaches: list[Breach], faults: list[str], steps: int) -> None:
        first = breaches[0]
        super().__init__(f"{first.invariant}: expected {first.expected}, observed {first.observed}")
        self.breaches, self.faults, self.steps = breaches, faults, steps
        self.strike: Strike | None = None  # If it showed in a crash image: what leads there.
        self.specimen: Specimen | None = None  # What the failed recovery started from.


class Judge:
    """One per run. With `only`, other invariants are not asked."""

    def __init__(self, claims: Claims, only: Collection[str] | None = None) -> None:
        self.checks: dict[type, list[tuple[str, Callable[[Any], Compare]]]] = {}
        for invariant in INVARIANTS.values():
            if invariant.needs <= claims.capabilities and (only is None or invariant.name in only):
                self.checks.setdefault(invariant.on, []).append((invariant.name, invariant.check))
        self.invariants: Counter[str] = Counter()
        self.steps: Counter[str] = Counter()  # Those that took effect, by name.
        self.points: Counter[str] = Counter()  # By effect and point, as "cancel log.sync".
        self.exercised: set[str] = set()  # The capabilities that those needed.
        # For each kind of fault, the scenarios in which each invariant held after it had struck.
        self.by_fault: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.crash_states = 0
        self.steps_run = 0
        self.disturbed = 0  # Scenarios that the harness itself spoilt.

    def breaches(self, seen: object, held: list[str]) -> list[Breach]:
        """Appends the name of each invariant that had something to say to `held`."""
        found = []
        for name, check in self.checks.get(type(seen), ()):
            compared = check(seen)
            if compared is not None:
                held.append(name)
                if compared[0] != compared[1]:
                    found.append(Breach.of(name, *compared))
        return found

    def count(self, step: "Step") -> None:
        self.steps[step.name] += 1
        self.exercised |= step.requires_itself()

    def credit(self, checked: Mapping[str, set[str]], breaches: list[Breach]) -> None:
        """Count one scenario. `checked` are the invariants by the fault that they came after."""
        broken = {breach.invariant for breach in breaches}
        for fault, names in checked.items():
            self.by_fault[fault].update(names - broken)

    def faults_under(self, name: str) -> dict[str, int]:
        return {fault: held[name] for fault, held in sorted(self.by_fault.items()) if name in held}
