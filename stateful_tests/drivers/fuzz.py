"""`fuzz`: seeded scenarios, each from a few kinds of step, and variations on those that did
something new.

A *behaviour* is a step in its setting: what came before it, the state of the thread, and where
its fault struck. Nothing is read from the target's code, so the search works on any target.
"""

import time
from collections import deque
from collections.abc import Iterator
from random import Random
from zlib import crc32

import attrs

from rollcheck.faults.deaths import Sweep
from rollcheck.faults.storage.base import Disturbed
from rollcheck.model.step import Step
from rollcheck.stateful_tests.choosing import growth, survey
from rollcheck.stateful_tests.choosing.chooser import Swarm
from rollcheck.stateful_tests.choosing.effort import Sizes
from rollcheck.stateful_tests.choosing.guide import Guide, setting_of
from rollcheck.stateful_tests.choosing.novelty import Novelty
from rollcheck.stateful_tests.drivers.corpus import Corpus
from rollcheck.stateful_tests.drivers.fixed import run_fixed, run_share
from rollcheck.stateful_tests.operations import Turn
from rollcheck.stateful_tests.run import Run
from rollcheck.stateful_tests.running.execution import Execution, execute_once

LONG_SECONDS = 100
STEPS_MAX = 24
BULKY_MAX = 3  # Variations would pile such steps up, and they set the peak of memory.
IMAGES_AT_FIRST = 0.1  # For each of the opening steps.


def fuzz(run: Run, corpus: Corpus, name: str, part: slice = slice(None)) -> None:
    """Campaigns with other names, as of shards and workers, take other ways from one seed.

    A long one starts with its `part` of what `check` always runs, so that accepting what it finds
    makes a `check` pass.
    """
    run.skipped += corpus.unreadable
    fuzzer, line = Fuzzer(run, corpus, name, run.effort.fuzz_sizes), run.behaviours
    if (run.options.seconds or 0) >= LONG_SECONDS:
        fuzzer.images.families = run_share(run, part)
        fuzzer.images.steps_paid = run.coverage.steps_run
    while not run.over:
        if run.steps >= run.effort.opening_steps:
            fuzzer.images.images_per_step = run.effort.fuzz_images
        fuzzer.try_one()
        elapsed = time.monotonic() - run.started
        if run.over or not line or elapsed > 1.1 * line[-1][0] + 0.1:
            line.append((round(elapsed, 2), len(corpus.behaviours)))
    run_fixed(run, only_untested=True)


