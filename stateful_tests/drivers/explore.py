"""`explore`: every scenario within a bound, shortest first.

The bound: at most `depth` steps, of which at most `faults` are faults; the newest thread; each
step's common arguments; and for a fault, every await point that its call really passes there.
A crash is one fault, and is followed by the closing recovery. Scenarios that lead to equal
storage, session and model are one state, and are continued once.
"""

from collections.abc import Hashable, Iterator
from contextlib import closing, suppress
from functools import partial

from rollcheck.faults.deaths import Crash, PowerLoss, Sweep
from rollcheck.model.errors import HarnessError
from rollcheck.model.step import Step
from rollcheck.stateful_tests.choosing.chooser import every
from rollcheck.stateful_tests.choosing.novelty import Novelty
from rollcheck.stateful_tests.run import Run
from rollcheck.stateful_tests.running.checker import Violated
from rollcheck.stateful_tests.running.execution import Execution

DEATHS: dict[type[Step], str] = {Crash: "kill", PowerLoss: "power-loss"}  # Sweeps stand for these.


class Explorer:
    def __init__(self, run: Run, faults: int) -> None:
        if "fingerprint" not in run.menu.capabilities:
            raise HarnessError(f"{run.spec} cannot be explored: its state cannot be hashed")
        self.run, self.faults = run, faults
        self.seen: set[Hashable] = set()
        self.images = Novelty(0, 1e9, run.coverage)
        self.sweeps = any(kind in run.menu.kinds for kind in (Sweep, *DEATHS))
        run.menu.nesting = 1

    def explore(self, depth: int) -> None:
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
            run.states.append(len(level))
            if run.triage.violations:
                break
        for kind, effect in DEATHS.items():
            struck = (n for point, n in run.coverage.points.items() if point.split()[0] == effect)
            run.coverage.steps[kind.name] = sum(struck)

    def moves(self, prefix: list[Step]) -> Iterator[Step]:
        menu = self.run.menu
        menu.rehearse_after(prefix)
        for kind in menu.kinds:
            if kind.strikable or (kind.fault and self.spare(prefix) > 0 and not kind.deadly):
                yield from every(partial(menu.choose, kind))

    def spare(self, steps: list[Step]) -> int:
        return self.faults - sum(step.fault for step in steps)

    def reaches_new_state(self, steps: list[Step]) -> bool:
        run, spare, new = self.run, self.spare(steps), False
        if self.sweeps and spare > 0 and steps[-1].sweepable:
            steps = [*steps[:-1], Sweep(steps[-1])]
        execution = Execution(run.target.open(), run.coverage, self.images.select)
        with closing(execution), suppress(Violated):
            execution.run(*steps)
            stale = spare > 0 and [*execution.runner.observer.projections][-1:]
            stores = [store.fingerprint() for store in execution.runner.stores]
            key = hash((spare, *stores, execution.model.fingerprint(), str(stale)))
            if key not in self.seen:
                self.seen.add(key)
                execution.finish()
                new = True
        run.note(steps, execution.violated)
        return new
