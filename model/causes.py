"""When two violations are the same bug: in a run, among known failures, merged or compared."""

from typing import NamedTuple

from rollcheck.model.results import Violation

# How the messages that were observed differ from those expected.
SYMPTOMS = WRONG_ROLE, DOUBLED, EXTRA, LOST = "wrong role", "doubled", "extra", "lost"


class Cause(NamedTuple):
    """None of it depends on ids, counts or a seed."""

    invariant: str
    words: frozenset[str]  # Any symptom, the kinds of step, and arguments as NAME=VALUE.

    @staticmethod
    def of(violation: Violation) -> "Cause":
        return Cause(violation.invariant, frozenset(violation.cause))

    def may_explain(self, other: "Cause") -> bool:
        """For a scenario that is not shrunk, and so does much that has no part in its failure."""
        within = self.invariant == other.invariant and self.words <= other.words
        return within and (other.words - self.words).isdisjoint(SYMPTOMS)

    def explains(self, shrunk: "Cause") -> bool:
        """A step that shrinking could not remove is part of the cause."""
        return self.may_explain(shrunk) and all("=" in each for each in shrunk.words - self.words)
