"""Scenarios in which a second fault meets the code that handles the first, at each of its points.

That code runs least and so is tested least. Chance would seldom pick the pair.
"""

from collections.abc import Iterator
from itertools import cycle, product
from random import Random

from rollcheck.faults.deaths import PowerLoss
from rollcheck.faults.errors import Cancel, IoError, ShortWrite
from rollcheck.model.calls import AFTER
from rollcheck.model.step import Step
from rollcheck.stateful_tests.choosing.menu import HANDLER_POINTS, Menu
from rollcheck.stateful_tests.operations import Compact, Fork, Restart, Revert, Turn


def _firsts(menu: Menu, during: Step, random: Random) -> Iterator[Step]:
    """An error in one of each kind of write."""
    points = menu.points(during)
    for kind in ("log.append", "log.sync", "db.commit"):
        if count := sum(points[name] for name in points if name.startswith(kind)):
            at = f"{kind}#{random.randint(1, count)}"
            yield IoError(during, at)
            if kind == "log.append":
                yield ShortWrite(during, at)


def openings(menu: Menu, random: Random) -> Iterator[list[Step]]:
    """Without end, unless the menu allows none. Those of a turn come first."""
    found: list[Step] = []
    ending = list(filter(menu.takes, (Turn(), PowerLoss())))
    for during in filter(menu.takes, (Turn(), Compact(), Revert(), Fork(), Restart())):
        for kind, nth in product((IoError, Cancel), range(1, HANDLER_POINTS + 1)):
            found += [kind(first, f"{AFTER}#{nth}") for first in _firsts(menu, during, random)]
    found.sort(key=lambda step: (step.shape() != Turn(), random.random()))
    return cycle([Turn(), step, *ending] for step in filter(menu.takes, found))
