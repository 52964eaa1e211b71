"""Scenarios that go through the error paths one by one, since chance would leave many out.

Each point of each operation fails once and is cancelled once. And a second fault meets the code
that handles a failed write, at each of that code's points.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from random import Random

from rollcheck.faults.deaths import PowerLoss
from rollcheck.faults.errors import Cancel, IoError, ShortWrite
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
OF_BOTH_MODES = (Turn(tools=1), Compact(), Revert(), Fork(), Restart())
OF_PAGINATED = (Turn(overflow="tool"), Fork(subagent=True), Start(), Archive(0), Delete(0))
SEQUELS = (Turn(), Turn(), Turn(), Compact(), Fork(), Revert(), Restart())


def scenarios(menu: Menu, random: Random) -> Iterator[list[Step]]:
    """All of them in some order, over and over, unless the menu allows none."""
    while found := list(_round(menu, random)):
        random.shuffle(found)
        yield from found


def _round(menu: Menu, random: Random) -> Iterator[list[Step]]:
    for start in filter(menu.takes, (Start(), Start(legacy=True))):
        opening = [start, Turn(), Turn(), Turn()]
        faults = list(filter(menu.takes, _faults(menu, opening, random)))
        random.shuffle(faults)
        for first in range(0, len(faults), FAULTS_EACH):
            steps = opening[:]
            for fault in faults[first : first + FAULTS_EACH]:
                steps += [fault, random.choice(SEQUELS)]
                if any(getattr(each, "at", "").startswith("log.sync") for each in fault.chain()):
                    steps.append(PowerLoss())
            yield list(filter(menu.takes, steps))


def _faults(menu: Menu, opening: list[Step], random: Random) -> Iterator[Step]:
    def points(during: Step) -> list[str]:
        passed = (
            rehearse(menu.target, [*opening, during]).runner.passed if menu.takes(during) else []
        )
        return [
            numbered(name, n + 1) for name, last in Counter(passed).items() for n in range(last)
        ]

    paginated = opening[0] == Start()
    for during in (*OF_BOTH_MODES, *OF_PAGINATED * paginated):
        found = [at for at in points(during) if not at.startswith(END)]
        yield from (kind(during, at) for kind, at in product((IoError, Cancel), found))
        if paginated and during in OF_BOTH_MODES:
            for kind, nth in product((IoError, Cancel), range(1, HANDLER_POINTS + 1)):
                yield from (
                    kind(first, numbered(AFTER, nth)) for first in _writes(during, found, random)
                )
    for _ in range(4 * paginated):
        race = Race(Turn(), 1, random.randint(1, 7), random.randint(1, 7))
        yield from (IoError(race, at) for at in points(race) if at.startswith("log.sync"))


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
