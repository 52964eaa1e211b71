"""The tests that a campaign's pytest-xdist workers run. See `campaign.py`."""

import json
import os
import time
from contextlib import closing
from itertools import count

import pytest
from attrs import evolve

from rollcheck.model.errors import HarnessError
from rollcheck.reports.files import CONVERTER
from rollcheck.stateful_tests import plugins
from rollcheck.stateful_tests.corpus import Corpus
from rollcheck.stateful_tests.drivers.campaign import PLAN_VARIABLE, REPLACEMENTS, Plan
from rollcheck.stateful_tests.drivers.swarm import Fuzzer
from rollcheck.stateful_tests.merging import WORKERS_FOLDER, fuzz_command
from rollcheck.stateful_tests.run import Run
from rollcheck.stateful_tests.targets import load_target

PLAN = CONVERTER.structure(json.loads(os.environ[PLAN_VARIABLE]), Plan)
TICKETS_TAKEN = count()


@pytest.mark.parametrize("ticket", range(2 * (PLAN.workers + REPLACEMENTS)))
def test_lane(ticket: int) -> None:
    """xdist deals several tests to each worker. The first does all of that worker's work."""
    if next(TICKETS_TAKEN) == 0:
        work(os.environ["PYTEST_XDIST_WORKER"])


def work(worker: str) -> None:
    options = PLAN.options
    seconds = PLAN.deadline and PLAN.deadline - time.time()
    if seconds is not None and seconds <= 0:
        return
    steps = options.steps and -(-options.steps // PLAN.workers)
    plugins.load(options.plugins)
    with closing(load_target(PLAN.target)) as target:
        options = evolve(options, seconds=seconds, steps=steps)
        run = Run(fuzz_command(PLAN.shard), PLAN.target, target, options)
        run.progress = require_parent
        with run.saving(PLAN.folder / WORKERS_FOLDER / worker, f"worker {worker}"):
            Fuzzer(run, Corpus(PLAN.corpus), f"{PLAN.shard}/{worker}").go()


def require_parent(share: float, status: str) -> None:
    try:
        os.kill(PLAN.parent, 0)
    except ProcessLookupError:
        raise HarnessError("the rollcheck process that started it is gone") from None
