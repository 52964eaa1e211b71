"""Codex's log format: its records, their folds and their invariants. The rest of the model never
imports this, and a store that declares no `rollout` never meets it.
"""
