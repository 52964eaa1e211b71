"""The unmodified Codex binary as a target, driven over `codex app-server`."""
