"""The commands that run scenarios: check, fuzz, explore and replay."""
