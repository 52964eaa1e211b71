"""The storage from which a real program failed to recover, saved beside the scenario.

Real programs do not repeat exactly, so the steps may not lead to the same storage again. A
specimen is a zip file of that storage and of what the model allowed at the time, which is all
that the closing recovery needs.
"""

import io
import zipfile
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import orjson

from rollcheck.faults.tracing.folder import Snapshot
from rollcheck.model.calls import Profile
from rollcheck.model.conversation import State, Thread, Told
from rollcheck.model.errors import HarnessError

BYTES_MAX = 1 << 30
MODEL, STORE = "model.json", "store"
RECORDS: dict[str, Any] = {"State": State, "Told": Told}
CONTAINERS: dict[str, Any] = {"list": list, "tuple": tuple, "frozenset": frozenset}


class Specimen(NamedTuple):
    snapshot: Snapshot
    threads: list[Thread]
    turns: int
    texts: dict[str, str]


def path_beside(scenario: Path) -> Path:
    return scenario.with_suffix(".image.zip")


def dumps(specimen: Specimen, profile: Profile) -> bytes:
    model = {
        "target": [profile.name, profile.version],
        "origin": str(specimen.snapshot.origin),
        "threads": [
            {name: _tagged(value) for name, value in vars(thread).items() if name != "profile"}
            for thread in specimen.threads
        ],
        "turns": specimen.turns,
        "texts": specimen.texts,
    }
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(MODEL, orjson.dumps(model))
        for path, data in specimen.snapshot.files.items():
            archive.writestr(f"{STORE}/{path}{'/' if data is None else ''}", data or b"")
    return packed.getvalue()


def load(path: Path, profile: Profile) -> Specimen | None:
    """None if there is none, or if another program or release left it."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > BYTES_MAX:
                raise ValueError(f"it holds more than {BYTES_MAX} bytes")
            model = orjson.loads(archive.read(MODEL))
            if model["target"] != [profile.name, profile.version]:
                return None
            files = {
                _stored_path(entry.filename): None if entry.is_dir() else archive.read(entry)
                for entry in archive.infolist()
                if entry.filename != MODEL
            }
        threads = [Thread("", profile, False, []) for _ in model["threads"]]
        for thread, values in zip(threads, model["threads"], strict=True):
            vars(thread).update({name: _untagged(value) for name, value in values.items()})
        snapshot = Snapshot(files, Path(model["origin"]))
        return Specimen(snapshot, threads, int(model["turns"]), dict(model["texts"]))
    except FileNotFoundError:
        return None
    except (zipfile.BadZipFile, ValueError, LookupError, TypeError, AttributeError) as error:
        raise HarnessError(f"{path} is no saved crash image: {error}") from None


def _stored_path(name: str) -> str:
    top, *parts = PurePosixPath(name).parts
    if top != STORE or not parts or ".." in parts:
        raise ValueError(f"{name!r} lies outside the store")
    return "/".join(parts)


def _tagged(value: Any) -> Any:
    kind = type(value).__name__
    return [kind, *map(_tagged, value)] if kind in RECORDS | CONTAINERS else value


def _untagged(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    parts = map(_untagged, value[1:])
    return RECORDS[value[0]](*parts) if value[0] in RECORDS else CONTAINERS[value[0]](parts)
