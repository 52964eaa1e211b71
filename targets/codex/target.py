"""Codex's releases and what each one supports."""

import re
import shutil
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from rollcheck.model.claims import Claims
from rollcheck.model.codex.releases import policy_of
from rollcheck.model.errors import HarnessError
from rollcheck.model.script import CONTENTS
from rollcheck.targets.codex.installation import Installation
from rollcheck.targets.codex.store import CodexSite
from rollcheck.targets.gated import GatedTarget
from rollcheck.targets.host import Host

CAPABILITIES = {
    *("auto-compaction", "cancel", "clone", "crash-points", "endings", "fork", "fork-at-turn"),
    *("legacy", "listing", "paging", "phases", "projection-file", "rate-limits", "rollout"),
    *("rows", "second-writer", "settings", "summary-errors", "tools", "window"),
    # A request that holds a lone surrogate gets no reply at all.
    *(f"content:{content}" for content in CONTENTS if content != "lone-surrogate"),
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


class CodexTarget(GatedTarget):
    def __init__(self, binary: str | None, passed: Mapping[str, str] | None = None) -> None:
        found = find_binary(binary)
        super().__init__(Host(passed or {}, ignored_size=WAKE_UP))
        try:
            self._meet(Installation(found, self.host.root / "desk", {}, {}))
        except BaseException:
            self.close()
            raise

    def _meet(self, bare: Installation) -> None:
        with closing(CodexSite(self.host, bare, Claims("codex"))) as site:
            agent, methods = site.introduce()
            hooks = site.hook_hashes()
            site.stop("kill")
            databases = site.home.databases()
        release = re.search(r"/(\d+)\.(\d+)\.(\d+)", agent)
        if release is None:
            raise HarnessError(f"{bare.binary} names no release in its user agent {agent!r}")
        numbers = tuple(map(int, release.groups()))
        self.installation = bare._replace(databases=databases, hooks=hooks, release=numbers)
        undo = {name for name in ("revert", "rollback") if f"`thread/{name}`" in methods}
        optional = [*undo, *(["undo"] if undo else []), *(["hooks"] if hooks else [])]
        policy = policy_of(numbers)
        if policy != "strict":  # A strict release gives an unknown record's ordinal to the next.
            optional.append("newer-records")
        self.claims = Claims(
            "codex",
            ".".join(release.groups()),
            self.host.capabilities.union(CAPABILITIES, optional),
            retains="user-messages",
            ordinals=policy,
        )

    def open(self, root: Path | None = None) -> CodexSite:
        return CodexSite(self.host, self.installation, self.claims, root)
