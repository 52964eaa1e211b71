"""What a store in Codex's format shows beyond its conversation: files, rows and session."""

from typing import NamedTuple

from rollcheck.model.calls import Outcome, View
from rollcheck.model.codex.projection import Projection
from rollcheck.model.codex.records import Position, Record, Restored, Rows
from rollcheck.model.conversation import Thread
from rollcheck.model.records import Json
from rollcheck.model.retention import Tokens
from rollcheck.model.script import Item, Script


class Inner(NamedTuple):
    """Session state that a target with `session-state` shows."""

    state: Restored
    prefill: int | None
    history_version: int
    flags: tuple[bool, ...]
    instructions: str


class Sent(NamedTuple):
    """A request to the model, as Codex makes it."""

    instructions: str
    history: list[Json]
    window_id: str | None  # Early releases send only the number.
    remote: bool  # It asks the provider for a compaction item.


class Commit(NamedTuple):
    """One transaction that changed the projection."""

    before: dict[str, Position]
    after: dict[str, Position]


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
    """A compaction that ran to its completion event."""

    before: Inner | None  # The session around it, with `session-state`.
    after: Inner | None
    mid_turn: bool
    turn_id: str | None
    records: list[Record] | None  # From the checkpoint on. None if they are not saved yet.
    thread: Thread
    summary: str  # What the model answered.
    logged: tuple[Restored, Restored] | None  # The log's fold before and after, if it is saved.
    instructions: str | None  # If the store shows them.


class CheckpointSeen(NamedTuple):
    """A checkpoint beside the first request after it, or beside the session that installed it."""

    checkpoint: Json  # Empty if the log has none for the summary.
    items: tuple[Item, ...] = ()  # Its history, as a view would show it.
    view: View | None = None
    sent: Sent | None = None
    state: Restored | None = None


class TurnSeen(NamedTuple):
    """A turn or manual compaction that no fault touched."""

    thread: Thread
    script: Script
    outcome: Outcome
    before: Inner | None  # The session around it, with `session-state`.
    after: Inner | None
    records: list[Record]  # All that it wrote.
    states: tuple[Restored, Restored]  # Before and after: the session's, or else the log's fold.
