"""Every kind of observation that an invariant can name: any store's, and Codex's format's."""

from rollcheck.model.codex.observations import (
    CommitSeen,
    InstallSeen,
    LogGrew,
    LogSeen,
    RowsSeen,
    TurnSeen,
)
from rollcheck.model.observations import Called, HistorySeen, ListingSeen, ResumeSeen, ThreadsSeen

__all__ = [
    "Called",
    "CommitSeen",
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
