"""The invariants. Importing this package registers the built-in ones."""

from rollcheck.model.invariants import calls, compaction, history, log, misuse, projection, turns
from rollcheck.model.invariants.registry import INVARIANTS, Compare, invariant

__all__ = [
    "INVARIANTS",
    "Compare",
    "calls",
    "compaction",
    "history",
    "invariant",
    "log",
    "misuse",
    "projection",
    "turns",
]
