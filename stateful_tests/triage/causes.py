"""The words of a bug's cause: what its scenario does that is not commonplace, and its symptom."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import reduce
from operator import and_, or_
from typing import Any

from rollcheck.model.causes import DOUBLED, EXTRA, LOST, WRONG_ROLE
from rollcheck.model.step import Step
from rollcheck.stateful_tests.running.checker import Violated

TOKEN = re.compile(r"(?<![\w-])[uacors]\d+(?:\.\d+)?(?![\w-])(?:\(as \w+\))?")  # No part of an id.


def words_of(violated: Violated) -> list[str]:
    return [
        *sorted(traits(violated.steps)),
        *filter(None, [symptom(violated.expected, violated.observed)]),
    ]


def traits(steps: Iterable[Step]) -> set[str]:
    found = set()
    for step in (nested for each in steps for nested in each.chain()):
        found.add(step.cause)
        for name, value in step.changed().items():
            if not (argument := step.arguments[name]).incidental:
                found.add(argument.alike.get(value, f"{name}={value}"))
    return found - {""}


def symptom(expected: Any, observed: Any) -> str:
    """How the observed messages differ from the expected ones, if messages were compared."""
    if isinstance(expected, dict) and "one of" in expected:
        options = expected["one of"]
    elif isinstance(expected, list):
        options = [expected]
    else:
        return ""
    allowed, seen = [_tokens(option) for option in options], _tokens(observed)
    if any("(as" in token for token in seen):
        return WRONG_ROLE
    most, least = reduce(or_, allowed), reduce(and_, allowed)
    if any(seen[token] > 1 for token in seen - most):
        return DOUBLED
    return EXTRA if seen - most else LOST if least - seen else ""


def _tokens(value: Any) -> Counter[str]:
    return Counter(TOKEN.findall(str(value)))
