"""Where an observed value first departs from the expected one."""

import json
import re
from itertools import takewhile
from operator import eq
from typing import Any, NamedTuple

from rollcheck.model.symptoms import options
from rollcheck.reports.words import is_words, separator_for, value_text

PIECES = re.compile(r"[\w.-]+|.", re.DOTALL)  # A difference never starts inside a word.


class Split(NamedTuple):
    before: str
    differing: str
    after: str


def texts(expected: Any, observed: Any) -> list[str]:
    """Each value that was allowed and then the observed one, all written in one way."""
    values = [*options(expected), observed]
    if all(isinstance(each, list) for each in values) and not all(map(is_words, values)):
        return [json.dumps(each, ensure_ascii=False) for each in values]
    return [value_text(each, separator_for(values)) for each in values]


def agreeing(one: list[str], other: list[str]) -> int:
    return sum(takewhile(bool, map(eq, one, other)))


def split(one: str, other: str) -> tuple[Split, Split]:
    """Both texts, cut where they begin to differ and where they agree again to the end."""
    pieces = PIECES.findall(one), PIECES.findall(other)
    head = agreeing(*pieces)
    tail = agreeing(*(each[head:][::-1] for each in pieces))

    def cut(each: list[str]) -> Split:
        end = len(each) - tail
        return Split("".join(each[:head]), "".join(each[head:end]), "".join(each[end:]))

    return cut(pieces[0]), cut(pieces[1])


def contrast(expected: Any, observed: Any) -> tuple[list[Split], Split]:
    """Each allowed value, and the observed one against the nearest of them.

    Two sentences are not compared word by word, so nothing in them is marked.
    """
    *allowed, seen = texts(expected, observed)
    if isinstance(expected, str) and not expected.startswith("#"):
        return [Split(allowed[0], "", "")], Split(seen, "", "")
    pairs = [split(each, seen) for each in allowed]
    nearest = min(pairs, key=lambda pair: len(pair[0].differing) + len(pair[1].differing))
    return [pair[0] for pair in pairs], nearest[1]
