"""What a run showed about each invariant, as a whole and under each kind of fault."""

from typing import Literal, NamedTuple, get_args

from rollcheck.model.results import NO_FAULT, Result, Violation

Standing = Literal["violated", "known", "held", "not checked"]
STATES: tuple[Standing, ...] = get_args(Standing)  # Worst first.


class Cell(NamedTuple):
    state: Standing
    scenarios: int = 0  # In which it held.
    violations: tuple[int, ...] = ()  # Indexes into the result's violations, or its known ones.


def broken(violation: Violation) -> list[str]:
    return [violation.invariant, *violation.also]


def faults_of(violation: Violation) -> list[str]:
    return violation.faults or [NO_FAULT]


def cells(result: Result) -> dict[str, dict[str, Cell]]:
    """By invariant and fault. A pair that is absent was not checked."""
    table = {
        name: {fault: Cell("held", n) for fault, n in count.by_fault.items() if n}
        for name, count in result.invariants.items()
    }

    def mark(state: Standing, violations: list[Violation]) -> None:
        for index, violation in enumerate(violations):
            for name in broken(violation):
                row = table.setdefault(name, {})
                for fault in faults_of(violation):
                    old = row.get(fault, Cell(state))
                    earlier = old.violations if old.state == state else ()
                    row[fault] = Cell(state, old.scenarios, (*earlier, index))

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
    failing = {fault for each in result.violations + result.known for fault in faults_of(each)}
    names = dict.fromkeys([NO_FAULT, *result.faults, *seen])
    return sorted(names, key=lambda name: name != NO_FAULT and name not in failing)
