"""`check`: the fixed and saved scenarios, then the state machines until the budget is spent."""

import tempfile
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path
from random import Random
from unittest import mock

import hypothesis
from hypothesis import Phase, Verbosity, configuration
from hypothesis.internal.constants_ast import Constants
from hypothesis.stateful import run_state_machine_as_test

from rollcheck.model.results import Result
from rollcheck.model.step import Step
from rollcheck.stateful_tests import scenario
from rollcheck.stateful_tests.choosing.guide import Guide
from rollcheck.stateful_tests.choosing.menu import selected
from rollcheck.stateful_tests.choosing.novelty import Novelty
from rollcheck.stateful_tests.drivers.replay import noting_misses
from rollcheck.stateful_tests.machines import AREAS, SETTINGS, Dealer, Leave, machine
from rollcheck.stateful_tests.run import Run, require_core
from rollcheck.stateful_tests.running.execution import Failure, execute_whole

IMAGES_PER_STEP, IMAGES_PER_SLOW_STEP = 0.85, 0.15


def run_saved(run: Run, saved: Iterable[tuple[Path, list[Step]]]) -> None:
    for path, steps in saved:
        missing = run.menu.missing(steps)
        if missing:
            run.result.skipped.append(f"{path.name}: needs {', '.join(missing)}")
        elif not selected(steps, run.options.faults):
            run.result.skipped.append(f"{path.name}: has a fault that is not selected")
        elif not run.over:
            # Ours are shrunk already, and some aim at points that only Codex has.
            ours = path.parent == scenario.SAVED
            watch = None if ours else noting_misses(run, f"{path.name}: ")
            run.steps_free += len(steps)
            run.note(steps, execute_whole(run.target, steps, run.judge, watch=watch), minimal=ours)
        else:
            run.result.skipped.append(f"{path.name}: the run ended first")


def run_machines(run: Run) -> None:
    def listener(steps: list[Step], failure: Failure | None) -> None:
        run.note(steps, failure)
        if run.over:
            raise Leave

    rate = IMAGES_PER_STEP if run.target.claims.fast else IMAGES_PER_SLOW_STEP
    images = Novelty(run.options.seed, rate)
    images.steps_paid, images.families = run.steps_free, run.images.families.copy()
    dealer = Dealer(Guide(run.menu, Random(run.options.seed), images, run.judge))
    machines = [
        machine(area, run.menu, run.judge, listener, images.select, dealer) for area in AREAS
    ]
    settings = hypothesis.settings(
        SETTINGS,
        max_examples=max((run.options.steps or run.target.steps_budget) // 600, 5),
        database=None,
        derandomize=False,
        phases=[Phase.generate],
        verbosity=Verbosity.quiet,
    )
    # Hypothesis mixes constants from whatever modules are imported into its choices, and has no
    # setting against that. A seed must mean the same in any process.
    no_constants = mock.patch.multiple(
        "hypothesis.internal.conjecture.providers",
        create=True,
        _get_local_constants=Constants,
        CONSTANTS_CACHE={},
    )
    with no_constants, tempfile.TemporaryDirectory(prefix="rollcheck-") as scratch:
        configuration.set_hypothesis_home_dir(scratch)
        try:
            for round_ in count():
                seeded = hypothesis.seed(f"{run.options.seed}/{round_}")(
                    machines[round_ % len(AREAS)]
                )
                run_state_machine_as_test(seeded, settings=settings)
        except Leave as leave:
            if leave.__cause__:
                raise leave.__cause__ from None
        finally:
            configuration.set_hypothesis_home_dir(None)


def check(run: Run, folders: Sequence[Path]) -> Result:
    """With no saved scenarios the fixed ones come last, so that the search is seen by itself."""
    if folders:
        saved = scenario.load_folders(folders)
        run.test_claims()
        run_saved(run, saved)
    if not run.over:
        run_machines(run)
    if not folders:
        run.test_claims()
    return require_core(run.finish(), run.options)
