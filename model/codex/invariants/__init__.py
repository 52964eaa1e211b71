"""The invariants of Codex's format. Importing this package registers them."""

from rollcheck.model.codex.invariants import compaction, log, rows, turns

__all__ = ["compaction", "log", "rows", "turns"]
