"""The error that is never a verdict on a target, and the hint that follows a wrong name."""


class HarnessError(Exception):
    """Wrong use, unreadable input, or a failed harness or adapter. The message names the cause."""


class Unsupported(HarnessError):
    """The target lacks a capability that a scenario needs."""


def suggestion(given: str, allowed: list[str], otherwise: str = "") -> str:
    """What to say after a name that is not allowed. With none close, all are listed by default."""
    import difflib  # Every process of an adapter imports this module.

    if close := difflib.get_close_matches(given, allowed, 1):
        return f"did you mean {close[0]!r}?"
    return otherwise or f"expected {', '.join(allowed)}"
