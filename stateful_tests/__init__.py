"""Running the checks: the runner, steps, drivers and targets."""
