"""Scenarios that go through the error paths one by one, since chance would leave many out.

Each point of each operation fails once and is cancelled once. A second fault meets the code that
handles a failed write, at each of that code's points. And each operation finds records unsaved.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from random import Random

from rollcheck.faults.deaths import PowerLoss
from rollcheck.faults.errors import Cancel, FullDisk, IoError, ShortWrite
from rollcheck.faults.rivals import Race
from rollcheck.model.calls import AFTER, END, numbered
from rollcheck.model.step import Step
from rollcheck.stateful_tests.choosing.menu import HANDLER_POINTS, Menu
from rollcheck.stateful_tests.operations import (
    Archive,
    Compact,
    Delete,
    Fork,
    Restart,
    Revert,
    Start,
    Turn,
)
from rollcheck.stateful_tests.running.execution import rehearse

FAULTS_EACH = 6  # Of a scenario, so that they share the cost of its recovery.
RACES = 4
OF_BOTH = (Turn(tools=1), Compact(), Revert(), Fork(), Restart())  # History modes.
OF_PAGINATED = (Turn(overflow="tool"), Fork(subagent=True), Start(), Archive(0), Delete(0))
SEQUELS: tuple[Step, ...] = (Turn(), Turn(), Turn(), Compact(), Fork(), Revert(), Restart())


def scenarios(menu: Menu, random: Random) -> Iterator[list[Step]]:
    """All of them in some order, over and over, unless the menu allows none."""
    while found := list(_round(menu, random)):
        random.shuffle(found)
        yield from found


def _round(menu: Menu, random: Random) -> Iterator[list[Step]]:
    for start in filter(menu.takes, (Start(), Start(legacy=True))):
        opening = [start, Turn(), Turn(), Turn()]
        pairs = [(fault, random.choice(SEQUELS)) for fault in _faults(menu, opening, random)]
        pairs += product((FullDisk(Turn(), 0), FullDisk(Compact(), 2)), (*OF_BOTH, *OF_PAGINATED))
        pairs = [pair for pair in pairs if menu.takes(pair[0])]
        random.shuffle(pairs)
        for first in range(0, len(pairs), FAULTS_EACH):
            steps = opening[:]
            for fault, sequel in pairs[first : first + FAULTS_EACH]:
                steps += [fault, sequel]
                if any(getattr(each, "at", "").startswith("log.sync") for each in fault.chain()):
                    steps.append(PowerLoss())
            yield list(filter(menu.takes, steps))


def _faults(menu: Menu, opening: list[Step], random: Random) -> Iterator[Step]:
    paginated = opening[0] == Start()
    for during in filter(menu.takes, (*OF_BOTH, *OF_PAGINATED * paginated)):
        points = _points(menu, [*opening, during])
        yield from (kind(during, at) for kind, at in product((IoError, Cancel), points))
        if paginated and during in OF_BOTH:
            for kind, nth in product((IoError, Cancel), range(1, HANDLER_POINTS + 1)):
                for first in _writes(during, points, random):
                    yield kind(first, numbered(AFTER, nth))
    for _ in range(RACES if paginated and menu.takes(Race()) else 0):
        race = Race(Turn(), 1, random.randint(1, 7), random.randint(1, 7))
        yield from (IoError(race, at) for at in _points(menu, [*opening, race]) if ".sync" in at)


def _points(menu: Menu, steps: list[Step]) -> list[str]:
    """Of the last step."""
    passed = Counter(name for name in rehearse(menu.target, steps).runner.passed if name != END)
    return [numbered(name, n + 1) for name, last in passed.items() for n in range(last)]


def _writes(during: Step, points: list[str], random: Random) -> Iterator[Step]:
    """An error in one of each kind of write."""
    for kind, prefix in (
        (IoError, "log.append"),
        (ShortWrite, "log.append"),
        (IoError, "log.sync"),
        (IoError, "db.commit"),
    ):
        if found := [at for at in points if at.startswith(prefix)]:
            yield kind(during, random.choice(found))
