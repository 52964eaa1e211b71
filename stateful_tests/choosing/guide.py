"""Picks the least tried of several candidate steps, since choosing costs far less than running.

Most bugs need two things to meet, so what is counted is pairs: a step with each kind of step
before it and with the state of the thread, and an argument with the thread's mode and with each
other argument. It knows only the steps and the model's state, never the target's code.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import combinations
from math import sqrt
from random import Random

from rollcheck.faults.deaths import PowerLoss, Sweep
from rollcheck.model.step import Step
from rollcheck.stateful_tests.choosing.chooser import Chooser, Swarm, T
from rollcheck.stateful_tests.choosing.effort import Effort
from rollcheck.stateful_tests.choosing.menu import Menu
from rollcheck.stateful_tests.choosing.novelty import Novelty
from rollcheck.stateful_tests.operations import Compact, Fork, Revert, Turn
from rollcheck.stateful_tests.running.execution import Execution


def setting_of(execution: Execution) -> str:
    """What is special about the newest thread, in a few words."""
    thread = execution.model.pick(0)
    if thread is None:
        return ""
    if thread.behind and thread.established:
        return "unsaved"
    mode = "legacy" if thread.legacy else execution.store.claims.ordinals
    return f"{mode} {thread.live[0].window > 0 if thread.loaded else thread.since}"


class Guide:
    def __init__(self, menu: Menu, random: Random, images: Novelty, effort: Effort) -> None:
        self.menu, self.random, self.images, self.effort = menu, random, images, effort
        self.tried: Counter[Hashable] = Counter()
        self.earlier: dict[str, None] = {}  # The kinds of step in this scenario so far.
        self.bulky = 0  # In this scenario so far.

    def begin(self) -> Swarm:
        """Start a scenario. Returns the chooser of its arguments."""
        self.earlier, self.bulky = {}, 0
        return Aimed(self)

    def past(self, chooser: Chooser, setting: Callable[[], str]) -> Iterator[Step]:
        """Often a few plain operations, since some faults matter only to a thread with a past."""
        if self.random.random() < 0.4:
            kinds = [k for k in (Turn, Turn, Compact, Fork, Revert) if k in self.menu.kinds]
            for kind in Turn, *self.random.choices(kinds, k=self.random.randint(1, 3)):
                yield self.take(self.menu.choose(kind, chooser), setting())

    def sequels(self, step: Step, chooser: Chooser, struck: Sequence[str]) -> list[Step]:
        """What a user does after a step, or what would show its harm before it can heal."""
        roll, (*_, operation) = self.random.random(), step.chain()
        if roll < 0.4 and PowerLoss in self.menu.kinds and any(".sync" in at for at in struck):
            return [PowerLoss()]
        if roll < 0.2 and struck:
            return [self.menu.choose(type(operation), chooser)]
        if roll < 0.3 and isinstance(operation, Fork):  # Its source's fate must not be its own.
            kind = self.random.choice([k for k in self.menu.operations if "thread" in k.arguments])
            return [self.menu.choose(kind, chooser, thread=1)]
        if roll > 0.94 and not step.holds_bulk:
            return [step] * (self.effort.stutter if roll > 0.994 else 1)
        return []

    def best(self, kinds: Iterable[type[Step]], chooser: Chooser, setting: str) -> Step:
        """From one candidate of each kind given."""
        steps = [self.menu.choose(kind, chooser) for kind in kinds]
        return max(steps, key=lambda step: self.novelty(step, setting))

    def novelty(self, step: Step, setting: str) -> float:
        """A step with many arguments has more that can be new, and is favoured only a little."""
        tried, aspects = self.tried.get, self.aspects(step, setting)
        return sum([1 / (1 + tried(aspect, 0)) ** 2 for aspect in aspects]) / sqrt(len(aspects))

    def take(self, step: Step, setting: str) -> Step:
        """Count a step that is about to run."""
        self.tried.update(self.aspects(step, setting))
        self.earlier.update(dict.fromkeys(each.name for each in step.chain()))
        return step

    def aspects(self, step: Step, setting: str) -> list[Hashable]:
        mode = setting.partition(" ")[0]
        found: list[Hashable] = []
        traits: list[Hashable] = [mode]
        for each in step.chain():
            found.append((setting, each.name))
            found += [(mode, before, each.name) for before in self.earlier]
            if each is not step:
                traits.append(each.name)
            for name, value in each.changed().items():
                if name != "during":
                    trait = each.name, name, value.partition("#")[0] if name == "at" else value
                    traits.append(trait)
                    found.append(trait)
        found += [(step.name, *pair) for pair in combinations(traits, 2)]
        return found

    def swept(self, step: Step, place: int) -> Step:
        """Record the crash images of a new sort of call, or of an early one if there is credit."""
        self.bulky += step.holds_bulk  # Each image would hold a copy of its text.
        if Sweep not in self.menu.kinds or not step.sweepable or self.bulky:
            return step
        sort = "swept", step.shape(), *(nested.name for nested in step.chain())
        roll = self.random.random
        seldom = roll() * (1 + self.tried[sort]) ** 0.5 < self.effort.idle_sweeps
        if seldom or (roll() * place < 3 and self.images.due()):
            self.tried[sort] += 1
            return Sweep(step)
        return step


class Aimed(Swarm):
    """Strikes the await point that its kind of fault has struck least."""

    def __init__(self, guide: Guide) -> None:
        super().__init__(guide.random)
        self.tried = guide.tried

    def pick(self, label: str, common: Sequence[T], rare: Sequence[T] = ()) -> T:
        kind, _, name = label.partition(".")
        if name != "at" or self.random.random() < 0.3:
            return super().pick(label, common, rare)
        return min(common, key=lambda point: self.tried[kind, name, point] + self.random.random())
