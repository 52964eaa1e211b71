"""What all the stores of one Codex target share."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple


class Installation(NamedTuple):
    binary: Path
    desk: Path  # Holds the threads' working directories. A hook needs its own to exist.
    databases: Mapping[str, bytes]  # Empty ones, which save a new home from migrating its own.
    hooks: Mapping[str, str]  # The hash under which Codex trusts each hook, by its key.
    release: tuple[int, ...] = ()

    def cwd(self, name: str | None) -> str | None:
        if name is None:
            return None
        path = self.desk / name.lstrip("/")
        path.mkdir(parents=True, exist_ok=True)
        return str(path)
