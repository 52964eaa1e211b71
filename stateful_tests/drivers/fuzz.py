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
from rollcheck.model.results import Result
from rollcheck.model.step import Step
from rollcheck.stateful_tests.choosing.chooser import Swarm
from rollcheck.stateful_tests.choosing.guide import Guide, setting_of
from rollcheck.stateful_tests.choosing.novelty import Novelty
from rollcheck.stateful_tests.drivers.corpus import Corpus
from rollcheck.stateful_tests.operations import LongTurn, Turn
from rollcheck.stateful_tests.run import Run
from rollcheck.stateful_tests.running.execution import execute
from rollcheck.stateful_tests.running.runner import Runner

STEPS_MAX = 24
LONG_TURNS_MAX = 3  # Variations would pile them up, and they set the peak of memory.
# The first steps of a campaign find most bugs of logic. Crash images then get most of the time.
IMAGES_PER_STEP_AT_FIRST, IMAGES_PER_STEP = 0.1, 12.0
IMAGES_PER_SLOW_STEP = 0.5  # On a real program an image costs as much as ten steps.
OPENING_STEPS = 3000


class Fuzzer:
    def __init__(self, run: Run, corpus: Corpus | None = None, lane: str = "") -> None:
        self.run, self.menu = run, run.menu
        self.corpus = corpus or Corpus(None)
        self.random = Random(f"{run.options.seed}/{lane}")
        self.images = Novelty(self.random.getrandbits(32), IMAGES_PER_STEP_AT_FIRST)
        self.kinds = [kind for kind in self.menu.kinds if kind is not Sweep]
        # A fault that strikes a call makes the call too, so plain operations need little room.
        # A fault in no focused machine leaves less to judge by, so it gets little too.
        self.weights = [min(k.weight + 2 * (k.fault and bool(k.area)), 4) for k in self.kinds]
        ambient = [kind for kind in self.kinds if kind.surrounds_any_call()]
        self.weather: deque[type[Step] | None] = deque([None, None, *ambient])
        self.random.shuffle(self.weather)
        self.guide = Guide(self.menu, self.random, self.images, run.judge)
        self.opening = OPENING_STEPS if run.target.claims.fast else 0
        self.longest = 14 if run.target.claims.fast else 8  # Shrinking costs its square.
        # Of the scenario under way:
        self.behaviours: set[int] = set()
        self.previous = self.setting = ""
        run.result.skipped += self.corpus.unreadable

    def go(self) -> Result:
        run, progress = self.run, self.run.result.progress
        while not run.over:
            self.try_one()
            elapsed = time.monotonic() - run.started
            if run.over or not progress or elapsed > 1.1 * progress[-1][0] + 0.1:
                progress.append((round(elapsed, 2), len(self.corpus.behaviours)))
        run.test_claims(only_untested=True)
        return run.finish()

    def try_one(self) -> None:
        run, chooser = self.run, self.guide.begin()
        if run.result.steps >= self.opening:
            self.images.images_per_step = IMAGES_PER_STEP if self.opening else IMAGES_PER_SLOW_STEP
        # Variations pay once fresh scenarios stop being new by themselves.
        share = min(len(self.corpus.entries) / 1000, 0.5)
        varied = self.variation(chooser) if self.random.random() < share else []
        usable = varied and not self.menu.missing(varied) and self.menu.allows(varied)
        self.behaviours, self.previous, self.setting = set(), "", ""
        done: list[Step] = []
        steps = self.swept(iter(varied) if usable else self.fresh(chooser), done)
        failure = execute(run.target, steps, run.judge, self.images.select, self.watch)
        run.note(done, failure)
        if failure is None:
            try:
                self.corpus.offer(done, self.behaviours)
            except OSError as error:
                run.findings.report_error(f"cannot add to the corpus: {error.strerror}")

    def swept(self, steps: Iterator[Step], done: list[Step]) -> Iterator[Step]:
        for step in steps:
            if not isinstance(step, LongTurn) or self.guide.long_turns < LONG_TURNS_MAX:
                done.append(step)
                yield self.guide.swept(step, len(done))

    def fresh(self, chooser: Swarm) -> Iterator[Step]:
        """Each step is chosen after the one before it has run."""
        random, guide = self.random, self.guide
        kinds = [*random.choices(self.kinds, self.weights, k=random.randint(2, 5)), Turn]
        # One fault that the process survives hangs over the whole scenario, on top of the others.
        self.weather.rotate()
        weather = self.weather[0]
        yield from self.menu.opening(chooser)
        yield from guide.past(chooser, lambda: self.setting)
        outsiders = guide.candidates // 4
        for _ in range(random.randint(3, self.longest)):
            candidates = random.choices(kinds, k=guide.candidates - outsiders)
            candidates += random.choices(self.kinds, self.weights, k=outsiders)
            step = guide.best(candidates, chooser, self.setting)
            if weather and step.sweepable:
                step = weather.choose(chooser, self.menu, during=step)
            yield guide.take(step, self.setting)

    def variation(self, chooser: Swarm) -> list[Step]:
        random, entries = self.random, self.corpus.entries
        # Recent entries are the ones whose neighbourhood is least explored.
        steps = list(entries[int(len(entries) * random.random() ** 0.5)])
        for _ in range(random.randint(1, 3)):
            place, roll = random.randrange(len(steps) + 1), random.random()
            if roll < 0.4 or place == len(steps):
                steps.insert(place, random.choice(self.kinds).choose(chooser, self.menu))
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
        other = type(step).choose(chooser, self.menu)
        names = [name for name in step.arguments if self.random.random() < 0.5]
        return attrs.evolve(step, **{name: getattr(other, name) for name in names})

    def watch(self, runner: Runner, step: Step) -> None:
        chain = [nested for nested in step.chain() if not isinstance(nested, Sweep)]
        names = [nested.name for nested in chain]
        struck = [point for point in runner.points if point[-1] == "!"]
        seen = [
            f"{self.previous} {names[0]} {self.setting}",
            f"{names} {struck[-1:]} {getattr(chain[0], 'cut', '')}"
            if len(names) < 3
            else f"{names}",
        ]
        self.behaviours.update(crc32(text.encode()) for text in seen)
        self.previous, self.setting = names[0], setting_of(runner)
