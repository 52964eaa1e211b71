"""The checking. Start with `machines`, the Hypothesis state machines.

operations   the steps that users take. The faults are in `rollcheck.faults`.
running      one scenario, from its steps to its verdict
choosing     which steps a target can run, and which to run next
triage       from failed scenarios to violations
drivers      check, fuzz, explore and replay, each of which makes one `run`
scenario     steps as files. The saved ones are in `scenarios`.
"""

# These register the built-in steps and invariants.
from rollcheck.faults import deaths, edits, errors, retired, rivals, sketches, surroundings  # noqa: F401
from rollcheck.model.codex import invariants  # noqa: F401
from rollcheck.stateful_tests import operations  # noqa: F401
