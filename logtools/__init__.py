"""Reading stored Codex logs: the audit, `reconstruct`, `project`, and test vectors."""
