"""A target: an implementation, which opens stores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from rollcheck.faults.storage.base import Disturbed
from rollcheck.faults.storage.images import Image
from rollcheck.model.claims import Claims
from rollcheck.model.errors import HarnessError
from rollcheck.targets.store import Store

T = TypeVar("T")
ATTEMPTS_MAX = 20


class Target(ABC):
    claims: Claims
    # Of one core. It is measured once and not at run time, so that a seed always means the same.
    step_seconds: float
    steps_budget = 150  # Steps of a default `check`.
    images_budget = 0  # For each of its fixed sweeps, beside the first of each family.
    repeatable = False  # Equal steps always give equal results.
    limits: Sequence[str] = ()  # What this machine keeps the harness from doing to it.

    @property
    def cpu_seconds(self) -> float:
        """Of its own processes."""
        return 0

    @abstractmethod
    def open(self) -> Store:
        """A new store, on empty storage."""

    def restored(self, image: Image, origin: Path) -> Store:
        """A new store on an image that another run took at `origin`. Not if it is repeatable."""
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027
        """Release whatever its stores share."""


def undisturbed(attempt: Callable[[], T]) -> T:
    """Try again for as long as the harness itself spoils the attempt."""
    for _ in range(ATTEMPTS_MAX):
        with suppress(Disturbed):
            return attempt()
    raise HarnessError("signals interrupt the target too often: handle them with SA_RESTART")
