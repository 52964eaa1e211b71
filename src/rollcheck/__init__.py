"""Crash testing and conformance for the conversation stores of AI agents."""
