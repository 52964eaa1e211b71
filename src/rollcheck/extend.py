"""What a plugin needs to add a step, fault, invariant or mutant."""

from rollcheck.faults.deaths import inject
from rollcheck.faults.edits import edit_log
from rollcheck.faults.mutants import mutant
from rollcheck.model import observations
from rollcheck.model.invariants import Compare, invariant
from rollcheck.model.step import Step, choice, operation, point, step
from rollcheck.stateful_tests.operations import thread_choice
from rollcheck.stateful_tests.running.runner import Runner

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
