"""Running one scenario, and checking all that the store shows on the way."""
