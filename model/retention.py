"""What a compaction may leave of a history.

Unless a store declares what it `retains`, the choice is its own: the summary and any of the old
messages, whole and in order. It may ask for several summaries, and keep any that cover the rest.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Self

from rollcheck.model.claims import USER_BUDGET

Tokens = tuple[str, ...]
Texts = Mapping[str, str]  # By token.
ANY = "(and any old messages)"


def cost(text: str) -> int:
    """In a compaction's budget, which counts 4 bytes as one."""
    return (len(text.encode(errors="surrogatepass")) + 3) // 4


def within_budget(prompts: Sequence[str], texts: Texts) -> Tokens:
    """The newest that fit. The next keeps its two ends, and shows if its token is in the first."""
    kept, room = [], USER_BUDGET
    for token in reversed(prompts):
        text = texts.get(token, "")
        if cost(text) <= room or f"#{token}#" in text[: 2 * room]:
            kept.append(token)
        if (room := room - cost(text)) <= 0:
            break
    return tuple(kept[::-1])


def retained(policy: str | None, before: Tokens, summaries: Tokens, texts: Texts) -> Tokens:
    users = [index for index, token in enumerate(before) if token[0] == "u"]
    if policy == "user-messages":
        return (*within_budget([before[index] for index in users], texts), *summaries)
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

    def expected(self, shown: Tokens, policy: str | None, texts: Texts) -> Tokens:
        """What was shown, if the compaction may have left that."""
        new = tuple(token for token in self.summaries if token in shown)
        if policy is None:
            old, rest = iter(self.before), [token for token in shown if token not in new]
            in_order = all(token in old for token in rest) and len(rest) + len(new) == len(shown)
            if in_order and (new or (self.optional and shown == self.before)):
                return shown
        return retained(policy, self.before, new or tuple(self.summaries)[-1:], texts)

    def uncovered(self, shown: Tokens) -> list[str]:
        """What it removed, though no summary that it kept was made from it."""
        known = Counter(shown)
        for summary, given in reversed(self.summaries.items()):
            if summary in known:
                known.update(given)
        return list((Counter(self.before) - known).elements())
