"""What the runner needs from an implementation.

A *target* opens *sites*. A site is one storage folder with at most one process running on it.
Only `call`, `stop` and `close` are required; every other method goes with a feature that the
target declares, and is never used without it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import NamedTuple

from rollcheck.faults.storage.images import Image
from rollcheck.model.calls import Call, Injection, ListedTurn, Outcome, Strike, View
from rollcheck.model.claims import Claims, Death, Policy
from rollcheck.model.codex.observations import LogFile, Rows
from rollcheck.model.codex.records import Record
from rollcheck.model.script import CONTENTS

# Those that the reference has, apart from kinds of content.
CAPABILITIES = {
    "auto-compaction": "compacts by itself when reported usage passes a limit",
    "cancel": "a call can be cancelled at a named point",
    "clone": "its storage can be copied, and the copy opened",
    "commits": "shows each transaction of the projection",
    "crash-points": "can be killed at a named point of a call",
    "decoder": "shows what its reader makes of one line",
    "endings": "a turn can fail or be interrupted",
    "events": "shows the events and hooks of a compaction",
    "fingerprint": "its whole state can be hashed, for exhaustive search",
    "foreign-records": "reads every kind of Codex record exactly by the published rules",
    "fork": "forks a thread at its latest turn",
    "fork-at-turn": "forks a thread at an earlier turn",
    "hooks": "runs hooks that can stop a compaction",
    "images": "gives every crash image of a call",
    "io-errors": "a named point can fail with an I/O error",
    "legacy": "has threads with no ordinals or projection",
    "listing": "lists a thread's turns from a derived view",
    "live": "shows a loaded thread's history without changing it",
    "misuse": "declines wrong calls and broken headers, in the reference's words",
    "newer-records": "treats a record of an unknown type as its ordinal policy says",
    "ordinal-policies": "can run under each ordinal policy",
    "paging": "lists in pages, in both directions",
    "phases": "marks answers as commentary or final",
    "power-loss": "knows which bytes were synced",
    "projection-file": "its projection can be saved, restored and deleted",
    "races": "more projectors can run beside a call",
    "rate-limits": "stores rate limits, which hold floats",
    "revert": "removes a paginated thread's turns from a given one on",
    "rollback": "removes a legacy thread's last turns",
    "rollout": "keeps Codex-format logs",
    "rows": "keeps Codex's three history tables",
    "second-writer": "a second process can open the same storage",
    "session-state": "shows item ids, baselines, the window chain and token usage",
    "settings": "tells the model a working directory that a turn can change",
    "short-writes": "an append can land in part and fail",
    "subagents": "starts a thread from a copy of another's records",
    "summary-errors": "survives a failed summary request",
    "survives-power-loss": "keeps what it has acknowledged through a power loss",
    "thread-list": "lists its threads",
    "tools": "runs tool calls",
    "undo": "has revert or rollback",
    "window": "sends a window number with each request",
}
ALL_CAPABILITIES = CAPABILITIES | {
    "concurrent-compaction": "lets a second writer take a turn while a summary is awaited",
    "line-logs": "keeps files that grow by lines, which an adapter declares as `logs`",
    **{
        f"content:{content}": f"stores messages of the kind `{content}`"
        for content in CONTENTS
        if content != "plain"
    },
}
TOO_MANY_SIGNALS = "signals interrupt the target too often: handle them with SA_RESTART"


class ReadFailed(Exception):
    """A view could not be read. No fault is active between calls, so the store is at fault."""


class Exited(Exception):
    """A read found that the process had exited, as it may once it has met an I/O error."""


class Disturbed(Exception):
    """The harness made a call fail as no real disk would, so nothing that follows counts."""


class Snapshot(NamedTuple):
    image: Image
    origin: Path  # Where the folder was, which its files may name.


class CrashImage(NamedTuple):
    """Storage as a crash at one point of a call would leave it."""

    strike: Strike  # Replaying the call with this gives the image again.
    requests: int  # How many of the call's model requests had been made.
    state: Hashable  # Equal for equal log bytes and database rows.
    kind: Hashable  # Equal for images that are likely to recover in the same way.
    open: Callable[[], "Site"]
    replied: bool  # The call had been answered.
    family: Hashable = None  # Coarser than `kind`: a few dozen in all.


class Site(ABC):
    claims: Claims
    # A copy of its storage opens beside it. Otherwise it takes this one's place, for good.
    copies_beside = True
    may_exit = False  # The process has met an I/O error.

    @abstractmethod
    def call(self, call: Call, injections: Sequence[Injection] = ()) -> Outcome:
        """Start a process if none runs. After a `died` outcome storage is as the crash left it.

        A death at `END` follows the reply at once, and leaves the outcome as it was.
        """

    @abstractmethod
    def stop(self, death: Death | None, unsynced: str = "lost") -> bool:
        """End the process, cleanly if `death` is None. True if it exited with everything saved."""

    @abstractmethod
    def close(self) -> None:
        """End any process and delete the storage."""

    def vouch(self) -> None:  # noqa: B027
        """Before the target is blamed: raise `HarnessError` if its surroundings failed it."""

    def stderr(self) -> str:
        """The end of what the site's processes wrote to standard error."""
        return ""

    def unsynced(self) -> bool:
        """Whether storage is known to hold something that a power loss would take."""
        return False

    def sweep(
        self, call: Call, injections: Sequence[Injection]
    ) -> tuple[Outcome, list[CrashImage]]:
        """images: make a call, and give the images of a crash at each point of it."""
        raise NotImplementedError

    def history(self, thread: str) -> View:
        """live"""
        raise NotImplementedError

    def listing(self, thread: str, size: int = 100, descending: bool = False) -> list[ListedTurn]:
        """listing: oldest first, however it was paged. A failure is a turn whose status says so."""
        raise NotImplementedError

    def threads(self) -> list[str]:
        """thread-list"""
        raise NotImplementedError

    def logs(self, thread: str) -> list[LogFile]:
        """rollout: the thread's lineage, oldest first. Empty if it has no file."""
        raise NotImplementedError

    def write_log(self, name: str, data: bytes) -> None:
        """rollout: replace a file while no process runs."""
        raise NotImplementedError

    def line_logs(self) -> list[Path]:
        """line-logs: the files that grow by lines, of all threads."""
        raise NotImplementedError

    def rows(self, name: str) -> Rows:
        """rows: the stored projection of one log file."""
        raise NotImplementedError

    def save_projection(self) -> bytes:
        """projection-file"""
        raise NotImplementedError

    def restore_projection(self, saved: bytes | None) -> None:
        """projection-file: None deletes it. No process runs."""
        raise NotImplementedError

    def set_policy(self, policy: Policy) -> None:
        """ordinal-policies: for the next process. Updates `claims`."""
        raise NotImplementedError

    def decode(self, line: bytes) -> Record:
        """decoder: what the store's reader makes of one line."""
        raise NotImplementedError

    def fingerprint(self) -> Hashable:
        """fingerprint: equal for sites that will behave alike from now on."""
        raise NotImplementedError

    def clone(self) -> Callable[[], "Site"]:
        """clone: opens the storage as a kill would leave it now."""
        raise NotImplementedError

    def snapshot(self) -> Snapshot | None:
        """The storage as files, if steps alone might not lead to it again."""
        return None

    def rival(self) -> "Site":
        """second-writer: another process on the same storage. Stop it, but never close it."""
        raise NotImplementedError


class Target(ABC):
    claims: Claims
    steps_budget = 150  # Steps of a default `check`.
    images_budget = 0  # For each of its fixed sweeps, beside the first of each family.
    limits: Sequence[str] = ()  # What this machine keeps the harness from doing to it.

    @property
    def cpu_seconds(self) -> float:
        """Of its own processes."""
        return 0

    @abstractmethod
    def open(self) -> Site:
        """A new site with empty storage."""

    def restored(self, snapshot: Snapshot) -> Site:
        """A new site on a `snapshot`, which another run may have taken."""
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027
        """Release whatever the target's sites share."""
