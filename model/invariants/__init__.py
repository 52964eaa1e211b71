"""The invariants of any conversation store. Importing this package registers them."""

from rollcheck.model.invariants import calls, history, listing
from rollcheck.model.invariants.registry import INVARIANTS, Compare, invariant

__all__ = ["INVARIANTS", "Compare", "calls", "history", "invariant", "listing"]
