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
from rollcheck.stateful_tests.choosing.menu import Menu
from rollcheck.stateful_tests.machines import AREAS, SETTINGS, machine
from rollcheck.targets import load_target


@pytest.fixture(scope="module")
def menu() -> Iterator[Menu]:
    plugins.load()
    spec, env = os.environ.get("ROLLCHECK_TARGET", "reference"), os.environ.get("ROLLCHECK_ENV", "")
    with closing(load_target(spec, shlex.split(env))) as target:
        yield Menu(target)


@pytest.mark.parametrize("area", AREAS)
def test_machine(area: str, menu: Menu) -> None:
    examples = int(os.environ.get("ROLLCHECK_EXAMPLES", "25"))
    run_state_machine_as_test(
        machine(area, menu), settings=settings(SETTINGS, max_examples=examples)
    )
