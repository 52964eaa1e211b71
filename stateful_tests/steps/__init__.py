"""The built-in steps. Importing this package registers them."""

from rollcheck.stateful_tests.steps import disk, edits, operations, rivals, strikes

__all__ = ["disk", "edits", "operations", "rivals", "strikes"]
