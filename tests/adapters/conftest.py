from contextlib import closing
from pathlib import Path

import pytest

from rollcheck.stateful_tests import scenario
from rollcheck.stateful_tests.running.execution import execute
from rollcheck.targets import load_target


@pytest.fixture(autouse=True)
def beside_the_toys(monkeypatch):
    monkeypatch.chdir(Path(__file__).parent)


@pytest.fixture
def broken():
    """The invariant that each scenario breaks on a target, or None. A bare name is a step."""

    def run(spec, *scenarios, env=()):
        found = []
        with closing(load_target(spec, env)) as target:
            for steps in scenarios:
                steps = [{"step": each} if isinstance(each, str) else each for each in steps]
                failure = execute(target, scenario.from_json({"steps": steps}))
                found.append(failure and failure.invariant)
        return found

    return run
