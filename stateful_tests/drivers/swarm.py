"""`fuzz`: seeded scenarios, each from a few kinds of step, and variations on those that did
something new.

A *behaviour* is a step in its setting: what came before it, the state of the thread, and where
its fault struck. Nothing is read from the target's code, so the search works on any target.
"""

import time
from collections.abc import Callable, Iterator
from random import Random
from zlib import crc32

import attrs

from rollcheck.model.chooser import Swarm
from rollcheck.stateful_tests.corpus import Corpus
from rollcheck.stateful_tests.execution import execute
from rollcheck.stateful_tests.images import Novelty
from rollcheck.stateful_tests.run import Run
from rollcheck.stateful_tests.runner import Runner
from rollcheck.stateful_tests.step import Step
from rollcheck.stateful_tests.steps.operations import Turn
from rollcheck.stateful_tests.steps.strikes import Sweep

STEPS_MAX = 24
SAVE_SECONDS = 10
# The first steps of a campaign find most bugs of logic. Crash images then get most of the time.
IMAGES_PER_STEP_AT_FIRST, IMAGES_PER_STEP = 0.15, 6.0
OPENING_STEPS = 3000


class Fuzzer:
    def __init__(self, run: Run, corpus: Corpus | None = None, lane: str = "") -> None:
        self.run, self.menu = run, run.menu
        self.corpus = corpus or Corpus(None)
        self.random = Random(f"{run.options.seed}/{lane}")
        self.images = Novelty(self.random.getrandbits(32), IMAGES_PER_STEP_AT_FIRST)
        self.kinds = [kind for kind in self.menu.kinds if kind is not Sweep]
        self.opening = min(OPENING_STEPS, run.target.steps_budget // 4)
        self.behaviours: set[int] = set()
        self.previous = ""
        run.result.skipped += self.corpus.unreadable

    def go(self, save: Callable[[], None] = lambda: None) -> None:
        """`save` is called at each new finding, and every few seconds."""
        run, result = self.run, self.run.result
        saved_at, found = time.monotonic(), 0
        while not run.over:
            self.try_one()
            elapsed = time.monotonic() - run.started
            if not result.progress or elapsed > 1.1 * result.progress[-1][0] + 0.1:
                result.progress.append((round(elapsed, 2), len(self.corpus.behaviours)))
            if len(result.violations) > found or time.monotonic() > saved_at + SAVE_SECONDS:
                saved_at, found = time.monotonic(), len(result.violations)
                save()
        result.progress.append(
            (round(time.monotonic() - run.started, 2), len(self.corpus.behaviours))
        )

    def try_one(self) -> None:
        run, random = self.run, self.random
        if run.result.steps >= self.opening:
            self.images.images_per_step = IMAGES_PER_STEP
        chooser = Swarm(random)
        vary = self.corpus.entries and random.random() < 0.5
        steps = self.variation(chooser) if vary else self.fresh(chooser)
        if not steps or self.menu.missing(steps) or not self.menu.allows(steps):
            steps = self.fresh(chooser)
        self.behaviours, self.previous = set(), ""
        done: list[Step] = []
        failure = execute(
            run.target, self.swept(steps, done), run.judge, self.images.select, self.watch
        )
        run.note(done, failure)
        if failure is None:
            try:
                self.corpus.offer(steps, self.behaviours)
            except OSError as error:
                run.findings.report_error(f"cannot add to the corpus: {error.strerror}")

    def swept(self, steps: list[Step], done: list[Step]) -> Iterator[Step]:
        """Check the crash images of a step whenever enough credit has built up."""
        for step in steps:
            due = Sweep in self.menu.kinds and self.images.due(self.run.judge)
            if due and step.sweepable and self.random.random() * len(done) < 0.6:
                step = Sweep(step)
            done.append(step)
            yield step

    def fresh(self, chooser: Swarm) -> list[Step]:
        random = self.random
        kinds = [
            Turn,
            *random.choices(self.kinds, [k.weight for k in self.kinds], k=random.randint(2, 6)),
        ]
        body = [
            random.choice(kinds).choose(chooser, self.menu) for _ in range(random.randint(3, 10))
        ]
        return [*self.menu.opening(chooser), *body]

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
        other = type(step).choose(chooser, self.menu)
        names = [name for name in step.arguments if self.random.random() < 0.5]
        return attrs.evolve(step, **{name: getattr(other, name) for name in names})

    def watch(self, runner: Runner, step: Step) -> None:
        chain = [nested for nested in step.chain() if not isinstance(nested, Sweep)]
        thread = runner.pick(0)
        setting = thread and (thread.legacy, bool(thread.behind), thread.damaged)
        window = bool(thread and thread.live[0].window)
        struck = [point for point in runner.points if point[-1] == "!"][:2]
        names = [nested.name for nested in chain]
        seen = [
            f"{self.previous} {names[0]} {setting} {window} {runner.site.profile.ordinals}",
            f"{names} {struck[-1:]} {getattr(chain[0], 'cut', '')}"
            if len(names) < 3
            else f"{names}",
        ]
        self.previous = names[0]
        self.behaviours.update(crc32(text.encode()) for text in seen)
