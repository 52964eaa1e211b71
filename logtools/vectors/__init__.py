"""Logs with their expected results, for programs that only read Codex logs."""
