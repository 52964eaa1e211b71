"""What a compaction may leave of a history.

Unless a store declares what it `retains`, the choice is its own: the summary and any of the old
messages, whole and in order. It may ask for several summaries, and keep any that cover the rest.
"""

from collections.abc import Collection, Mapping
from typing import Self

Tokens = tuple[str, ...]
ANY = "(and any old messages)"


def retained(
    policy: str | None, before: Tokens, summaries: Tokens, long: Collection[str]
) -> Tokens:
    """`long` are the user messages that fill a compaction's budget."""
    users = [index for index, token in enumerate(before) if token[0] == "u"]
    if policy == "user-messages":
        kept = [before[index] for index in users]
        start = max((place for place, token in enumerate(kept) if token in long), default=0)
        return (*kept[start:], *summaries)
    if policy == "last-turn" and users:
        return (*summaries, *before[users[-1] :])
    return summaries if policy else (*summaries, ANY)


class Unseen(str):
    """Stands first in a history for what a compaction left, until the store has shown that."""

    before: Tokens
    summaries: dict[str, Tokens]  # Each with what its summariser was given.
    optional: bool  # Nobody asked for it, so the store may have given it up.

    def __new__(cls, before: Tokens, summaries: Mapping[str, Tokens], optional: bool) -> Self:
        if before and isinstance(earlier := before[0], Unseen):
            before, summaries = earlier.before + before[1:], earlier.summaries | dict(summaries)
        unseen = super().__new__(cls, repr((before, summaries, optional)))
        unseen.before, unseen.summaries, unseen.optional = before, dict(summaries), optional
        return unseen

    def expected(self, shown: Tokens, policy: str | None, long: Collection[str]) -> Tokens:
        """What was shown, if the compaction may have left that."""
        new = tuple(token for token in self.summaries if token in shown)
        if policy is None:
            old, rest = iter(self.before), [token for token in shown if token not in new]
            in_order = all(token in old for token in rest) and len(rest) + len(new) == len(shown)
            if in_order and (new or (self.optional and shown == self.before)):
                return shown
        return retained(policy, self.before, new or tuple(self.summaries)[-1:], long)

    def uncovered(self, shown: Tokens) -> list[str]:
        """What it removed, though no summary that it kept was made from it."""
        known = set(shown)
        for summary, given in reversed(self.summaries.items()):
            if summary in known:
                known.update(given)
        return [token for token in self.before if token not in known]
