"""When two failures are the same bug: in a run, among known failures, merged or compared.

A bug is known by what went wrong, and not by the steps that led there:

    shows   history: lost                     a symptom: a view, and how it is wrong
    state   glued line                        what must be true of the storage

A kill, a power cut and a failed write that all leave a glued line are then three routes to it.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from attrs import evolve

from rollcheck.model.results import Route, Violation


class Cause(NamedTuple):
    shows: tuple[str, ...]  # Symptoms or invariants. A "*" stands for any text.
    state: frozenset[str]
    exact: bool = False  # It needs no fault, so a failure that needs more is another bug.
    # Of one failure, and not of an entry among the known ones:
    first: tuple[str, ...] = ()  # What showed when it failed, before it went on.
    facts: frozenset[str] = frozenset()  # All that was true, and the faults that struck.
    firm: bool = False  # It is fully shrunk and always recurs, so all its state is needed.

    @staticmethod
    def of(violation: Violation) -> "Cause":
        name, faults = violation.invariant, frozenset(violation.faults)
        if not violation.shows:  # A result of version 1 knows only the route.
            return Cause((name,), faults - {"kill"}, first=(name,), facts=faults)
        shows, first = (*violation.shows, *violation.shows_later), (*violation.shows, name)
        firm = violation.shrunk and violation.recurred == violation.replays
        state, facts = frozenset(violation.cause), frozenset(violation.facts)
        return Cause(shows, state, violation.exact, first, facts, firm)

    def explains(self, failure: "Cause") -> bool:
        if not self.state <= failure.facts:
            return False
        if self.exact and failure.firm and failure.state != self.state:
            return False
        patterns = "|".join(".*".join(map(re.escape, each.split("*"))) for each in self.shows)
        return any(re.fullmatch(patterns, each, re.DOTALL) for each in failure.first)


def covers(one: Violation, other: Violation) -> bool:
    """Whether the first can stand for both. One that never recurred stands for none that did."""
    if not (one.shows or other.shows) and one.cause != other.cause:
        return False
    return Cause.of(one).explains(Cause.of(other)) and (other.elusive or not one.elusive)


def add_routes(violation: Violation, routes: Iterable[Route]) -> None:
    """One for each set of faults."""
    for route in routes:
        if route.struck not in (each.struck for each in violation.all_routes):
            violation.routes = [*violation.routes, route]


def grouped(violations: Iterable[Violation]) -> list[Violation]:
    """One for each bug, in the order given, but with any that never recurred last."""
    groups: list[Violation] = []
    for each in map(evolve, violations):
        same = next((group for group in groups if covers(group, each)), None)
        if same and not (covers(each, same) and len(each.steps) < len(same.steps)):
            _absorb(same, each)
            continue
        narrower = [group for group in groups if covers(each, group)]
        for group in narrower:
            _absorb(each, group)
        groups.insert(groups.index(narrower[0]) if narrower else len(groups), each)
        groups = [group for group in groups if all(group is not other for other in narrower)]
    return sorted(groups, key=lambda each: each.elusive)


def _absorb(into: Violation, other: Violation) -> None:
    into.count += other.count
    add_routes(into, other.all_routes)
    if into.shows and into.cause == other.cause:
        more = dict.fromkeys([*into.shows_later, *other.shows, *other.shows_later])
        into.shows_later = [each for each in more if each not in into.shows]
