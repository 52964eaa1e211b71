"""A campaign on several workers, which are pytest-xdist processes.

Each worker runs one test of `worker.py` until the deadline, and saves its own result as it goes:
in the run's folder, which outlasts a kill, and in a scratch folder, in case the run's is full.
xdist replaces a worker that dies, and the replacement takes one of the spare tests.
"""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from attrs import frozen

from rollcheck.model.results import Result
from rollcheck.reports.files import VERBATIM
from rollcheck.reports.merging import merged, shard_name, worker_results
from rollcheck.stateful_tests.run import Options

PLAN_VARIABLE = "ROLLCHECK_CAMPAIGN"
REPLACEMENTS = 8
GRACE_SECONDS = 20


@frozen
class Plan:
    target: str
    options: Options
    corpus: Path | None
    shard: str
    workers: int
    deadline: float | None  # Seconds since 1970.
    parent: int
    scratch: Path

    @property
    def folders(self) -> list[Path]:
        return [self.scratch, *filter(None, [self.options.out])]


def run_workers(
    plan: Plan, progress: Callable[[float, str], None] | None, locks: list[int]
) -> tuple[Result, KeyboardInterrupt | None]:
    """pytest inherits `locks`, since the workers go on writing for a while if this is killed."""
    started, scratch, interrupt = time.monotonic(), str(plan.scratch), None
    environment = {name: value for name, value in os.environ.items() if "PYTEST" not in name}
    environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    environment[PLAN_VARIABLE] = json.dumps(VERBATIM.unstructure(plan))
    with open(f"{scratch}/log", "w+") as log:
        environment["TMPDIR"] = scratch  # What a killed worker leaves goes with this folder.
        command = [
            *(sys.executable, "-m", "pytest", "-q", "-c", os.devnull, "--noconftest"),
            *("--rootdir", scratch, "--assert=plain"),
            *("-p", "no:cacheprovider", "-p", "xdist.plugin"),
            *("-n", str(plan.workers), "--max-worker-restart", str(REPLACEMENTS)),
            *("--pyargs", "rollcheck.stateful_tests.drivers.worker"),
        ]
        options: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        process = subprocess.Popen(
            command, env=environment, start_new_session=True, pass_fds=locks, **options
        )
        try:
            while not _ended(process):
                if progress:
                    _show(plan, started, progress)
        except KeyboardInterrupt as error:
            interrupt = error
        finally:
            _end(process)
        log.seek(0)
        last_words = log.read().strip().rpartition("\n")[2]
    parts = worker_results(*plan.folders)
    result = merged(parts) if parts else Result("fuzz", plan.target, shard=shard_name(plan.shard))
    result.seconds = round(time.monotonic() - started, 3)
    if process.returncode != 0 and not result.errors and not interrupt:
        result.errors.append(f"a worker failed before it saved anything: {last_words}")
    return result, interrupt


def _ended(process: "subprocess.Popen[bytes]") -> bool:
    try:
        process.wait(1)
    except subprocess.TimeoutExpired:
        return False
    return True


def _end(process: "subprocess.Popen[bytes]") -> None:
    """Interrupt the workers, so that they stop their targets and save."""
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGINT)
        try:
            process.wait(GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _show(plan: Plan, started: float, progress: Callable[[float, str], None]) -> None:
    parts = worker_results(*plan.folders)
    steps, seconds = sum(part.steps for part in parts), plan.options.seconds
    share = (time.monotonic() - started) / seconds if seconds else steps / (plan.options.steps or 1)
    found = len(merged(parts).violations) if parts else 0
    progress(share, f"{steps:,} steps on {plan.workers} workers, {found} violations")
