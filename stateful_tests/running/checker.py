"""Shows observations to the invariants, and counts what was really exercised."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from copy import copy
from typing import Any, NamedTuple

from rollcheck.model.calls import Strike
from rollcheck.model.causes import Cause
from rollcheck.model.claims import Claims
from rollcheck.model.conversation import Thread
from rollcheck.model.invariants.registry import INVARIANTS, Invariant
from rollcheck.model.observations import ThreadsSeen
from rollcheck.model.records import contrasted
from rollcheck.model.results import NO_FAULT, Evidence
from rollcheck.model.step import Step
from rollcheck.model.symptoms import Symptom, symptom_of
from rollcheck.stateful_tests.running.harms import Harm
from rollcheck.stateful_tests.running.recorder import Recorder
from rollcheck.stateful_tests.running.saved import SavedImage


class Breach(NamedTuple):
    expected: Any
    observed: Any
    symptom: Symptom
    seen: Any  # The observation, if there was one.
    thread: Thread | None
    since: str  # What had last happened to that.


class Violated(AssertionError):
    """A scenario has broken some invariants. Triage makes a `Violation` of it."""

    def __init__(self, checker: "Checker", died: bool) -> None:
        self.broken = checker.broken
        self.invariant, first = next(iter(self.broken.items()))
        self.expected, self.observed, self.symptom, self.seen, self.thread, self.since = first
        super().__init__(f"{self.invariant}: expected {self.expected}, observed {self.observed}")
        self.faults = list(checker.faults)  # Those that had struck,
        self.struck = checker.steps_struck  # and the indexes of their steps.
        self.harms, self.misses = checker.harms, checker.misses
        self.steps = checker.steps[:]  # Up to the one that failed.
        self.died = died  # The process died or hung by itself.
        # Set by `evidence.explain`:
        self.cause, self.says, self.evidence = Cause((), frozenset()), "", Evidence()
        self.image: SavedImage | None = None  # What the failed recovery started from.


class Coverage:
    """What one run asks and has exercised. With `only`, other invariants are not asked."""

    def __init__(self, claims: Claims, only: Collection[str] | None = None) -> None:
        self.claims, self.only = claims, only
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
        self.reached: set[object] = set()  # Struck points, and (step, argument, value).
        self.crash_states = self.steps_run = 0
        # Whether the failure of a crash image is known, so that the other images can be checked.
        self.tolerates: Callable[[Violated], bool] = lambda violated: False

    def aside(self) -> "Coverage":
        """For a replay, which counts towards nothing but what has been reached."""
        other = Coverage(self.claims, self.only)
        other.reached = self.reached
        return other

    def reach(self, step: Step) -> None:
        for each in step.chain():
            self.reached.update((each.name, *p) for p in each.changed().items() if p[0] != "during")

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
        self.broken: dict[str, Breach] = {}  # By invariant, in order.
        self.thread: Thread | None = None  # That of the last call.
        self.harms: list[Harm] = []
        self.step: int | None = None  # The index of the one under way.
        self.steps_struck: set[int] = set()
        # The kinds that have struck, each with the number of comparisons that came before.
        self.faults: dict[str, int] = {}
        self.misses: dict[int, str] = {}  # Why a step tested nothing, by its number.
        self.struck: list[str] = []  # The points where strikes fell in the last step.
        # Shared with its twins:
        self.credits: defaultdict[str, set[str]] = defaultdict(set)  # Invariants, by fault.
        self.ever_broken: dict[str, Symptom] = {}
        self.goes_on = False  # Past a violation.

    def twin(self) -> "Checker":
        twin = copy(self)
        twin.steps, twin.checked, twin.broken = self.steps[:], [], {}
        twin.faults = dict.fromkeys(self.faults, 0)
        twin.harms, twin.steps_struck = self.harms[:], self.steps_struck.copy()
        twin.recorder = self.recorder and self.recorder.twin()
        return twin

    def begin(self, step: Step | None) -> None:
        """None is the closing recovery."""
        self.step, self.struck = len(self.steps) if step else None, []
        if step:
            self.steps.append(step)
            self.coverage.reach(step)
        if self.recorder:
            self.recorder.step = self.step

    def check(self, seen: object) -> None:
        if self.recorder:
            self.recorder.see(seen)
        for invariant in self.coverage.asked.get(type(seen), ()):
            if (compared := invariant.check(seen)) is not None:
                self.insist(invariant.name, *compared, seen)

    def compare(self, invariant: str, expected: object, observed: object) -> None:
        """An invariant's rule, applied to something that its observation cannot hold."""
        if self.coverage.asks(invariant):
            self.insist(invariant, expected, observed)

    def insist(self, invariant: str, expected: object, observed: object, seen: Any = None) -> None:
        """Even if it was not asked for, as when nothing else can be checked without it."""
        self.checked.append(invariant)
        if expected != observed and invariant not in self.broken:
            symptom = symptom_of(INVARIANTS[invariant].view, expected, observed)
            thread = getattr(seen, "thread", self.thread)
            if isinstance(seen, ThreadsSeen):
                thread = next((each for each in seen.known if each.ref in symptom.subjects), None)
            expected, observed = contrasted(expected, observed)
            since = thread.since if thread else ""
            self.broken[invariant] = Breach(expected, observed, symptom, seen, thread, since)
            self.ever_broken.setdefault(invariant, symptom)

    def note(self, what: str) -> None:
        """Something that the harness did."""
        if self.recorder:
            self.recorder.note(what)

    def blame(self, fault: str) -> None:
        self.faults.setdefault(fault, len(self.checked))
        if self.step is not None and any(
            each.name == fault for each in self.steps[self.step].chain()
        ):
            self.steps_struck.add(self.step)

    def count_strike(self, strike: Strike, point: str) -> None:
        self.struck.append(point)
        self.coverage.points[f"{strike.effect} {point}"] += 1

    def verdict(self, died: bool = False) -> None:
        if self.broken and not self.goes_on:
            raise Violated(self, died)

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
