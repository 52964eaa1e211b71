"""From failed scenarios to violations: one for each cause, shrunk, and known or new."""
