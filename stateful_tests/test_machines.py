"""The state machines as plain Hypothesis tests, with its own shrinking and example database.

ROLLCHECK_TARGET=codex pytest -n auto --pyargs rollcheck.stateful_tests
"""

import os
import shlex
from collections.abc import Iterator
from contextlib import closing

import pytest
from hypothesis import settings
from hypothesis.stateful import run_state_machine_as_test

from rollcheck.stateful_tests import plugins
from rollcheck.stateful_tests.choosing.effort import effort_for
from rollcheck.stateful_tests.choosing.menu import Menu
from rollcheck.stateful_tests.choosing.novelty import Novelty
from rollcheck.stateful_tests.machines import MACHINES, SETTINGS, StoreMachine, for_target
from rollcheck.stateful_tests.running.checker import Coverage
from rollcheck.stateful_tests.running.execution import Execution
from rollcheck.targets import load_target


@pytest.fixture(scope="module")
def menu() -> Iterator[Menu]:
    plugins.load()
    spec, env = os.environ.get("ROLLCHECK_TARGET", "reference"), os.environ.get("ROLLCHECK_ENV", "")
    with closing(load_target(spec, shlex.split(env))) as target:
        yield Menu(target)


@pytest.mark.parametrize("machine", MACHINES)
def test_machine(machine: type[StoreMachine], menu: Menu) -> None:
    target, effort = menu.target, effort_for(menu.target.step_seconds)

    def new_execution() -> Execution:
        # Each example has the same credit for images, so that it does the same when run again.
        coverage = Coverage(target.claims)
        images = Novelty(0, effort.check_images, coverage)
        return Execution(target.open(), coverage, images.select)

    examples = int(os.environ.get("ROLLCHECK_EXAMPLES", effort.examples))
    run_state_machine_as_test(
        for_target(machine, menu, new_execution), settings=settings(SETTINGS, max_examples=examples)
    )
