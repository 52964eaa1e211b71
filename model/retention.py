"""What a compaction may leave of a history.

Unless a store declares what it `retains`, the choice is its own: the summary and any of the old
messages, whole and in order. It may ask for several summaries, and keep any that cover the rest.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from rollcheck.model.claims import IMAGE_TOKENS, REMOTE_BUDGET, USER_BUDGET
from rollcheck.model.script import ATTACHED

Tokens = tuple[str, ...]
Texts = Mapping[str, str]  # By token.
ANY = "(and any old messages)"


class Budget(NamedTuple):
    """What a compaction keeps of the `user-messages`, counting 4 bytes as one."""

    size: int
    image: int = 0  # What one counts for.

    def cost(self, token: str, texts: Texts) -> int:
        size = len(texts.get(token, "").encode(errors="surrogatepass"))
        return (size + 3) // 4 + self.image * (token + ATTACHED in texts)

    def keeps(self, prompts: Sequence[str], texts: Texts) -> Tokens:
        """The newest that fit. The next keeps its two ends, and shows if its token is in one."""
        kept, room = [], self.size
        for token in reversed(prompts):
            text_room = max(room - self.image * (token + ATTACHED in texts), 0)
            room -= self.cost(token, texts)
            if room >= 0 or f"#{token}#" in texts.get(token, "")[: 2 * text_room]:
                kept.append(token)
            if room <= 0:
                break
        return tuple(kept[::-1])


LOCAL, REMOTE = Budget(USER_BUDGET), Budget(REMOTE_BUDGET, IMAGE_TOKENS)


def retained(
    policy: str | None, before: Tokens, summaries: Tokens, texts: Texts, budget: Budget
) -> Tokens:
    users = [index for index, token in enumerate(before) if token[0] == "u"]
    if policy == "user-messages":
        return (*budget.keeps([before[index] for index in users], texts), *summaries)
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

    def expected(self, shown: Tokens, policy: str | None, texts: Texts, budget: Budget) -> Tokens:
        """What was shown, if the compaction may have left that."""
        new = tuple(token for token in self.summaries if token in shown)
        if policy is None:
            old, rest = iter(self.before), [token for token in shown if token not in new]
            in_order = all(token in old for token in rest) and len(rest) + len(new) == len(shown)
            if in_order and (new or (self.optional and shown == self.before)):
                return shown
        return retained(policy, self.before, new or tuple(self.summaries)[-1:], texts, budget)

    def uncovered(self, shown: Tokens) -> list[str]:
        """What it removed, though no summary that it kept was made from it.

        Reasoning is exempt. Providers drop that of past turns, and agents leave it out on purpose.
        """
        known = Counter(shown)
        for summary, given in reversed(self.summaries.items()):
            if summary in known:
                known.update(given)
        return [token for token in (Counter(self.before) - known).elements() if token[0] != "r"]
