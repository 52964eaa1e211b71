"""What is right: shared types, the pure specification and the invariants."""
