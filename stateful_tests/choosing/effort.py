"""How freely a search spends steps and images. It depends only on what a step costs."""

from collections.abc import Container
from typing import NamedTuple

CHEAP_SECONDS = 0.02


class Sizes(NamedTuple):
    """How large a few scenarios get. Each is just past a round number."""

    turns: int  # Of two messages, in one history.
    windows: int
    threads: int
    depth: int  # Of a lineage, and the forks of one thread.
    apart: int  # Steps between two of them.


class Effort(NamedTuple):
    examples: int  # Of each machine under pytest.
    candidates: int  # Steps that are weighed for each one that is run.
    longest: int  # Steps of a fresh scenario. Shrinking costs the square.
    stutter: int  # How often it now and then repeats a step of any kind.
    surveyed: float  # The share of scenarios that come from the survey of error paths.
    check_images: float  # Crash images for each step of a `check`,
    fuzz_images: float  # and of a campaign,
    opening_steps: int  # after this many, which find most bugs of logic and get few images.
    idle_sweeps: float  # How readily a new sort of call is swept when no image is due.
    # Another bug can hide behind a likely cause, so these of its failures are shrunk anyway:
    second_looks: Container[int]
    then_every: int
    check_sizes: Sizes
    fuzz_sizes: Sizes


LAVISH = Effort(
    examples=100,
    candidates=4,
    longest=14,
    stutter=17,
    surveyed=0.4,
    check_images=0.16,
    fuzz_images=12,
    opening_steps=3000,
    idle_sweeps=0.7,
    second_looks=range(8),
    then_every=16,
    check_sizes=Sizes(turns=260, windows=66, threads=260, depth=66, apart=600),
    fuzz_sizes=Sizes(turns=515, windows=260, threads=520, depth=130, apart=1200),
)
THRIFTY = Effort(  # An image of a real program costs as much as ten steps.
    examples=25,
    candidates=12,
    longest=8,
    stutter=2,
    surveyed=0,
    check_images=0.15,
    fuzz_images=0.5,
    opening_steps=0,
    idle_sweeps=0,
    second_looks=(4, 16),
    then_every=64,
    check_sizes=Sizes(turns=130, windows=12, threads=27, depth=12, apart=12),
    fuzz_sizes=Sizes(turns=515, windows=102, threads=102, depth=34, apart=200),
)


def effort_for(step_seconds: float) -> Effort:
    return LAVISH if step_seconds < CHEAP_SECONDS else THRIFTY
