"""What the harness asks of a target, the faults that go with a call, and what comes back."""

from typing import Literal, NamedTuple

from attrs import frozen

from rollcheck.model.records import ItemRow, Policy, Position, Restored, TurnRow
from rollcheck.model.script import Ending, Item, Mishap, Script

Death = Literal["kill", "power-loss"]


@frozen
class Profile:
    """What a target declares about itself, and is then held to."""

    name: str
    version: str = ""
    features: frozenset[str] = frozenset()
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
        return "rollout" in self.features and self.retains is not None


# Calls


@frozen
class Start:
    legacy: bool = False


@frozen
class Resume:
    """Load a thread, and catch its derived views up."""

    thread: str


@frozen
class Converse:
    """A turn or, if the script has no prompt, a manual compaction."""

    thread: str
    script: Script


@frozen
class Fork:
    thread: str
    through: str | None = None  # The last turn to inherit. None inherits all.
    subagent: bool = False


@frozen
class Revert:
    thread: str
    before: str


@frozen
class RollBack:
    thread: str
    turns: int


@frozen
class Exit:
    """End the process cleanly."""


Call = Start | Resume | Converse | Fork | Revert | RollBack | Exit


# Faults. A point is named like `log.append:compacted#2`: a kind of await, an optional detail
# and, from the second on, which occurrence within the call.

END = "end"  # The instant of the reply, before anything is read.


@frozen
class Strike:
    """Make something go wrong at one point of a call."""

    effect: Literal["kill", "power-loss", "cancel", "error"]
    at: str
    cut: str = "nothing"  # How much of an append lands first.
    unsynced: str = "lost"  # After power loss: lost, kept in part or zeroed.
    lasting: bool = False  # An error recurs at this kind of point until the call ends.

    @property
    def death(self) -> Death | None:
        return self.effect if self.effect == "kill" or self.effect == "power-loss" else None


@frozen
class Contest:
    """Run more projectors beside the call. Tasks take turns, each for so many awaits."""

    projectors: int
    schedule: tuple[int, ...]


Injection = Strike | Contest


# Results


class Inner(NamedTuple):
    """Session state that only an in-process target can show."""

    state: Restored
    prefill: int | None
    history_version: int
    flags: tuple[bool, ...]
    instructions: str


class View(NamedTuple):
    """The history that the model is sent, or would be sent next."""

    items: tuple[Item, ...]
    window: int | None = None
    inner: Inner | None = None


class Request(NamedTuple):
    kind: Literal["turn", "summary"]
    view: View
    summary: str = ""  # The one that was given, if any.


class Event(NamedTuple):
    """Something that the store told its client, or a hook or request that it made."""

    name: str
    item_id: str | None = None
    inner: Inner | None = None
    message: str = ""


class Commit(NamedTuple):
    """One transaction that changed the projection."""

    before: dict[str, Position]
    after: dict[str, Position]


class Outcome(NamedTuple):
    status: Literal["ok", "refused", "error", "died"]
    saved: bool = True  # With `ok`, an acknowledgement. False if the store warned that it is not.
    thread: str | None = None  # The thread that the call created.
    turn: str | None = None
    ending: Ending | None = None
    requests: tuple[Request, ...] = ()
    message: str = ""
    struck: bool = False  # An injected fault fired.
    points: tuple[str, ...] = ()  # The awaits passed, in order. A struck one ends in "!".
    events: tuple[Event, ...] = ()
    commits: tuple[Commit, ...] = ()
    raced: bool = False  # Another projector ran before the reply.
    death: Death | None = None  # What ended the process, in the call or at its `END`.


def met(mishap: Mishap, outcome: Outcome) -> bool:
    """Whether the call got as far as its mishap."""
    if mishap == "pre_compact":
        return outcome.ending == "interrupted"
    return any(request.kind == "summary" for request in outcome.requests)


class ListedTurn(NamedTuple):
    id: str
    status: str
    tokens: tuple[str, ...]  # Of its user and assistant messages.


class Rows(NamedTuple):
    """The stored projection of one rollout file."""

    position: Position | None
    turns: dict[str, TurnRow]
    items: dict[str, dict[str, ItemRow]]


class LogFile(NamedTuple):
    name: str
    data: bytes
    end: int | None = None  # Where an ancestor's share of the thread ends.
