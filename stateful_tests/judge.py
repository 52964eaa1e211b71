"""Shows observations to the invariants, and counts what was really exercised."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from typing import Any

from rollcheck.model.calls import Profile
from rollcheck.model.invariants import INVARIANTS, Compare
from rollcheck.model.results import Breach


class Judge:
    """One per run. With `only`, other invariants are not asked."""

    def __init__(self, profile: Profile, only: Collection[str] | None = None) -> None:
        self.checks: dict[type, list[tuple[str, Callable[[Any], Compare]]]] = {}
        for invariant in INVARIANTS.values():
            if invariant.needs <= profile.features and (only is None or invariant.name in only):
                self.checks.setdefault(invariant.on, []).append((invariant.name, invariant.check))
        self.invariants: Counter[str] = Counter()
        self.steps: Counter[str] = Counter()  # Those that took effect, by name.
        self.points: Counter[str] = Counter()  # By effect and point, as "cancel log.sync".
        # For each kind of fault, the number of its scenarios in which each invariant held.
        self.by_fault: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.crash_states = 0
        self.steps_run = 0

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

    def tally(self, checked: list[str], faults: Collection[str], breaches: list[Breach]) -> None:
        """Count one scenario's checks."""
        counts = Counter(checked)
        self.invariants.update(counts)
        held = counts.keys() - {breach.invariant for breach in breaches}
        for fault in faults or ("none",):
            self.by_fault[fault].update(held)

    def faults_under(self, name: str) -> dict[str, int]:
        return {fault: held[name] for fault, held in sorted(self.by_fault.items()) if name in held}
