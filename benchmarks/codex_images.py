"""Crash states per second on Codex: from the images of one run, and by running again for each.

    python benchmarks/codex_images.py [BINARY] [--length STEPS] [--sample N]

Both sides check the same kills in the same way, in turns so that they share the machine's load.
Those kills are a sample of the scenario's points, so the images pay that share of their one run.
"""

import argparse
import os
import time
from collections import Counter
from contextlib import closing, contextmanager
from itertools import cycle, islice

from rollcheck.faults.deaths import Crash, Sweep
from rollcheck.stateful_tests.operations import Compact, Fork, Restart, Revert, Turn
from rollcheck.stateful_tests.running.checker import Coverage
from rollcheck.stateful_tests.running.crashes import check_copies
from rollcheck.stateful_tests.running.execution import Execution
from rollcheck.stateful_tests.running.recovery import recover
from rollcheck.targets.codex.target import CodexTarget

STEPS = [
    *(Turn(), Turn(tools=1), Compact(), Turn(), Restart(), Turn(overflow="tool")),
    *(Fork(), Turn(tools=1), Revert(), Turn(), Restart(), Turn(tools=1)),
]


class Meter:
    def __init__(self, target):
        self.target, self.totals = target, Counter()

    def now(self):
        own = time.process_time()
        return Counter(wall=time.monotonic(), cpu=own + self.target.cpu_seconds, harness=own)

    @contextmanager
    def measuring(self, side):
        before = self.now()
        yield
        for name, value in self.now().items():
            self.totals[side, name] += value - before[name]


def lenient(target, select=iter):
    """It judges everything and reports nothing, so that Codex's known faults cut no check short."""
    execution = Execution(target.open(), Coverage(target.claims), select)
    execution.checker.goes_on = True
    return closing(execution)


def rerun(target, steps, strike):
    """Like the check of an image, only the thread that was struck takes turns."""
    with lenient(target) as execution:
        execution.run(*steps[:-1], Crash(steps[-1], strike.at))
        recover(execution.runner, execution.model.followed[-1:])


def main(binary, length, sample):
    steps, points, sampled = list(islice(cycle(STEPS), length)), 0, 0

    def select(crashes):
        nonlocal points, sampled
        for crash in crashes:
            strike = crash.crash.strike
            if strike.effect != "kill" or strike.cut != "nothing":
                continue
            points += 1
            if points % sample == sample // 2:
                sampled += 1
                with meter.measuring("images"):
                    yield crash
                with meter.measuring("reruns"):
                    rerun(target, steps[: len(crash.swept.before.checker.steps)], strike)

    with closing(CodexTarget(binary)) as target:
        meter = Meter(target)
        with meter.measuring("all"), lenient(target, select) as execution:
            execution.run(*map(Sweep, steps))
            execution.runner.stop("kill")
            check_copies(execution.runner, select)

    totals, cost = meter.totals, {}
    for name in ("wall", "cpu", "harness"):
        recording = totals["all", name] - totals["images", name] - totals["reruns", name]
        cost["images", name] = totals["images", name] / sampled + recording / points
        cost["reruns", name] = totals["reruns", name] / sampled
    print(f"{length} steps, {sampled} of {points} points, load {os.getloadavg()[0]:.1f}")
    for side in ("images", "reruns"):
        wall, cpu, harness = (cost[side, name] for name in ("wall", "cpu", "harness"))
        print(f"{side}: {1 / wall:.2f} states/s, {cpu:.3f} CPU s each, harness {harness / cpu:.0%}")
    ratios = [cost["reruns", name] / cost["images", name] for name in ("wall", "cpu")]
    print("images are {:.1f} times as fast, and {:.1f} times as cheap in CPU".format(*ratios))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("binary", nargs="?")
    parser.add_argument("--length", type=int, default=12, help="steps in the scenario")
    parser.add_argument("--sample", type=int, default=12, help="check one point in so many")
    main(**vars(parser.parse_args()))
