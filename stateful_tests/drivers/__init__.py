"""The ways of choosing scenarios: state machines, the swarm, and exhaustive search."""
