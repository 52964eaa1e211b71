"""Crash states per second on Codex: from one traced run, and by running again for each kill.

    python benchmarks/codex_images.py [BINARY] [--length STEPS] [--sample N]

Both sides check the same kills in the same way, in turns so that they share the machine's load.
Those kills are a sample of the scenario's points, so the traced side pays that share of its one
recording. The harness's CPU includes strace and the launcher of each process.
"""

import argparse
import os
import time
from collections import Counter
from contextlib import closing, contextmanager
from itertools import cycle, islice

from rollcheck.faults.tracing.strace import Strace
from rollcheck.stateful_tests.judge import Judge
from rollcheck.stateful_tests.runner import Runner
from rollcheck.stateful_tests.steps.operations import Compact, Fork, Restart, Revert, Turn
from rollcheck.stateful_tests.steps.strikes import Crash, Sweep
from rollcheck.stateful_tests.targets.child import Child
from rollcheck.stateful_tests.targets.codex.target import CodexTarget

STEPS = [
    *(Turn(), Turn(tools=1), Compact(), Turn(), Restart(), Turn(overflow="tool")),
    *(Fork(), Turn(tools=1), Revert(), Turn(), Restart(), Turn(tools=1)),
]


class Meter:
    def __init__(self):
        self.totals = Counter()
        self.helpers = 0.0  # CPU seconds of the harness's own child processes.
        release, close = Child.release, Strace.close

        def released(child):
            self.helpers += cpu_of(child.process.pid)
            release(child)

        def closed(strace):
            self.helpers += cpu_of(strace.process.pid)
            close(strace)

        Child.release, Strace.close = released, closed

    def now(self):
        own = time.process_time()
        total = own + sum(os.times()[2:4])
        return Counter(wall=time.monotonic(), cpu=total, harness=own + self.helpers)

    @contextmanager
    def measuring(self, side):
        before = self.now()
        yield
        for name, value in self.now().items():
            self.totals[side, name] += value - before[name]


def cpu_of(pid):
    with open(f"/proc/{pid}/schedstat") as file:
        return int(file.read().split()[0]) / 1e9


class Lenient(Judge):
    """Judges everything and reports nothing, so that Codex's known faults cut no check short."""

    def breaches(self, seen, held):
        super().breaches(seen, held)
        return []


def rerun(target, steps, strike):
    """Like the check of an image, it recovers only the thread that was struck."""
    with closing(Runner(target.open(), Lenient(target.profile))) as runner:
        for step in steps[:-1]:
            runner.run(step)
        runner.run(Crash(steps[-1], strike.at))
        runner.recover_twice(runner.threads[-1:])


def main(binary, length, sample):
    meter, points, sampled, done = Meter(), 0, 0, []

    def select(runner, images):
        nonlocal points, sampled
        for image in images:
            if image.strike.effect != "kill" or image.strike.cut != "nothing":
                continue
            points += 1
            if points % sample == sample // 2:
                sampled += 1
                with meter.measuring("images"):
                    yield image
                with meter.measuring("reruns"):
                    rerun(target, done, image.strike)

    with (
        closing(CodexTarget(binary)) as target,
        meter.measuring("all"),
        closing(Runner(target.open(), Lenient(target.profile), select)) as runner,
    ):
        for step in islice(cycle(STEPS), length):
            done.append(step)
            runner.run(Sweep(step))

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
