"""What the runner shows to invariants. Each invariant names the one kind that it judges."""

from typing import NamedTuple

from rollcheck.model.calls import Call, Commit, Inner, ListedTurn, Outcome, Rows, View
from rollcheck.model.conversation import Thread
from rollcheck.model.projection import Projection
from rollcheck.model.records import Record, Restored
from rollcheck.model.retention import Tokens
from rollcheck.model.script import Script


class Called(NamedTuple):
    """A call has returned. `thread` is as the model knew it before."""

    thread: Thread | None
    call: Call
    outcome: Outcome
    rival: bool = False  # A second process made the call while the first held the thread.
    excused: bool = False  # It may fail, after a death that the store does not claim to survive.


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


class ThreadsSeen(NamedTuple):
    known: list[Thread]
    listed: list[str]


class LogGrew(NamedTuple):
    """The target has written to one file."""

    thread: Thread
    before: bytes
    after: bytes
    lines: list[tuple[bytes, Record]]  # The new whole lines.
    last_ordinal: int | None  # Of the last record before them.
    highest_ordinal: int | None  # Of any line before them, decodable or not.
    glued: list[bytes]  # Those of the lines that are no record, but end with one.


class LogSeen(NamedTuple):
    """The fold of a thread's lineage, when nothing is waiting to be written."""

    thread: Thread
    folded: Restored
    tokens: Tokens
    view: View | None
    fresh: bool  # The session was just built from the log.


class RowsSeen(NamedTuple):
    """One file's stored projection beside the model's."""

    thread: Thread
    rows: Rows
    at_offset: Projection  # Of the log up to the stored offset.
    at_end: Projection
    size: int


class CommitSeen(NamedTuple):
    commit: Commit


class InstallSeen(NamedTuple):
    """A compaction that ran to its completion event in an in-process target."""

    before: Inner
    after: Inner
    mid_turn: bool
    turn_id: str | None
    records: list[Record] | None  # From the checkpoint on. None if they are not saved yet.


class TurnSeen(NamedTuple):
    """A turn or manual compaction that no fault touched, in an in-process target."""

    thread: Thread
    script: Script
    outcome: Outcome
    before: Inner
    after: Inner
    records: list[Record]  # All that it wrote.


class MisuseSeen(NamedTuple):
    outcome: Outcome
    mention: str  # What a clear error names.


class LineRead(NamedTuple):
    expected: tuple[str, bool, int | None, bool]  # Kind, boundary, window number, has a time.
    record: Record
