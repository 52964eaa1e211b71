"""What the harness asks of a target, the faults that go with a call, and what comes back."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from attrs import frozen

from rollcheck.model.claims import Death
from rollcheck.model.script import Ending, Item, Mishap, Script

# Calls


@frozen
class Start:
    legacy: bool = False
    remote: bool = False  # The model's provider compacts it.


@frozen
class Resume:
    """Load a thread, and catch its derived views up."""

    thread: str
    unarchive: bool = False  # First. That may fail, since it may not be archived.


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
class Misdirected:
    """A fork or revert at a turn that the thread does not hold, which must be refused."""

    thread: str
    call: Fork | Revert


@frozen
class Delete:
    thread: str


@frozen
class Archive:
    thread: str


@frozen
class Exit:
    """End the process cleanly."""


Call = Start | Resume | Converse | Fork | Revert | RollBack | Misdirected | Delete | Archive | Exit


# Faults. A point is named like `log.append:compacted#2`: a kind of await, an optional detail
# and, from the second on, which occurrence within the call.

END = "end"  # The instant of the reply, before anything is read.
AFTER = "after"  # Any point, once another fault has struck the call.


def numbered(point: str, nth: int) -> str:
    return point if nth == 1 else f"{point}#{nth}"


@frozen
class Strike:
    """Make something go wrong at one point of a call."""

    effect: Literal["kill", "power-loss", "cancel", "error"]
    at: str
    cut: str = "nothing"  # How much of an append lands first.
    unsynced: str = "lost"  # After power loss: lost, kept in part or zeroed.
    lasting: bool = False  # An error recurs at this kind of point until the step ends.

    @property
    def death(self) -> Death | None:
        return self.effect if self.effect == "kill" or self.effect == "power-loss" else None

    @property
    def point(self) -> str:
        """Without its occurrence."""
        return self.at.partition("#")[0]


@frozen
class Projectors:
    """Run more projectors beside the call. Tasks take turns, each for so many awaits."""

    count: int
    schedule: tuple[int, ...]
    stop: str = "caught-up"  # After the reply. Or else `after-round`, or `at-once`.


@frozen
class Interlude:
    """Do something else while the call waits at a point."""

    at: str
    action: Callable[[], None]
    disturbs: bool = False  # The call may then fail, as if it were struck.


@frozen
class Overlapping:
    """Hold the call at a point, while another process does something else."""

    at: str
    other: str  # turn, compact, revert or resume, on the call's thread, or start.


@frozen
class EveryCrash:
    """Let the call run, and keep each image that a death in it could leave."""


Fault = Strike | Projectors | Interlude | Overlapping | EveryCrash | Mishap


class Clock(NamedTuple):
    """What a store's wall clock shows, in seconds."""

    behind: int = 0
    still_at: int | None = None  # Since 1970.


# Results


class View(NamedTuple):
    """The history that the model is sent, or would be sent next."""

    items: tuple[Item, ...]
    window: int | None = None
    inner: Any = None  # session-state: a `codex.observations.Inner`.


class Request(NamedTuple):
    kind: Literal["turn", "summary"]
    view: View
    summary: str = ""  # The one that was given, if any.
    sent: Any = None  # A `codex.observations.Sent`, if the request came in Codex's format.


class Event(NamedTuple):
    """Something that the store told its client, or a hook or request that it made."""

    name: str
    item_id: str | None = None
    inner: Any = None  # As in a `View`.
    message: str = ""


class Outcome(NamedTuple):
    status: Literal["ok", "refused", "error", "died"]
    saved: bool = True  # With `ok`, an acknowledgement. False if the store warned that it is not.
    thread: str | None = None  # The thread that the call created.
    turn: str | None = None
    ending: Ending | None = None
    requests: tuple[Request, ...] = ()
    message: str = ""
    struck: bool = False  # A strike fell before the reply.
    points: tuple[str, ...] = ()  # For reports: the awaits passed, a struck one with a "!".
    events: tuple[Event, ...] = ()
    commits: tuple[Any, ...] = ()  # Each a `codex.observations.Commit`.
    death: Death | None = None  # What ended the process, in the call or at its `END`.
    files: Mapping[int, str] = {}  # For reports, by the place in `points`: the file of each,
    fell: Mapping[int, Strike | Interlude] = {}  # and what fell there.
    sent: Sequence[tuple[str, Any]] = ()  # For reports: the requests, with their parameters.


def met(mishap: Mishap, outcome: Outcome) -> bool:
    """Whether the call got as far as its mishap."""
    if mishap == "pre_compact":
        return outcome.ending == "interrupted"
    return any(request.kind == "summary" for request in outcome.requests)


class ListedTurn(NamedTuple):
    id: str
    status: str
    tokens: tuple[str, ...]  # Of its user and assistant messages.
