"""What a plugin needs to add a step, fault, invariant or mutant."""

from rollcheck.extend import observations
from rollcheck.faults import damage
from rollcheck.faults.edits import edit_log
from rollcheck.faults.errors import inject
from rollcheck.faults.mutants import mutant
from rollcheck.model.calls import Strike
from rollcheck.model.invariants import Compare, invariant
from rollcheck.model.records import Json
from rollcheck.model.runner import Runner
from rollcheck.model.step import Step, choice, operation, point, step, thread_choice

__all__ = [
    "Compare",
    "Json",
    "Runner",
    "Step",
    "Strike",
    "choice",
    "damage",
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
