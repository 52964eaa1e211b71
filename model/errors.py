"""The error that is never a verdict on a target."""


class HarnessError(Exception):
    """Wrong use, unreadable input, or a failed harness or adapter. The message names the cause."""


class Unsupported(HarnessError):
    """The target lacks a feature that a scenario needs."""
