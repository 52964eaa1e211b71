"""The harness that people would write by hand, to measure ours against.

It has the same reference, steps and invariants, as one Hypothesis machine on asyncio with real
files. A crash rule crashes once, and that crash state is checked in the same way as ours:
recovered, appended to twice, recovered again and judged.
"""

import time
from contextlib import closing, suppress

import hypothesis
from hypothesis.stateful import run_state_machine_as_test

from rollcheck.stateful_tests.choosing.menu import Menu, fault_kinds
from rollcheck.stateful_tests.machines import SETTINGS, InterleavedMachine, for_target
from rollcheck.stateful_tests.operations import Inspect
from rollcheck.stateful_tests.running.checker import Coverage, Violated
from rollcheck.stateful_tests.running.execution import Execution
from rollcheck.stateful_tests.running.recovery import recover
from rollcheck.targets.reference import FilesTarget

CRASHES = ("crash", "power-loss", "kill")


class Enough(KeyboardInterrupt):
    """Leaves Hypothesis at once. Anything else would count as the end of an example."""


def baseline(store, seed, cpu_limit):
    """Returns CPU seconds used, distinct crash states checked, and whether it found a bug."""
    started, states, killed = time.process_time(), set(), False

    class ByHand(Execution):
        def run(self, step):
            if not isinstance(step, Inspect):  # It would check a copy after every step.
                self.checked(super().run, step)
            if step.name in CRASHES:
                states.add(self.store.storage.image().state())
                self.checked(recover, self.runner, self.model.followed[-1:])

        def finish(self):
            if not self.over:
                states.add(self.store.storage.image().state())  # The closing recovery is one too.
                self.checked(super().finish)

        def checked(self, work, *arguments):
            nonlocal killed
            try:
                work(*arguments)
            except Violated:
                killed = True
            if killed or time.process_time() - started > cpu_limit:
                self.over = True
                raise Enough

    with closing(FilesTarget("baseline", store)) as target:
        menu = Menu(target, [kind for kind in fault_kinds() if kind != "crash-sweep"])
        coverage = Coverage(target.claims)
        machine = for_target(InterleavedMachine, menu, lambda: ByHand(target.open(), coverage))
        settings = hypothesis.settings(
            SETTINGS, max_examples=10**6, database=None, phases=[hypothesis.Phase.generate]
        )
        with suppress(Enough):
            run_state_machine_as_test(hypothesis.seed(seed)(machine), settings=settings)
    return time.process_time() - started, len(states), killed
