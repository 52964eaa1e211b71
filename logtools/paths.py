"""Where Codex keeps its logs, and what their names say."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from rollcheck.impl.logs import rollout_id

SUFFIXES = (".jsonl", ".jsonl.zst")
FOLDERS = ("sessions", "archived_sessions")
UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
NAME = re.compile(rf"rollout-.*?({UUID.pattern})(?:_{UUID.pattern})?\.jsonl(?:\.zst)?")


def logs_under(folder: Path) -> list[Path]:
    """Sorted. Where a log is there both plain and compressed, the plain one counts."""

    def fail(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    found = {
        os.path.join(parent, name)
        for parent, _, names in os.walk(folder, onerror=fail)
        for name in names
        if name.endswith(SUFFIXES)
    }
    plain = (name for name in found if not (name.endswith(".zst") and name[:-4] in found))
    return [Path(name) for name in sorted(plain) if os.path.isfile(name)]


def relatives(log: Path) -> Iterator[Path]:
    """Where a log's ancestors may be, nearest first."""
    folder = log.absolute().parent
    yield from sorted(p for suffix in SUFFIXES for p in folder.glob(f"*{suffix}") if p.is_file())
    yield from logs_under(folder / "ancestors")
    if store := next((each for each in (folder, *folder.parents) if each.name in FOLDERS), None):
        for name in FOLDERS:
            yield from logs_under(store.with_name(name))


def named_rollout(path: Path | str) -> str | None:
    found = rollout_id(os.path.basename(path))
    return found if UUID.fullmatch(found) else None


def named_thread(path: Path) -> str | None:
    found = NAME.fullmatch(path.name)
    return found[1] if found else None
