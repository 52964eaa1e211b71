"""How a contract is declared.

A contract is a function that calls the code it is about and returns whether a claim held. Its
docstring has the claim, then CrossHair's `pre:` and `post:` lines. It reaches that code through
a module or class attribute, so that a mutant can be put in its place: a contract that no mutant
can break says nothing about the code.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

Check = TypeVar("Check", bound=Callable[..., bool])


class Mutant(NamedTuple):
    """`wrong` takes the place of `owner.attribute`. Its docstring names the mistake."""

    owner: object
    attribute: str
    wrong: object

    @property
    def mistake(self) -> str:
        return opening(self.wrong)


class Contract(NamedTuple):
    check: Callable[..., bool]
    bound: str
    mutants: tuple[Mutant, ...]

    @property
    def name(self) -> str:
        return self.check.__name__.replace("_", "-")

    @property
    def claim(self) -> str:
        return opening(self.check)


CONTRACTS: list[Contract] = []


def contract(bound: str, mutant: Mutant, *more: Mutant) -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        CONTRACTS.append(Contract(check, bound, (mutant, *more)))
        return check

    return register


def opening(documented: object) -> str:
    return " ".join((documented.__doc__ or "").partition("\n\n")[0].split())
