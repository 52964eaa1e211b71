"""Codex's releases and what each one supports."""

import re
import shutil
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from rollcheck.faults.storage.gated import Gated
from rollcheck.faults.storage.images import Image
from rollcheck.model.claims import Claims
from rollcheck.model.codex.releases import ONE_PROVIDER, policy_of
from rollcheck.model.errors import HarnessError
from rollcheck.model.script import CONTENTS
from rollcheck.targets.codex.installation import Installation
from rollcheck.targets.codex.store import CodexStore
from rollcheck.targets.host import Host
from rollcheck.targets.program import Program

EVERY_RELEASE = {
    *("auto-compaction", "cancel", "clone", "crash-points", "endings", "fork", "fork-at-turn"),
    *("legacy", "listing", "paging", "phases", "projection-file", "rate-limits", "rollout"),
    *("rows", "second-writer", "settings", "summary-errors", "tools", "window"),
    *("content:image", "events", "reasoning", "thread-list"),
    # A request that holds a lone surrogate gets no reply at all.
    *(f"content:{content}" for content in CONTENTS if content != "lone-surrogate"),
}
METHODS = ("archive", "delete", "revert", "rollback")  # Capabilities that are named like one.
# Why no release has these capabilities, which some invariants need.
LACKING = {
    "commits": "its transactions run inside its process, where only their writes can be seen",
    "live": "it shows its history only in a request to the model, which changes the thread",
    "session-state": "no method shows a loaded session's baselines, prefill or flags",
}
WAKE_UP = 8  # Bytes. Over half of its writes are these, and no record is so short.


def find_binary(name: str | None) -> Path:
    """The one named, else the `codex` extra's, else the one on PATH."""
    if name is None:
        try:
            from codex_cli_bin import bundled_codex_path

            return Path(bundled_codex_path())
        except ImportError:
            pass
    found = shutil.which(str(Path(name or "codex").expanduser()))
    if found is None:
        hint = "install rollcheck's `codex` extra, or name one as codex:BINARY"
        raise HarnessError(f"{name} is no executable file" if name else f"no Codex binary: {hint}")
    path = Path(found).resolve()
    # npm installs a Node script that starts the real binary, which is the one to kill.
    native = [] if path.suffix != ".js" else path.parents[2].glob("**/vendor/*/bin/codex")
    return next(iter(native), path)


class CodexTarget(Program):
    step_seconds = 0.2

    def __init__(self, binary: str | None, passed: Mapping[str, str] | None = None) -> None:
        self.binary, self.claims = find_binary(binary), Claims("codex")
        super().__init__(Host(passed or {}, ignored_size=WAKE_UP))

    def meet(self) -> None:
        self.installation = bare = Installation(self.binary, self.host.root / "desk", {}, {})
        with closing(self.open()) as store:
            agent, methods = store.introduce()
            hooks = store.hook_hashes()
            store.stop("kill")
            databases = store.files.databases()
        release = re.search(r"/(\d+)\.(\d+)\.(\d+)", agent)
        if release is None:
            raise HarnessError(f"{bare.binary} names no release in its user agent {agent!r}")
        numbers = tuple(map(int, release.groups()))
        self.installation = bare._replace(databases=databases, hooks=hooks, release=numbers)
        optional = [name for name in METHODS if f"`thread/{name}`" in methods]
        optional += ["undo"] if {"revert", "rollback"}.intersection(optional) else []
        optional += ["hooks"] if hooks else []
        optional += ["races"] if self.host.gate else []
        policy = policy_of(numbers)
        if policy != "strict":  # A strict release gives an unknown record's ordinal to the next.
            optional.append("newer-records")
        if not ONE_PROVIDER[0] <= numbers < ONE_PROVIDER[1]:
            optional.append("remote-compaction")
        self.claims = Claims(
            "codex",
            ".".join(release.groups()),
            self.host.capabilities.union(EVERY_RELEASE, optional),
            retains="user-messages",
            ordinals=policy,
            release=numbers,
        )

    def open(self) -> CodexStore:
        return self.store_on(self.new_storage())

    def store_on(self, storage: Gated) -> CodexStore:
        return CodexStore(self.claims, storage, self.host, self.installation)

    def stored(self, path: str) -> bool:
        """The rest of a home is diagnostics, locks and stores that no conversation depends on."""
        kept = ("sessions", "archived_sessions", "state_", "thread_history_")
        return path == "." or path.startswith(kept)

    def relocate(self, image: Image, origin: Path, path: Path) -> None:
        """Codex stores absolute log paths, and would append to the original's logs."""
        for database in path.glob("state_*.sqlite"):
            with closing(sqlite3.connect(database, isolation_level=None)) as db:
                db.execute("PRAGMA synchronous = OFF")
                if db.execute("SELECT 1 FROM sqlite_master WHERE name = 'threads'").fetchone():
                    move = "UPDATE threads SET rollout_path = replace(rollout_path, ?, ?)"
                    db.execute(move, (str(origin), str(path)))
