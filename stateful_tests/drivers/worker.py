"""The tests that a campaign's pytest-xdist workers run. See `campaign.py`."""

import json
import os
import signal
import time
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

import pytest
from attrs import evolve

from rollcheck.model.errors import HarnessError
from rollcheck.model.results import Result
from rollcheck.reports.files import RESULT_NAME, VERBATIM, save_result
from rollcheck.reports.merging import WORKERS_FOLDER, shard_name
from rollcheck.stateful_tests import plugins
from rollcheck.stateful_tests.drivers.campaign import PLAN_VARIABLE, REPLACEMENTS, Plan
from rollcheck.stateful_tests.drivers.corpus import Corpus
from rollcheck.stateful_tests.drivers.fuzz import fuzz
from rollcheck.stateful_tests.run import Run
from rollcheck.targets import load_target

PLAN = VERBATIM.structure(json.loads(os.environ[PLAN_VARIABLE]), Plan)
SHARD = shard_name(PLAN.shard)
TICKETS_TAKEN = count()


@pytest.mark.parametrize("ticket", range(2 * (PLAN.workers + REPLACEMENTS)))
def test_worker(ticket: int) -> None:
    """xdist deals several tests to each worker. The first does all of that worker's work."""
    if next(TICKETS_TAKEN) == 0:
        worker = os.environ["PYTEST_XDIST_WORKER"]
        folders = [folder / WORKERS_FOLDER / worker for folder in PLAN.folders]
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        try:
            work(worker, folders)
        except Exception as error:
            if not any((folder / RESULT_NAME).exists() for folder in folders):
                errors = [f"worker {worker} could not start: {error}"]
                for folder in folders:
                    with suppress(OSError):
                        save_result(Result("fuzz", PLAN.target, errors=errors, shard=SHARD), folder)
            raise


def work(worker: str, folders: list[Path]) -> None:
    options = PLAN.options
    seconds = PLAN.deadline and PLAN.deadline - time.time()
    if seconds is not None and seconds <= 0:
        return
    steps = options.steps and -(-options.steps // PLAN.workers)
    plugins.load(options.plugins)
    with closing(load_target(PLAN.target, options.env)) as target:
        own = evolve(options, seconds=seconds, steps=steps)
        run = Run("fuzz", PLAN.target, target, own, require_parent, SHARD)
        with run.saving(folders, f"worker {worker}", "died; its findings are kept"):
            part = slice(int(worker.removeprefix("gw")) % PLAN.workers, None, PLAN.workers)
            fuzz(run, Corpus(PLAN.corpus), f"{PLAN.shard}/{worker}", part)


def require_parent(share: float, status: str) -> None:
    try:
        os.kill(PLAN.parent, 0)
    except ProcessLookupError:
        raise HarnessError("the rollcheck process that started it is gone") from None
