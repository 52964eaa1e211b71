"""Makes a failing scenario as small as it will go, for every driver."""

import time
from collections.abc import Callable, Iterator, Sequence

import attrs

from rollcheck.model.invariants import INVARIANTS
from rollcheck.model.observations import HistorySeen
from rollcheck.model.step import STEPS, Step
from rollcheck.stateful_tests.operations import Restart, Turn
from rollcheck.stateful_tests.running.checker import Violated
from rollcheck.stateful_tests.triage.causes import symptom


def shrink(
    violated: Violated, attempt: Callable[[list[Step]], Violated | None], seconds: float
) -> Violated:
    """Keep any smaller scenario that still fails in the same way, until none does."""
    deadline = time.monotonic() + seconds
    original = violated
    tried = {tuple(violated.steps)}
    progress = True
    while progress:
        progress = False
        for simplify in (_shorter, _simpler):
            place = 0
            while place < len(violated.steps):
                for steps in simplify(violated.steps, place):
                    if time.monotonic() > deadline:
                        return violated
                    if tuple(steps) in tried:
                        continue
                    tried.add(tuple(steps))
                    found = attempt(steps)
                    if found and _alike(found, original):
                        violated, progress = found, True
                        break
                else:
                    place += 1
    return violated


def _alike(found: Violated, original: Violated) -> bool:
    """A wrong history goes by the name of what last happened, which may be an idle step."""
    if original.invariant in found.broken:
        return True
    wrong = symptom(original.expected, original.observed)
    histories = {name for name in INVARIANTS if INVARIANTS[name].on is HistorySeen}
    others = (symptom(*compared) for name, compared in found.broken.items() if name in histories)
    return bool(wrong) and original.invariant in histories and wrong in others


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
