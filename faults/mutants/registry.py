"""How a mutant is declared: a subclass of one piece of the reference, with a docstring."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from rollcheck.impl.projector import Projector
from rollcheck.impl.reducer import Cursor
from rollcheck.impl.store import Store
from rollcheck.model.errors import HarnessError, suggestion

Piece = TypeVar("Piece", bound=type)


class Mutant(NamedTuple):
    name: str
    mistake: str
    breaks: str  # An invariant that kills it with no help from any other.
    hard: bool  # It takes two faults, or a particular interleaving.
    store: type[Store]


MUTANTS: dict[str, Mutant] = {}


def mutant(name: str, breaks: str, hard: bool = False) -> Callable[[Piece], Piece]:
    def register(piece: Piece) -> Piece:
        if name in MUTANTS:
            raise ValueError(f"there is already a mutant named {name}")
        mistake = " ".join((piece.__doc__ or "").split())
        MUTANTS[name] = Mutant(name, mistake, breaks, hard, store_with(piece))
        return piece

    return register


def store_with(piece: type) -> type[Store]:
    if issubclass(piece, Store):
        return piece
    if issubclass(piece, Cursor):
        piece = type(piece.__name__, (Projector,), {"cursor": piece})
    for slot, original in vars(Store).items():
        if isinstance(original, type) and issubclass(piece, original):
            return type(piece.__name__, (Store,), {slot: piece})
    raise TypeError(f"{piece.__name__} subclasses no piece of the reference")


def mutant_named(name: str) -> Mutant:
    if name not in MUTANTS:
        hint = suggestion(name, list(MUTANTS), "`rollcheck list mutants` names them")
        raise HarnessError(f"unknown mutant {name!r}: {hint}")
    return MUTANTS[name]
