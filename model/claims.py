"""What a target declares about itself, and is then held to."""

from typing import Literal, NamedTuple

Death = Literal["kill", "power-loss"]
Policy = Literal["strict", "deferred", "tolerant"]  # What a projection does with a wrong ordinal.
Retains = Literal["user-messages", "last-turn", "nothing"]
USER_BUDGET = 20_000  # Tokens of `user-messages` that a compaction keeps.
REMOTE_BUDGET = 64_000  # Those that a remote compaction keeps,
IMAGE_TOKENS = 1844  # and what it counts an image for, whatever its size.


class Claims(NamedTuple):
    name: str
    version: str = ""
    capabilities: frozenset[str] = frozenset()
    # What a compaction keeps beside its summary: the newest user messages within budget (before
    # it), the last turn's messages (after it), or nothing. With None the store is free to choose.
    retains: Retains | None = None
    survives: tuple[Death, ...] = ("kill",)  # What an acknowledgement is good against.
    second_writer: Literal["refused", "shared"] = "refused"
    ordinals: Policy = "strict"
    release: tuple[int, ...] = ()  # Of Codex. Any other store is held to the published design.
    about: str = ""  # Which of the store's own calls each operation makes.

    @property
    def summarises_all(self) -> bool:
        """By Codex's rules a compaction is one request, which holds the whole history."""
        return "rollout" in self.capabilities and self.retains is not None
