"""Shows observations to the invariants, and counts what was really exercised."""

from collections import Counter, defaultdict
from collections.abc import Collection
from copy import copy
from typing import Any

from rollcheck.model.calls import Strike
from rollcheck.model.claims import Claims
from rollcheck.model.invariants.registry import INVARIANTS, Invariant
from rollcheck.model.records import contrasted
from rollcheck.model.results import NO_FAULT, Evidence
from rollcheck.model.step import Step
from rollcheck.stateful_tests.running.evidence import Recorder
from rollcheck.stateful_tests.running.saved import SavedImage

Broken = dict[str, tuple[Any, Any]]  # What was expected and observed, by invariant, in order.


class Violated(AssertionError):
    """A scenario has broken some invariants. Triage makes a `Violation` of it."""

    def __init__(self, broken: Broken, faults: list[str], steps: list[Step], died: bool) -> None:
        self.invariant, (self.expected, self.observed) = next(iter(broken.items()))
        super().__init__(f"{self.invariant}: expected {self.expected}, observed {self.observed}")
        self.broken = broken
        self.faults = faults  # Those that had struck.
        self.steps = steps  # Up to the one that failed.
        self.died = died  # The process died or hung by itself.
        self.evidence = Evidence()
        self.image: SavedImage | None = None  # What the failed recovery started from.


class Coverage:
    """What one run asks and has exercised. With `only`, other invariants are not asked."""

    def __init__(self, claims: Claims, only: Collection[str] | None = None) -> None:
        self.only = only
        self.asked: dict[type, list[Invariant]] = {}  # By the kind of observation.
        for each in INVARIANTS.values():
            if each.needs <= claims.capabilities and self.asks(each.name):
                self.asked.setdefault(each.on, []).append(each)
        self.invariants: Counter[str] = Counter()
        self.steps: Counter[str] = Counter()  # Those that took effect, by name.
        self.points: Counter[str] = Counter()  # By effect and point, as "cancel log.sync".
        self.exercised: set[str] = set()  # The capabilities that those needed.
        # For each kind of fault, the scenarios in which each invariant held after it had struck.
        self.by_fault: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.crash_states = self.steps_run = 0

    def asks(self, invariant: str) -> bool:
        return self.only is None or invariant in self.only

    def count(self, step: Step) -> None:
        self.steps[step.name] += 1
        self.exercised |= step.requires_itself()

    def faults_under(self, name: str) -> dict[str, int]:
        return {fault: held[name] for fault, held in sorted(self.by_fault.items()) if name in held}


class Checker:
    """Of one scenario, or of one copy of its storage."""

    def __init__(self, coverage: Coverage, recorder: Recorder | None = None) -> None:
        self.coverage, self.recorder = coverage, recorder
        self.steps: list[Step] = []
        self.checked: list[str] = []  # The invariant of each comparison made.
        self.broken: Broken = {}
        # The kinds that have struck, each with the number of comparisons that came before.
        self.faults: dict[str, int] = {}
        self.misses: dict[int, str] = {}  # Why a step tested nothing, by its number.
        self.struck: list[str] = []  # The points where strikes fell in the last step.
        # Shared with its twins:
        self.credits: defaultdict[str, set[str]] = defaultdict(set)  # Invariants, by fault.
        self.ever_broken: dict[str, None] = {}
        self.goes_on = False  # Past a violation.

    def twin(self) -> "Checker":
        twin = copy(self)
        twin.steps, twin.checked, twin.broken = self.steps[:], [], {}
        twin.faults = dict.fromkeys(self.faults, 0)
        return twin

    def begin(self, step: Step | None) -> None:
        """None is the closing recovery."""
        self.steps += [step] if step else []
        self.struck = []
        if self.recorder:
            self.recorder.step = len(self.steps) - 1 if step else None

    def check(self, seen: object) -> None:
        if self.recorder:
            self.recorder.see(seen)
        for invariant in self.coverage.asked.get(type(seen), ()):
            if (compared := invariant.check(seen)) is not None:
                self.insist(invariant.name, *compared)

    def compare(self, invariant: str, expected: object, observed: object) -> None:
        """An invariant's rule, applied to something that its observation cannot hold."""
        if self.coverage.asks(invariant):
            self.insist(invariant, expected, observed)

    def insist(self, invariant: str, expected: object, observed: object) -> None:
        """Even if it was not asked for, as when nothing else can be checked without it."""
        self.checked.append(invariant)
        if expected != observed:
            self.broken.setdefault(invariant, contrasted(expected, observed))
            self.ever_broken[invariant] = None

    def note(self, what: str) -> None:
        """Something that the harness did."""
        if self.recorder:
            self.recorder.note(what)

    def blame(self, fault: str) -> None:
        self.faults.setdefault(fault, len(self.checked))

    def count_strike(self, strike: Strike, point: str) -> None:
        self.struck.append(point)
        self.coverage.points[f"{strike.effect} {point}"] += 1

    def verdict(self, died: bool = False) -> None:
        if self.broken and not self.goes_on:
            raise Violated(self.broken, list(self.faults), self.steps[:], died)

    def tally(self) -> None:
        """Once, when it is done. An invariant is credited only to faults that came before it."""
        self.coverage.invariants.update(self.checked)
        self.credits[NO_FAULT].update(self.checked[: min(self.faults.values(), default=None)])
        for fault, start in self.faults.items():
            self.credits[fault].update(self.checked[start:])

    def close(self) -> None:
        """Count the scenario, with its twins."""
        self.tally()
        for fault, names in self.credits.items():
            self.coverage.by_fault[fault].update(names.difference(self.ever_broken))
