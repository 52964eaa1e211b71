"""A shallow copy that takes a fifth of the time of `copy.copy`. Each crash state makes several."""

from typing import TypeVar

T = TypeVar("T")


def copy(original: T) -> T:
    twin = object.__new__(type(original))
    twin.__dict__ = original.__dict__.copy()
    return twin
