"""Makes a failing scenario as small as it will go, for every driver."""

import time
from collections.abc import Callable, Iterator, Sequence

import attrs

from rollcheck.model.invariants import INVARIANTS
from rollcheck.model.observations import HistorySeen
from rollcheck.model.results import Breach
from rollcheck.model.step import Step
from rollcheck.stateful_tests.operations import Restart, Turn
from rollcheck.stateful_tests.running.execution import Failure
from rollcheck.stateful_tests.triage.causes import symptom


def shrink(
    failure: Failure, attempt: Callable[[list[Step]], Failure | None], seconds: float
) -> Failure:
    """Keep any smaller scenario that still fails in the same way, until none does."""
    deadline = time.monotonic() + seconds
    original = failure.breaches[0]
    tried = {tuple(failure.steps)}
    progress = True
    while progress:
        progress = False
        for simplify in (_shorter, _simpler):
            place = 0
            while place < len(failure.steps):
                for steps in simplify(failure.steps, place):
                    if time.monotonic() > deadline:
                        return failure
                    if tuple(steps) in tried:
                        continue
                    tried.add(tuple(steps))
                    found = attempt(steps)
                    if found and any(_alike(each, original) for each in found.breaches):
                        failure, progress = found, True
                        break
                else:
                    place += 1
    return failure


def _alike(one: Breach, other: Breach) -> bool:
    """A wrong history goes by the name of what last happened, which may be an idle step."""
    if one.invariant == other.invariant:
        return True
    histories = all(INVARIANTS[each.invariant].on is HistorySeen for each in (one, other))
    return histories and symptom(one) == symptom(other) != ""


def _shorter(steps: Sequence[Step], place: int) -> Iterator[list[Step]]:
    left = len(steps) - place
    if place == 0:  # The step that failed is often enough.
        yield from ([steps[-1]], [Turn(), steps[-1]]) if left > 2 else ()
    for size in sorted({left, left // 2, left // 4, min(left, 2), 1} - {0}, reverse=True):
        yield [*steps[:place], *steps[place + size :]]


def _simpler(steps: Sequence[Step], place: int) -> Iterator[list[Step]]:
    step = steps[place]
    plain = [] if isinstance(step, Turn | Restart) else [Turn(), Restart()]
    for simpler in (*plain, *_variants(step)):
        yield [*steps[:place], simpler, *steps[place + 1 :]]


def _variants(step: Step) -> Iterator[Step]:
    changed = step.changed()
    during = changed.pop("during", None)
    kinds = step.arguments
    if during:
        yield during
    yield from step.milder()
    plain = {name: kinds[name].common[0] for name in changed if kinds[name].kind == "choice"}
    if len(plain) > 1:
        yield attrs.evolve(step, **plain)
    for name, value in changed.items():
        if name in plain:
            yield attrs.evolve(step, **{name: plain[name]})
        elif "#" in value:
            yield attrs.evolve(step, **{name: value.partition("#")[0]})
    if during:
        for simpler in (*([] if isinstance(during, Turn) else [Turn()]), *_variants(during)):
            yield attrs.evolve(step, **{"during": simpler})
