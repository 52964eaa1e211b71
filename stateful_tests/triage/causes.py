"""Telling one bug from another.

The cause of a failure is the invariant that it breaks, its symptom, and what its shrunk scenario
does beyond plain turns and restarts. None of these depends on ids, counts or a seed.
"""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from rollcheck.model.results import Breach
from rollcheck.model.step import Step
from rollcheck.stateful_tests.running.execution import Failure

ORDINARY = {"turn", "restart", "start", "kill", "inspect"}
# Arguments that say where or how much, not what.
INCIDENTAL = {"during", "thread", "at", "cut", "unsynced", "back", "first", "then", "turns", "drop"}
INCIDENTAL |= {"gap", "size", "tools", "projectors", "lasting", "room"}
ALIKE = {"compact": "compaction", "full-disk": "io-error"}
NON_ASCII = ("cjk", "emoji")
TOKEN = re.compile(r"\b[uacos]\d+(?:\.\d+)?(?:\(as \w+\))?")


def traits(steps: Iterable[Step]) -> frozenset[str]:
    found = set()
    for step in (nested for each in steps for nested in each.chain()):
        found.add(ALIKE.get(step.name, step.name))
        for name, value in step.changed().items():
            if name == "overflow":
                found.add("compaction")
            elif name not in INCIDENTAL:
                found.add("text=non-ascii" if value in NON_ASCII else f"{name}={value}")
    return frozenset(found - ORDINARY)


def symptom(breach: Breach) -> str:
    """How the observed messages differ from the expected ones, if messages were compared."""
    expected = breach.expected
    if isinstance(expected, dict) and "one of" in expected:
        options = expected["one of"]
    elif isinstance(expected, list):
        options = [expected]
    else:
        return ""
    allowed, seen = [_tokens(option) for option in options], _tokens(breach.observed)
    if any("(as" in token for token in seen):
        return "wrong role"
    if len(set(seen)) < len(seen):
        return "doubled"
    if any(all(token not in option for option in allowed) for token in seen):
        return "extra"
    if any(
        all(token in option for option in allowed) and token not in seen for token in allowed[0]
    ):
        return "lost"
    return ""


def _tokens(value: Any) -> list[str]:
    return TOKEN.findall(str(value))


class Cause(NamedTuple):
    invariant: str
    symptom: str
    traits: frozenset[str]

    @staticmethod
    def of(failure: Failure) -> "Cause":
        return Cause(failure.invariant, symptom(failure.breaches[0]), traits(failure.steps))

    def may_explain(self, other: "Cause") -> bool:
        """For a failure that is not shrunk, and so does much that has no part in it."""
        return self[:2] == other[:2] and self.traits <= other.traits

    def explains(self, shrunk: "Cause") -> bool:
        """A step that shrinking could not remove is part of the cause."""
        return self.may_explain(shrunk) and all("=" in each for each in shrunk.traits - self.traits)

    def words(self) -> list[str]:
        return [*sorted(self.traits), *filter(None, [self.symptom])]
