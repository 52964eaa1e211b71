"""Makes a failing scenario as small as it will go, for every driver."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import attrs

from rollcheck.model.causes import Cause
from rollcheck.model.step import STEPS, Step
from rollcheck.stateful_tests.operations import Compact, Repeat, Restart, Turn
from rollcheck.stateful_tests.running.checker import Violated

S = TypeVar("S", bound=Step)


class Shrunk(NamedTuple):
    violated: Violated
    whole: bool  # There was time to try everything.
    routes: list[Violated]  # As short, and with as few faults.

    @property
    def cause(self) -> Cause:
        return self.violated.cause._replace(firm=self.whole)


def shrink(
    violated: Violated, attempt: Callable[[list[Step]], Violated | None], seconds: float
) -> Shrunk:
    """The smallest scenario that still fails in the same way."""
    found, deadline = [violated], time.monotonic() + seconds

    def fails(steps: list[Step]) -> list[Step] | None:
        if (again := attempt(steps)) and _alike(again, found[-1]):
            found.append(again)
            return again.steps
        return None

    ways = _unrepeated, _last_alone, shorter, partial(_fewer, {}), _simpler
    smallest(violated.steps, fails, ways, seconds)
    whole = time.monotonic() < deadline
    routes = [each for each in found[::-1] if whole and _size(each) == _size(found[-1])]
    return Shrunk(found[-1], whole, routes)


def _size(violated: Violated) -> list[int]:
    return [len(list(step.chain())) for step in violated.steps]


def smallest(
    steps: list[S],
    fails: Callable[[list[S]], list[S] | None],
    ways: Sequence[Callable[[Sequence[S], int], Iterator[list[S]]]],
    seconds: float = math.inf,
) -> list[S]:
    """Keep any simpler steps that fail, until none do. `fails` gives those that it took.

    Each of the `ways` offers simpler steps for one place.
    """
    deadline, tried, before = time.monotonic() + seconds, {tuple(steps)}, None
    while steps != before:
        before = steps
        for simplify in ways:
            place = 0
            while place < len(steps):
                for simpler in simplify(steps, place):
                    if time.monotonic() > deadline:
                        return steps
                    if tuple(simpler) not in tried:
                        tried.add(tuple(simpler))
                        if (failing := fails(simpler)) is not None:
                            steps = failing
                            break
                else:
                    place += 1
    return steps


def _alike(found: Violated, original: Violated) -> bool:
    """Another symptom is another bug, unless one fault shows it with less, wherever it falls."""
    symptom = original.symptom
    for other in (breach.symptom for breach in found.broken.values()):
        if {*other.names} & {*symptom.names} or (other.error and symptom.error):
            return True
    simpler = found.cause.facts < original.cause.facts or not found.steps
    anywhere = not any(harm.inside for harm in found.harms)
    return simpler and anywhere and bool({*found.faults} & {*original.faults} - {"kill"})


def _unrepeated(steps: Sequence[Step], place: int) -> Iterator[list[Step]]:
    """Size seldom matters, and it makes every other attempt slow."""
    if isinstance(step := steps[place], Repeat):
        yield [*steps[:place], *step.round(), *steps[place + 1 :]]


def _last_alone(steps: Sequence[Step], place: int) -> Iterator[list[Step]]:
    """The step that failed is often enough."""
    if place == 0 and len(steps) > 2:
        yield from ([steps[-1]], [Turn(), steps[-1]])


def shorter(steps: Sequence[S], place: int) -> Iterator[list[S]]:
    left = len(steps) - place
    for size in sorted({left, left // 2, left // 4, min(left, 2), 1} - {0}, reverse=True):
        yield [*steps[:place], *steps[place + size :]]


def _fewer(too_few: dict[Step, int], steps: Sequence[Step], place: int) -> Iterator[list[Step]]:
    """Bisects a repeat. It is asked for more only if what it gave has passed."""
    if isinstance(step := steps[place], Repeat):
        before, after, sort = steps[:place], steps[place + 1 :], attrs.evolve(step, times=2)
        while (low := too_few.get(sort, 1)) + 1 < step.times:
            middle = (low + step.times) // 2
            yield [*before, attrs.evolve(step, times=middle), *after]
            too_few[sort] = middle
        if step.times <= 3:
            yield [*before, *step.round() * step.times, *after]


def _simpler(steps: Sequence[Step], place: int) -> Iterator[list[Step]]:
    step = steps[place]
    plain = [] if isinstance(step, Turn | Restart) else [Turn(), Restart()]
    for simpler in (*plain, *_variants(step)):
        yield [*steps[:place], simpler, *steps[place + 1 :]]
    if place == 0 and isinstance(getattr(step, "during", None), Compact):  # It takes a turn first.
        yield [Turn(), attrs.evolve(step, **{"during": Turn()}), *steps[1:]]


def _variants(step: Step) -> Iterator[Step]:
    changed = step.changed()
    during = changed.pop("during", None)
    kinds = step.arguments
    if during:
        yield during
    yield from step.milder()
    if "during" in kinds:  # It may only have brought about one of the operations that it names.
        yield from (STEPS[name]() for name in kinds["during"].common)
    plain = {name: kinds[name].common[0] for name in changed if kinds[name].kind == "choice"}
    if len(plain) > 1:
        yield attrs.evolve(step, **plain)
    for name, value in changed.items():
        if name in plain:
            yield attrs.evolve(step, **{name: plain[name]})
        elif kinds[name].kind == "point" and "#" in value:
            yield attrs.evolve(step, **{name: value.partition("#")[0]})
    if during:
        for simpler in (*([] if isinstance(during, Turn) else [Turn()]), *_variants(during)):
            yield attrs.evolve(step, **{"during": simpler})
