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
from rollcheck.stateful_tests.machines import SETTINGS, Leave, machine
from rollcheck.stateful_tests.running.checker import Coverage, Violated
from rollcheck.stateful_tests.running.recovery import recover
from rollcheck.targets.reference import ReferenceTarget

CRASHES = ("crash", "power-loss", "kill")


def crash_state(store):
    return hash((*sorted(store.storage.files().items()), store.save_projection()))


def baseline(store, seed, cpu_limit):
    """Returns CPU seconds used, distinct crash states checked, and whether it found a bug."""
    started, states, killed = time.process_time(), set(), False

    def listener(steps, failure):
        nonlocal killed
        killed = failure is not None
        if killed or time.process_time() - started > cpu_limit:
            raise Leave

    with closing(ReferenceTarget("baseline", store, real_files=True)) as target:
        menu = Menu(target, [kind for kind in fault_kinds() if kind != "crash-sweep"])
        coverage = Coverage(target.claims)

        class ByHand(machine("interleaved", menu, coverage, listener)):
            def perform(self, step):
                runner = self.runner
                if step is None and not self.failure:  # The closing recovery is one too.
                    states.add(crash_state(runner.store))
                super().perform(step)
                if step and step.name in CRASHES and not self.failure:
                    states.add(crash_state(runner.store))
                    try:
                        recover(runner, runner.threads[-1:])
                    except Violated:
                        listener(self.done, True)

        settings = hypothesis.settings(
            SETTINGS, max_examples=10**6, database=None, phases=[hypothesis.Phase.generate]
        )
        with suppress(Leave):
            run_state_machine_as_test(hypothesis.seed(seed)(ByHand), settings=settings)
    return time.process_time() - started, len(states), killed
