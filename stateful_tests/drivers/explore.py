"""`explore`: every scenario within a bound, shortest first.

The bound: at most `depth` steps, of which at most `faults` are faults; the newest thread; each
step's common arguments; and for a fault, every await point that its call really passes there.
A crash is one fault, and is followed by the closing recovery. Scenarios that lead to equal
storage, session and model are one state, and are continued once.
"""

from collections.abc import Hashable, Iterator
from contextlib import closing
from functools import partial

from rollcheck.faults.deaths import Crash, PowerLoss, Sweep
from rollcheck.model.errors import HarnessError
from rollcheck.model.results import Result
from rollcheck.model.step import CALLS, Step
from rollcheck.stateful_tests.choosing.chooser import every
from rollcheck.stateful_tests.choosing.novelty import Novelty
from rollcheck.stateful_tests.run import Run, require_core
from rollcheck.stateful_tests.running.checker import Violated
from rollcheck.stateful_tests.running.execution import failure_of
from rollcheck.stateful_tests.running.runner import Runner


class Explorer:
    def __init__(self, run: Run, faults: int) -> None:
        if "fingerprint" not in run.menu.capabilities:
            raise HarnessError(
                f"{run.result.target} cannot be explored: its state cannot be hashed"
            )
        self.run, self.faults = run, faults
        self.seen: set[Hashable] = set()
        self.images = Novelty(0, images_per_step=1e9)
        self.sweeps = any(kind in run.menu.kinds for kind in (Sweep, Crash, PowerLoss))
        run.menu.nesting = 1

    def explore(self, depth: int) -> Result:
        run = self.run
        level: list[list[Step]] = [[]]
        for done in range(depth):
            following = []
            for place, prefix in enumerate(level):
                run.share = (done + place / len(level)) / depth
                for step in self.moves(prefix):
                    if self.reaches_new_state([*prefix, step]):
                        following.append([*prefix, step])
            level = following
            run.result.states.append(len(level))
            if run.result.violations:
                break
        # Sweeps stand for these two faults.
        for kind, effect in (Crash, "kill "), (PowerLoss, "power-loss "):
            struck = (n for point, n in run.judge.points.items() if point.startswith(effect))
            run.judge.steps[kind.name] = sum(struck)
        return require_core(run.finish(), run.options)

    def moves(self, prefix: list[Step]) -> Iterator[Step]:
        menu = self.run.menu
        menu.rehearse_after(prefix)
        for kind in menu.kinds:
            if kind.fault:
                wanted = self.spare(prefix) > 0 and kind not in (Sweep, Crash, PowerLoss)
            else:
                wanted = kind.name in CALLS
            if wanted:
                yield from every(partial(kind.choose, menu=menu))

    def spare(self, steps: list[Step]) -> int:
        return self.faults - sum(step.fault for step in steps)

    def reaches_new_state(self, steps: list[Step]) -> bool:
        run, last, spare = self.run, steps[-1], self.spare(steps)
        if self.sweeps and spare > 0 and last.sweepable:
            steps = [*steps[:-1], Sweep(last)]
        new, failure = False, None
        with closing(Runner(run.target.open(), run.judge, self.images.select)) as runner:
            try:
                for step in steps:
                    runner.run(step)
                key = hash((spare, fingerprint(runner), spare > 0 and runner.projections[-1]))
                if key not in self.seen:
                    self.seen.add(key)
                    runner.settle()
                    new = True
            except Violated as violated:
                failure = failure_of(steps, violated)
        run.note(steps, failure)
        return new


def fingerprint(runner: Runner) -> Hashable:
    threads = [
        (
            frozenset(t.live),
            frozenset(t.behind),
            t.loaded,
            t.established,
            t.current,
            t.damaged,
            t.untold,
            t.failed,
        )
        for t in runner.threads
    ]
    return runner.site.fingerprint(), runner.turns, runner.interrupted, runner.sync_failed, *threads
