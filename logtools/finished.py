"""Driving the reference's coroutines with no event loop."""

from collections.abc import Coroutine
from typing import Any

from rollcheck.impl.ports import T


def finished(coroutine: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine whose ports never really wait."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    raise AssertionError("a port waited")
