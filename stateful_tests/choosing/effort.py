"""How freely a search spends steps and images. It depends only on what a step costs."""

from collections.abc import Container
from typing import NamedTuple

CHEAP_SECONDS = 0.02


class Effort(NamedTuple):
    candidates: int  # Steps that are weighed for each one that is run.
    longest: int  # Steps of a fresh scenario. Shrinking costs the square.
    check_images: float  # Crash images for each step of a `check`,
    fuzz_images: float  # and of a campaign,
    opening_steps: int  # after this many, which find most bugs of logic and get few images.
    idle_sweeps: float  # How readily a new sort of call is swept when no image is due.
    # Another bug can hide behind a likely cause, so these of its failures are shrunk anyway:
    second_looks: Container[int]
    then_every: int


LAVISH = Effort(4, 14, 0.85, 12, 3000, 0.7, range(8), 16)
THRIFTY = Effort(12, 8, 0.15, 0.5, 0, 0, (4, 16), 64)  # An image costs as much as ten steps.


def effort_for(step_seconds: float) -> Effort:
    return LAVISH if step_seconds < CHEAP_SECONDS else THRIFTY
