"""Codex's releases and what each one supports."""

import logging
import re
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

from rollcheck.model.calls import Profile
from rollcheck.model.errors import HarnessError
from rollcheck.model.script import CONTENTS
from rollcheck.stateful_tests.audit.releases import policy_of
from rollcheck.stateful_tests.targets.base import Target
from rollcheck.stateful_tests.targets.codex.installation import Installation
from rollcheck.stateful_tests.targets.codex.site import CodexSite
from rollcheck.stateful_tests.targets.host import storage_features

FEATURES = {
    *("auto-compaction", "cancel", "clone", "crash-points", "endings", "fork", "fork-at-turn"),
    *("legacy", "listing", "paging", "phases", "projection-file", "rate-limits", "rollout"),
    *("rows", "second-writer", "settings", "summary-errors", "tools", "window"),
    # A request that holds a lone surrogate gets no reply at all.
    *(f"content:{content}" for content in CONTENTS if content != "lone-surrogate"),
}
NOT_ISOLATED = "no network namespace here: only its configuration keeps Codex on loopback"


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


class CodexTarget(Target):
    def __init__(self, binary: str | None) -> None:
        found = find_binary(binary)
        self.desk = tempfile.TemporaryDirectory(prefix="rollcheck-")
        try:
            self._meet(Installation(found, Path(self.desk.name).resolve(), {}, {}))
        except BaseException:
            self.close()
            raise

    def _meet(self, bare: Installation) -> None:
        with closing(CodexSite(bare, Profile("codex"))) as site:
            agent, methods = site.introduce()
            if not site.connect().isolated:
                logging.getLogger("rollcheck").warning(NOT_ISOLATED)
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
        self.profile = Profile(
            "codex",
            ".".join(release.groups()),
            storage_features().union(FEATURES, optional),
            retains="user-messages",
            ordinals=policy,
        )

    def open(self) -> CodexSite:
        return CodexSite(self.installation, self.profile)

    def close(self) -> None:
        self.desk.cleanup()
