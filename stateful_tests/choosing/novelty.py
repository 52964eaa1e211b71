"""Which crash images of a sweep are worth checking.

One call has about a hundred images, and checking one costs as much as a few steps. Checking them
all would starve the search for new scenarios, so steps earn the credit that images spend, and
the kinds of image that have been checked least go first. The first of each family is free.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from random import Random

from rollcheck.stateful_tests.running.checker import Coverage
from rollcheck.stateful_tests.running.crashes import CrashState

REMEMBERED_MAX = 50_000
ADVANCE = 10  # Images that may be checked before any credit is earned.


class Novelty:
    def __init__(self, seed: int, images_per_step: float, coverage: Coverage) -> None:
        self.random, self.coverage = Random(seed), coverage
        self.images_per_step = images_per_step
        self.credit: float = ADVANCE
        self.steps_paid = coverage.steps_run
        self.kinds: Counter[Hashable] = Counter()
        self.families: set[Hashable] = set()
        self.failed: Counter[Hashable] = Counter()  # By family.
        # Images already checked. The older half is forgotten in turn, so that memory stays flat.
        self.recent: set[int] = set()
        self.older: set[int] = set()

    def earn(self) -> None:
        self.credit += (self.coverage.steps_run - self.steps_paid) * self.images_per_step
        self.steps_paid = self.coverage.steps_run

    def due(self) -> bool:
        """Whether a sweep now would check enough images to be worth recording them."""
        self.earn()
        return self.credit >= max(ADVANCE, 10 * self.images_per_step)

    def select(self, images: list[CrashState]) -> Iterator[CrashState]:
        self.earn()
        roll, kinds = self.random.random, self.kinds
        if self.credit < 1:
            images = [image for image in images if image.family not in self.families]

        def rank(image: CrashState) -> float:
            met = image.family in self.families
            return met + kinds[image.kind] + self.failed[image.family] + roll()

        for image in sorted(images, key=rank):
            key, first = hash(image.state), image.family not in self.families
            if (first or self.credit >= 1) and key not in self.recent and key not in self.older:
                self.credit -= not first
                self.recent.add(key)
                self.families.add(image.family)
                kinds[image.kind] += 1
                # A violation ends the sweep at the yield, and must not end every later one too.
                self.failed[image.family] += 1
                yield image
                self.failed[image.family] -= 1
        if len(self.recent) > REMEMBERED_MAX:
            self.older, self.recent = self.recent, set()
