"""`check`: the fixed and saved scenarios, the state machines, and then the guided search."""

import itertools
import math
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import hypothesis
from hypothesis import Phase, Verbosity
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.stateful import run_state_machine_as_test

from rollcheck.model.step import Step
from rollcheck.stateful_tests import plugins, scenario
from rollcheck.stateful_tests.choosing.menu import Menu
from rollcheck.stateful_tests.choosing.novelty import Novelty
from rollcheck.stateful_tests.drivers.corpus import Corpus
from rollcheck.stateful_tests.drivers.fixed import run_fixed
from rollcheck.stateful_tests.drivers.fuzz import Fuzzer
from rollcheck.stateful_tests.drivers.replay import run_saved
from rollcheck.stateful_tests.machines import MACHINES, SETTINGS, StoreMachine, for_target
from rollcheck.stateful_tests.run import Run

MACHINES_SHARE = 0.15  # Of the budget.
STEPS_AN_EXAMPLE, BATCH_FIRST, BATCH_MAX = 16, 4, 30
# Hypothesis picks how many rules an example has from these, and mixes in those that it finds in
# the source of the user's modules. Shown them all, it draws alike whatever else is imported.
CONSTANTS = range(255)


def check(run: Run, folders: Sequence[Path]) -> None:
    """With no saved scenarios the fixed ones come last, so that the search is seen by itself."""
    saved = scenario.load_folders(folders)
    images = Novelty(run.options.seed, run.effort.check_images, run.coverage)
    if folders:
        images.families = run_fixed(run)
        run_saved(run, saved)
        images.steps_paid = run.coverage.steps_run
    run_machines(run, images)
    fuzzer = Fuzzer(run, Corpus(None), "check", run.effort.check_sizes, images)
    while not run.over:
        fuzzer.try_one()
    if not folders:
        run_fixed(run)


def run_machines(run: Run, images: Novelty) -> None:
    """Each example runs as a scenario, and is triaged as one."""
    steps = MACHINES_SHARE * (run.options.steps or run.target.steps_budget)
    drawn = in_turn(run.menu, run.options.seed, math.ceil(steps / STEPS_AN_EXAMPLE / len(MACHINES)))
    while not run.stopped and run.used < MACHINES_SHARE:
        run.play(next(drawn), select=images.select)


def in_turn(menu: Menu, seed: int, count_max: int) -> Iterator[list[Step]]:
    """The widest machine first. Batches grow, so that an early bug does not wait for many draws."""
    for round_ in itertools.count():
        count = min(BATCH_FIRST << round_, BATCH_MAX, count_max)
        for machine in MACHINES[::-1]:
            yield from examples(machine, menu, f"{seed}/{round_}", count)[:count]


class Example(list[Step]):
    """Takes a machine's steps in place of an `Execution`."""

    run = list.append

    def finish(self) -> None:
        pass

    close = finish


def examples(machine: type[StoreMachine], menu: Menu, seed: str, count: int) -> list[Example]:
    """Without Hypothesis's first, which is the same for every seed."""
    found: list[Example] = []

    def new_example() -> Example:
        found.append(Example())
        return found[-1]

    seeded = hypothesis.seed(seed)(for_target(machine, menu, new_example))
    settings = hypothesis.settings(
        SETTINGS,
        max_examples=count + 1,
        database=None,
        derandomize=False,
        phases=[Phase.generate],
        verbosity=Verbosity.quiet,
    )
    with tempfile.TemporaryDirectory(prefix="rollcheck-") as scratch:
        module = Path(scratch, Path(scratch).name).with_suffix(".py")
        module.write_text(f"CONSTANTS = {list(CONSTANTS)}")
        plugins.load([str(module)])
        set_hypothesis_home_dir(scratch)
        try:
            run_state_machine_as_test(seeded, settings=settings)
        finally:
            set_hypothesis_home_dir(None)
    return found[1:]
