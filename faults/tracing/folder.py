"""A folder's contents as a value."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rollcheck.faults.tracing.changes import Roles

Files = Mapping[str, bytes | None]  # By relative path. None is a directory.


class Snapshot(NamedTuple):
    files: Files
    origin: Path  # The folder that held them.


def read_folder(folder: Path, roles: Roles) -> Files:
    found: dict[str, bytes | None] = {}
    pending = [""]
    while pending:
        parent = pending.pop()
        for entry in list(os.scandir(folder / parent)):
            path = parent + entry.name
            if roles(path) and entry.is_dir(follow_symlinks=False):
                found[path] = None
                pending.append(f"{path}/")
            elif roles(path) and entry.is_file(follow_symlinks=False):
                with suppress(FileNotFoundError):
                    found[path] = Path(entry).read_bytes()
    return found


def write_folder(folder: Path, files: Files) -> None:
    for path, data in sorted(files.items()):
        if data is None:
            (folder / path).mkdir(parents=True, exist_ok=True)
        else:
            (folder / path).write_bytes(data)
