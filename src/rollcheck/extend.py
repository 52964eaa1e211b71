"""What a plugin needs to add a step, fault, invariant or mutant."""

from rollcheck.faults.mutants import mutant
from rollcheck.model import observations
from rollcheck.model.invariants import Compare, invariant
from rollcheck.stateful_tests.runner import Runner
from rollcheck.stateful_tests.step import Step, choice, operation, point, step
from rollcheck.stateful_tests.steps.edits import edit_log
from rollcheck.stateful_tests.steps.operations import thread_choice
from rollcheck.stateful_tests.steps.strikes import inject

__all__ = [
    "Compare",
    "Runner",
    "Step",
    "choice",
    "edit_log",
    "inject",
    "invariant",
    "mutant",
    "observations",
    "operation",
    "point",
    "step",
    "thread_choice",
]
