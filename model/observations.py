"""What the runner shows to invariants. Each invariant names the one kind that it judges."""

from collections.abc import Collection
from typing import NamedTuple

from rollcheck.model.calls import Call, ListedTurn, Outcome, View
from rollcheck.model.conversation import Thread
from rollcheck.model.retention import Tokens
from rollcheck.model.script import Script


class Called(NamedTuple):
    """A call has returned. `thread` is as the model knew it before."""

    thread: Thread | None
    call: Call
    outcome: Outcome
    rival: bool = False  # A second process made the call while the first held the thread.
    # It may fail: after a death that the store does not claim to survive, or a rival's turn.
    excused: bool = False
    second: bool = False  # It is any call of a process that runs beside the first.


class HistorySeen(NamedTuple):
    """A view of the history: a request to the model, a live read, or a read after a resume."""

    thread: Thread
    view: View
    tokens: Tokens
    source: str  # turn, summary or read
    texts: dict[str, str]  # What was sent, by token.
    script: Script | None = None
    cwd: str | None = None  # The last one that a turn's request names.


class ResumeSeen(NamedTuple):
    """Views of one thread on both sides of a restart that was to lose nothing."""

    thread: Thread
    live: View
    resumed: View


class ListingSeen(NamedTuple):
    thread: Thread
    listing: list[ListedTurn]
    stopped: bool  # The declared ordinal policy stops the projection somewhere in the lineage.
    source: str  # read, pages or rebuild
    earlier: list[ListedTurn] | None = None  # The same listing, read another way.
    error: str = ""  # The store's reason, if it declined to list.


class ThreadsSeen(NamedTuple):
    known: list[Thread]
    listed: list[str]
    older: Collection[str] = ()  # Acknowledged threads that are no longer followed.
    archived: Collection[str] = ()


class DeletedSeen(NamedTuple):
    """What the store still shows of a thread whose deletion it has acknowledged."""

    listed: bool
    shown: Tokens  # Of its history, if it resumes.
