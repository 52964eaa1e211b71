"""Scenarios that make one thing large. Chance would never get there, so they come on a schedule."""

from collections.abc import Iterator
from itertools import cycle

from rollcheck.faults.edits import DeleteProjection
from rollcheck.faults.errors import FullDisk
from rollcheck.faults.surroundings import BlockSize
from rollcheck.model.step import Step
from rollcheck.stateful_tests.choosing.effort import Sizes
from rollcheck.stateful_tests.choosing.menu import Menu
from rollcheck.stateful_tests.operations import (
    Compact,
    Fork,
    GoBack,
    Page,
    Repeat,
    Restart,
    Revert,
    Start,
    Turn,
)

# Each way in which a store reads a whole thread, or all of its threads.
AFTERWARDS = (
    *(Restart(), Page(size=20), DeleteProjection(), Fork()),
    *(GoBack(), Compact(), Restart(), GoBack(3)),
)


def _large(sizes: Sizes) -> list[list[Step]]:
    return [
        [Repeat(Turn(), sizes.turns)],
        [Repeat(Compact(), sizes.windows)],
        [Repeat(Start(), sizes.threads)],
        [Repeat(Fork(), sizes.depth)],
        [Repeat(Revert(), sizes.depth), Turn()],
        [Turn(), Fork(), Fork(), Fork(), Repeat(Fork(thread=3), sizes.depth)],  # Of one thread.
        [Turn(), FullDisk(Turn(), 0), Start(), Repeat(Start(), sizes.threads // 2)],  # One unsaved.
        [Start(legacy=True), Repeat(Turn(), sizes.turns), Revert()],
        [Turn(), Compact(), Repeat(Turn(tools=2), sizes.turns // 3)],
    ]


def schedule(menu: Menu, sizes: Sizes, start: int) -> Iterator[tuple[int, list[Step]]]:
    """How each opens, and after how many steps of the run it is due. Later rounds are sparse."""
    found = [steps for steps in _large(sizes) if menu.takes(*steps)]
    real, afterwards = (list(filter(menu.takes, steps)) for steps in ([BlockSize()], AFTERWARDS))
    due = start
    for number, steps in enumerate(cycle(found)):
        due += sizes.apart * (1 if number < len(found) else 20)
        yield due, [*real, *steps, *afterwards]
