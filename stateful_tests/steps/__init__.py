"""The built-in steps. Importing this package registers them."""

from rollcheck.stateful_tests.steps import edits, operations, rivals, strikes

__all__ = ["edits", "operations", "rivals", "strikes"]
