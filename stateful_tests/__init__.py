"""Running the checks: the runner, steps, drivers and targets."""

import rollcheck.model.codex.invariants  # noqa: F401
