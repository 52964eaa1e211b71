"""A campaign's behaviours over time, as a line in a box of 100 by 100."""

from typing import NamedTuple

from rollcheck.model.results import Result


class Chart(NamedTuple):
    points: str  # For an SVG polyline.
    seconds: float
    behaviours: int
    seconds_last_new: float


def chart(result: Result) -> Chart | None:
    if not result.progress:
        return None
    samples = sorted(result.progress)
    top = max(count for _, count in samples)
    end = max(result.seconds, samples[-1][0])
    corners = dict.fromkeys(
        f"{100 * seconds / (end or 1):.1f},{100 - 100 * count / (top or 1):.1f}"
        for seconds, count in [(0.0, 0), *samples, (end, samples[-1][1])]
    )
    last_new = next(seconds for seconds, count in samples if count == top)
    return Chart(" ".join(corners), end, top, last_new)
