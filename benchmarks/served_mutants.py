"""Which mutants die over the protocol: python benchmarks/served_mutants.py [NAME...]

A search over the protocol is a thousand times slower than one in process. So each mutant is
hunted in process with only the steps, points and views that an adapter offers, and each scenario
that kills it there is then run on `served:NAME`. Only that run counts.
"""

import sys
from contextlib import closing

from rollcheck.faults.deaths import Crash, PowerLoss, Sweep
from rollcheck.faults.mutants import MUTANTS
from rollcheck.stateful_tests.choosing.menu import Menu
from rollcheck.stateful_tests.drivers.corpus import Corpus
from rollcheck.stateful_tests.drivers.fuzz import Fuzzer
from rollcheck.stateful_tests.run import Options, Run
from rollcheck.stateful_tests.running.execution import execute
from rollcheck.stateful_tests.triage.shrinker import shrink
from rollcheck.targets import load_target

STEPS_MAX = 12_000
TRIES_MAX = 15
POINTS = ("log.append", "log.sync", "log.rename", "db.commit", "model.", "hook", "event")
RACE = "needs a second projector beside the writer, which only the simulated scheduler runs"
INVISIBLE = {
    "position-not-rechecked": RACE,
    "position-checked-outside": RACE,
    "unsynced-lines-projected": RACE,
    "partial-line-consumed": RACE,
}


class OutsideMenu(Menu):
    def points(self, shape):
        return {at: count for at, count in super().points(shape).items() if at.startswith(POINTS)}


class Hunt(Run):
    def __init__(self, name, capabilities):
        simulated = load_target(f"mutant:{name}")
        simulated.claims = simulated.claims._replace(capabilities=capabilities)
        super().__init__("fuzz", name, simulated, Options(steps=STEPS_MAX))
        self.menu, self.name, self.tried, self.kill = OutsideMenu(simulated), name, set(), None

    @property
    def over(self):
        return self.kill or len(self.tried) >= TRIES_MAX or self.used >= 1

    def note(self, steps, failure):
        self.steps += len(steps)
        if failure:
            *first, last = steps = shrink(failure, self.witness.attempt, 5).violated.steps
            if tuple(steps) not in self.tried:
                self.tried.add(tuple(steps))
                with closing(load_target(f"served:{self.name}")) as served:
                    self.kill = execute(served, steps)
                    # An image of a simulated sweep may be named by a point that no process passes.
                    if not self.kill and isinstance(last, Crash | PowerLoss):
                        self.kill = execute(served, [*first, Sweep(last.during)])


def main(names):
    killed = 0
    with closing(load_target("served")) as reference:
        for name in names:
            if name in INVISIBLE:
                print(f"{name:<34}NOT VISIBLE: {INVISIBLE[name]}")
                continue
            hunt = Hunt(name, reference.claims.capabilities)
            fuzzer = Fuzzer(hunt, Corpus(None), "", hunt.effort.fuzz_sizes)
            while not hunt.over:
                fuzzer.try_one()
            if hunt.kill is None:
                verdict = f"SURVIVED, with {len(hunt.tried)} scenarios tried over the protocol"
            elif execute(reference, hunt.kill.steps):
                verdict = f"FALSE ALARM, on the reference too: {hunt.kill}"
            else:
                killed += 1
                verdict = f"{hunt.kill.invariant:<28}{'; '.join(map(str, hunt.kill.steps))}"
            print(f"{name:<34}{verdict}", flush=True)
    print(f"{killed} of {len(names)} killed")


if __name__ == "__main__":
    main(sys.argv[1:] or list(MUTANTS))