class Fuzzer:
    def __init__(
        self, run: Run, corpus: Corpus, name: str, sizes: Sizes, images: Novelty | None = None
    ) -> None:
        self.run, self.menu, self.corpus = run, run.menu, corpus
        self.random = Random(f"{run.options.seed}/{name}")
        self.images = images or Novelty(self.random.getrandbits(32), IMAGES_AT_FIRST, run.coverage)
        self.kinds = [kind for kind in self.menu.kinds if kind is not Sweep]
        # A fault that strikes a call makes the call too, so plain operations need little room.
        # A fault in no focused machine leaves less to judge by, so it gets little too.
        self.weights = [min(k.weight + 2 * (k.fault and bool(k.area)), 4) for k in self.kinds]
        survivable = [kind for kind in self.kinds if kind.surrounds_any_call()]
        self.ambient: deque[type[Step] | None] = deque([None, None, *survivable])
        self.random.shuffle(self.ambient)
        self.guide = Guide(self.menu, self.random, self.images, run.effort)
        self.schedule = growth.schedule(self.menu, sizes, run.steps - run.steps_free)
        self.next_large = next(self.schedule, None)
        self.survey = survey.scenarios(self.menu, self.random)
        # Of the scenario under way:
        self.behaviours: set[int] = set()
        self.previous = self.setting = ""
        self.struck: list[str] = []  # The points, in its last step.

    def try_one(self) -> None:
        run, chooser = self.run, self.guide.begin()
        self.behaviours, self.previous, self.setting = set(), "", ""
        done: list[Step] = []
        large = self.large()
        surveying = not large and self.random.random() < run.effort.surveyed
        written = next(self.survey, []) if surveying else [] if large else self.revisited(chooser)
        chosen = iter(written) if written else self.fresh(chooser, large)
        steps = self.taken(chosen, done, sweeps=not (surveying and written))
        try:
            violated = execute_once(run.target, steps, run.coverage, self.images.select, self.watch)
        except Disturbed:
            return run.note(done, None)
        run.steps_free += min(len(large), len(done))  # Or they would crowd the search out.
        run.note(done, violated)
        if violated is None and not large:  # Its variations would cost as much again.
            try:
                self.corpus.offer(done, self.behaviours)
            except OSError as error:
                run.errors.append(f"cannot add to the corpus: {error.strerror}")

    def revisited(self, chooser: Swarm) -> list[Step]:
        """Now and then a variation on a scenario of the corpus."""
        # Variations pay once fresh scenarios stop being new by themselves.
        share = min(len(self.corpus.entries) / 1000, 0.5)
        varied = self.variation(chooser) if self.random.random() < share else []
        return varied if self.menu.takes(*varied) else []

    def large(self) -> list[Step]:
        """The start of a large scenario, if one is due and there is time for it."""
        run = self.run
        if self.next_large is None or run.steps - run.steps_free < self.next_large[0]:
            return []
        (_, steps), self.next_large = self.next_large, next(self.schedule, None)
        seconds = 2 * run.target.step_seconds * sum(step.length_unrolled() for step in steps)
        limit = run.options.seconds
        return steps if limit is None or seconds < limit * (1 - run.used) else []

    def taken(self, steps: Iterator[Step], done: list[Step], sweeps: bool) -> Iterator[Step]:
        for step in steps:
            if done and self.run.over:  # A large scenario could go far past a limit of time.
                return
            if not step.holds_bulk or self.guide.bulky < BULKY_MAX:
                done.append(step)
                yield self.guide.swept(step, len(done)) if sweeps else step

    def fresh(self, chooser: Swarm, opening: list[Step]) -> Iterator[Step]:
        """Each step is chosen after the one before it has run."""
        random, guide = self.random, self.guide
        kinds = [*random.choices(self.kinds, self.weights, k=random.randint(2, 5)), Turn]
        # One fault that the process survives hangs over the whole scenario, on top of the others.
        self.ambient.rotate()
        ambient = self.ambient[0]
        yield from opening or self.menu.opening(chooser)
        yield from guide.past(chooser, lambda: self.setting)
        effort = self.run.effort
        outsiders = effort.candidates // 4
        for _ in range(random.randint(3, effort.longest)):
            candidates = random.choices(kinds, k=effort.candidates - outsiders)
            candidates += random.choices(self.kinds, self.weights, k=outsiders)
            step = guide.best(candidates, chooser, self.setting)
            if ambient and step.sweepable:
                step = self.menu.choose(ambient, chooser, during=step)
            yield guide.take(step, self.setting)
            for sequel in guide.sequels(step, chooser, self.struck):
                yield guide.take(sequel, self.setting)

    def variation(self, chooser: Swarm) -> list[Step]:
        random, entries = self.random, self.corpus.entries
        # Recent entries are the ones whose neighbourhood is least explored.
        steps = list(entries[int(len(entries) * random.random() ** 0.5)])
        for _ in range(random.randint(1, 3)):
            place, roll = random.randrange(len(steps) + 1), random.random()
            if roll < 0.4 or place == len(steps):
                steps.insert(place, self.menu.choose(random.choice(self.kinds), chooser))
            elif roll < 0.6:
                steps.insert(place, self.varied(steps[place], chooser))
            elif roll < 0.8:
                steps[place] = self.varied(steps[place], chooser)
            elif roll < 0.9:
                steps[place:] = random.choice(entries)[-random.randint(1, 4) :]
            else:
                del steps[place]
        return steps[:STEPS_MAX]

    def varied(self, step: Step, chooser: Swarm) -> Step:
        """The same step with about half of its arguments chosen again."""
        if not self.menu.allows([step]):
            return step
        other = self.menu.choose(type(step), chooser)
        names = [name for name in step.arguments if self.random.random() < 0.5]
        return attrs.evolve(step, **{name: getattr(other, name) for name in names})

    def watch(self, execution: Execution, step: Step) -> None:
        chain = [nested for nested in step.chain() if not isinstance(nested, Sweep)]
        names = [nested.name for nested in chain]
        self.struck = execution.checker.struck
        struck = [f"{point}!" for point in self.struck]
        seen = [
            f"{self.previous} {names[0]} {self.setting}",
            f"{names} {struck[-1:]} {getattr(chain[0], 'cut', '')}"
            if len(names) < 3
            else f"{names}",
        ]
        self.behaviours.update(crc32(text.encode()) for text in seen)
        self.previous, self.setting = names[0], setting_of(execution)
