"""The one way in which a step picks its arguments, whichever driver is asking."""

from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import Protocol, TypeVar

T = TypeVar("T")


class Chooser(Protocol):
    def pick(self, label: str, common: Sequence[T], rare: Sequence[T] = ()) -> T:
        """One of the options. The first common one is the simplest."""


class Swarm:
    """Seeded choices for one scenario, which favours a few rare options and omits the rest.

    A bug that needs three rare things at once is out of reach if each is always unlikely.
    """

    def __init__(self, random: Random) -> None:
        self.random = random
        self.density = random.choice((0.1, 0.25, 0.5))
        self.favoured: dict[str, list[int]] = {}

    def pick(self, label: str, common: Sequence[T], rare: Sequence[T] = ()) -> T:
        roll = self.random.random
        if rare:
            favoured = self.favoured.get(label)
            if favoured is None:
                favoured = [index for index in range(len(rare)) if roll() < self.density]
                self.favoured[label] = favoured
            if favoured and roll() < 0.5:
                return rare[self.random.choice(favoured) % len(rare)]
        return common[int(roll() * len(common))]


class _Odometer:
    def __init__(self) -> None:
        self.digits: list[list[int]] = []  # Each is [option taken, number of options].
        self.place = 0

    def pick(self, label: str, common: Sequence[T], rare: Sequence[T] = ()) -> T:
        options = list(dict.fromkeys(common))
        if self.place == len(self.digits):
            self.digits.append([0, len(options)])
        self.place += 1
        return options[self.digits[self.place - 1][0]]

    def turn(self) -> bool:
        while self.digits and self.digits[-1][0] + 1 == self.digits[-1][1]:
            self.digits.pop()
        if self.digits:
            self.digits[-1][0] += 1
        self.place = 0
        return bool(self.digits)


def every(build: Callable[[Chooser], T]) -> Iterator[T]:
    """Call `build` once for each combination of common options.

    The picks of one call are the digits of an odometer. For picks among 2 and then 3 options it
    runs 00 01 02 10 11 12; a later pick may depend on an earlier one.
    """
    odometer = _Odometer()
    while True:
        yield build(odometer)
        if not odometer.turn():
            return
