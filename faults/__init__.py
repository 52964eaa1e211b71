"""What can go wrong: simulated storage, scheduling, log damage and mutants."""
