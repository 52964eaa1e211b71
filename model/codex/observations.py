"""What a store in Codex's format shows beyond its conversation: files, rows and session."""

from typing import NamedTuple

from rollcheck.model.calls import Outcome, View
from rollcheck.model.codex.projection import Projection
from rollcheck.model.codex.records import Position, Record, Restored, Rows
from rollcheck.model.conversation import Thread
from rollcheck.model.retention import Tokens
from rollcheck.model.script import Script


class Inner(NamedTuple):
    """Session state that a target with `session-state` shows."""

    state: Restored
    prefill: int | None
    history_version: int
    flags: tuple[bool, ...]
    instructions: str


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
    """A compaction that ran to its completion event, with the session around it."""

    before: Inner
    after: Inner
    mid_turn: bool
    turn_id: str | None
    records: list[Record] | None  # From the checkpoint on. None if they are not saved yet.


class TurnSeen(NamedTuple):
    """A turn or manual compaction that no fault touched, with the session around it."""

    thread: Thread
    script: Script
    outcome: Outcome
    before: Inner
    after: Inner
    records: list[Record]  # All that it wrote.
