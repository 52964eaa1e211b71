"""What a target declares about itself, and is then held to."""

from typing import Literal

from attrs import frozen

Policy = Literal["strict", "deferred", "tolerant"]
USER_BUDGET = 20_000
Death = Literal["kill", "power-loss"]


@frozen
class Claims:
    """What a target declares about itself, and is then held to."""

    name: str
    version: str = ""
    capabilities: frozenset[str] = frozenset()
    # What a compaction keeps beside its summary: the newest user messages within budget (before
    # it), the last turn's messages (after it), or nothing. With None the store is free to choose.
    retains: Literal["user-messages", "last-turn", "nothing"] | None = None
    survives: tuple[Death, ...] = ("kill",)  # What an acknowledgement is good against.
    second_writer: Literal["refused", "shared"] = "refused"
    ordinals: Policy = "strict"
    repeatable: bool = False  # Equal steps always give equal results.
    fast: bool = False  # A step takes about a millisecond, so a search need not husband them.

    @property
    def summarises_all(self) -> bool:
        """By Codex's rules a compaction is one request, which holds the whole history."""
        return "rollout" in self.capabilities and self.retains is not None
