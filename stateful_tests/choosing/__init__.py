"""Which steps a target can run, and which of them to run next."""
