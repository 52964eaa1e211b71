"""Every kind of observation that an invariant can name: any store's, and Codex's format's."""

from rollcheck.model.codex.observations import (
    CheckpointSeen,
    CommitSeen,
    InstallSeen,
    LogGrew,
    LogSeen,
    RowsSeen,
    TurnSeen,
)
from rollcheck.model.observations import (
    Called,
    DeletedSeen,
    HistorySeen,
    ListingSeen,
    ResumeSeen,
    ThreadsSeen,
)

__all__ = [
    "Called",
    "CheckpointSeen",
    "CommitSeen",
    "DeletedSeen",
    "HistorySeen",
    "InstallSeen",
    "ListingSeen",
    "LogGrew",
    "LogSeen",
    "ResumeSeen",
    "RowsSeen",
    "ThreadsSeen",
    "TurnSeen",
]
