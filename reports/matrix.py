"""What a run showed about each invariant, as a whole and under each kind of fault."""

from itertools import product
from typing import Literal, NamedTuple, get_args

from rollcheck.model.results import NO_FAULT, Result, Route, Violation

Standing = Literal["violated", "known", "held", "not checked"]
STATES: tuple[Standing, ...] = get_args(Standing)  # Worst first.


class Cell(NamedTuple):
    state: Standing
    scenarios: int = 0  # In which it held.
    violations: tuple[int, ...] = ()  # Indexes into the result's violations, or its known ones.


def broken(violation: Violation) -> list[str]:
    names = violation.invariant, *violation.also, *(each.invariant for each in violation.routes)
    return list(dict.fromkeys(names))


def faults_of(violation: Violation | Route) -> list[str]:
    return violation.faults or [NO_FAULT]


def struck(violation: Violation) -> list[str]:
    """The faults of all its routes."""
    return [fault for route in violation.all_routes for fault in faults_of(route)]


def cells(result: Result) -> dict[str, dict[str, Cell]]:
    """By invariant and fault. A pair that is absent was not checked."""
    table = {
        name: {fault: Cell("held", n) for fault, n in count.by_fault.items() if n}
        for name, count in result.invariants.items()
    }

    def mark(state: Standing, violations: list[Violation]) -> None:
        for index, violation in enumerate(violations):
            pairs = list(product(violation.also, faults_of(violation)))
            pairs += [(r.invariant, fault) for r in violation.all_routes for fault in faults_of(r)]
            for name, fault in dict.fromkeys(pairs):
                old = table.setdefault(name, {}).get(fault, Cell(state))
                earlier = old.violations if old.state == state else ()
                table[name][fault] = Cell(state, old.scenarios, (*earlier, index))

    mark("known", result.known)
    mark("violated", result.violations)
    return table


def states(result: Result) -> dict[str, Standing]:
    """The worst cell of each invariant, worst first."""
    worst = {
        name: min((cell.state for cell in row.values()), key=STATES.index, default=STATES[-1])
        for name, row in sorted(cells(result).items())
    }
    return dict(sorted(worst.items(), key=lambda entry: STATES.index(entry[1])))


def columns(result: Result) -> list[str]:
    """Those with a violation come first, so that a narrow screen shows them."""
    seen = (fault for row in cells(result).values() for fault in row)
    failing = {fault for each in result.violations + result.known for fault in struck(each)}
    names = dict.fromkeys([NO_FAULT, *result.faults, *seen])
    return sorted(names, key=lambda name: name != NO_FAULT and name not in failing)
