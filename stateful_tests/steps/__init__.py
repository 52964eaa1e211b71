"""The built-in steps. Importing this package registers them."""

from rollcheck.stateful_tests.steps import (
    adapters,
    disk,
    edits,
    misuse,
    operations,
    rivals,
    sketches,
    strikes,
)

__all__ = ["adapters", "disk", "edits", "misuse", "operations", "rivals", "sketches", "strikes"]
