"""The storage from which a real program failed to recover, saved beside the scenario.

Real programs do not repeat exactly, so the steps may not lead to the same storage again. A saved
image is a zip file of that storage and of what the model allowed at the time, which is all
that the closing recovery needs. docs/results.md has the format.
"""

import io
import json
import stat
import zipfile
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from cattrs import BaseValidationError, Converter, override
from cattrs.cols import namedtuple_dict_structure_factory, namedtuple_dict_unstructure_factory

from rollcheck.faults.storage.durability import Synced
from rollcheck.faults.storage.images import ROOT, File, Image
from rollcheck.model.calls import Clock
from rollcheck.model.claims import Claims
from rollcheck.model.conversation import Thread
from rollcheck.model.errors import HarnessError
from rollcheck.model.records import Json
from rollcheck.model.retention import Unseen
from rollcheck.model.states import State, Told
from rollcheck.model.threads import Threads

VERSION = 2
BYTES_MAX = 1 << 30
MODEL, STORE = "model.json", "store"
FLAGS = ("established", "current", "damaged", "untold", "forfeit")
OPTIONAL_FLAGS = ("archived", "put_away", "remote")
TYPES = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK, stat.S_IFIFO, stat.S_IFSOCK)


class SavedImage(NamedTuple):
    image: Image
    origin: Path  # Where the folder was, which its files may name.
    model: Threads
    written: list[str]  # The threads that take turns in the recovery.
    faults: list[str]  # Those that had struck.


def path_beside(scenario: Path) -> Path:
    return scenario.with_suffix(".image.zip")


def dumps(saved: SavedImage) -> bytes:
    packed, claims = io.BytesIO(), saved.model.claims
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        model = {
            "version": VERSION,
            "target": [claims.name, claims.version],
            "origin": str(saved.origin),
            **_write_image(archive, saved.image),
            "threads": list(map(_thread_to_json, saved.model.followed)),
            "written": saved.written,
            "turns": saved.model.turns,
            "texts": saved.model.texts,
            "interrupted": saved.model.interrupted,
            "deleted": saved.model.deleted,
            "older": sorted(saved.model.older),
            "clock": saved.model.clock,
            "faults": saved.faults,
        }
        archive.writestr(MODEL, json.dumps(model))
    return packed.getvalue()


def load(path: Path, claims: Claims) -> SavedImage | None:
    """None if there is none, or if another program or release left it."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > BYTES_MAX:
                raise ValueError(f"it holds more than {BYTES_MAX} bytes")
            model = json.loads(archive.read(MODEL))
            if model["target"] != [claims.name, claims.version]:
                return None
            if "version" not in model:
                model, image = _from_version_1(model, archive)
            elif model["version"] == VERSION:
                image = _read_image(archive, model)
            else:
                raise ValueError(f"this rollcheck reads up to version {VERSION}")
        origin, written, faults = Path(model["origin"]), model["written"], model["faults"]
        return SavedImage(image, origin, _model(model, claims), list(written), list(faults))
    except FileNotFoundError:
        return None
    except (
        zipfile.BadZipFile,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        BaseValidationError,
    ) as error:
        raise HarnessError(f"{path} is no saved crash image: {error}") from None


# The storage. Files are numbered from 1, and the folder itself is 0.


def _write_image(archive: zipfile.ZipFile, image: Image) -> Json:
    numbers = {key: number for number, key in enumerate([ROOT, *image.files])}
    paths = {key: path for path, key in image.paths().items() if path.isprintable()}

    def entry(name: str, data: bytes) -> str:
        archive.writestr(name, data)
        return name

    files = []
    for key, file in image.files.items():
        name = f"{STORE}/{paths[key]}" if key in paths else f"other/{numbers[key]}"
        data = entry(name + "/" * stat.S_ISDIR(file.mode), file.data)
        behind = file.synced.data != file.data
        synced = entry(f"synced/{numbers[key]}", file.synced.data) if behind else data
        known = {"mode": file.mode, "modified": file.modified, "truncated": file.synced.size}
        files.append({"data": data, "synced": synced, **known})
    return {"files": files} | {
        field: [
            [numbers[d], name, numbers[key]] for (d, name), key in names.items() if d in numbers
        ]
        for field, names in (("names", image.names), ("names_synced", image.names_synced))
    }


def _read_image(archive: zipfile.ZipFile, model: Json) -> Image:
    files: dict[Any, File] = {}
    for number, file in enumerate(model["files"], 1):
        if stat.S_IFMT(file["mode"]) not in TYPES:
            raise ValueError(f"{file['data']} is a device")
        synced = Synced(archive.read(file["synced"]), file["truncated"])
        mode = file["mode"] & ~(stat.S_ISUID | stat.S_ISGID)
        files[f"#{number}"] = File(archive.read(file["data"]), synced, mode, file["modified"])
    keys = [ROOT, *files]
    names, names_synced = (
        {
            (keys[directory], _name(name)): keys[1:][file - 1]
            for directory, name, file in model[field]
        }
        for field in ("names", "names_synced")
    )
    return Image(files, names, names_synced)


def _name(name: str) -> str:
    if name in ("", ".", "..") or "/" in name:
        raise ValueError(f"{name!r} lies outside the store")
    return name


# The model


def _model(saved: Json, claims: Claims) -> Threads:
    model = Threads(claims)
    model.followed = [_thread(each, claims) for each in saved["threads"]]
    model.turns, model.texts = int(saved["turns"]), dict(saved["texts"])
    for thread in model.followed:
        thread.texts = model.texts
    model.deleted, model.older = tuple(saved.get("deleted", ())), frozenset(saved.get("older", ()))
    model.clock = Clock(*saved["clock"]) if saved.get("clock") else None
    model.interrupted = bool(saved["interrupted"])
    model.forfeit = any(thread.forfeit for thread in model.followed)
    return model


def _thread_to_json(thread: Thread) -> Json:
    return {
        "id": thread.ref,
        "legacy": thread.legacy,
        "allowed": STATES.unstructure(thread.live),
        "past": STATES.unstructure(list(dict.fromkeys(thread.past))),
        "since": thread.since,
        "shown": thread.shown,
        **{flag: getattr(thread, flag) for flag in (*FLAGS, *OPTIONAL_FLAGS)},
    }


def _thread(saved: Json, claims: Claims) -> Thread:
    live, past = (STATES.structure(saved[key], list[State]) for key in ("allowed", "past"))
    thread = Thread(saved["id"], claims, saved["legacy"], live)
    thread.past, thread.since, thread.loaded = past, saved["since"], False
    thread.shown = None if saved["shown"] is None else tuple(saved["shown"])
    for flag in (*FLAGS, *saved.keys() & OPTIONAL_FLAGS):
        setattr(thread, flag, bool(saved[flag]))
    return thread


def _token_to_json(token: str) -> str | Json:
    if isinstance(token, Unseen):
        return {"before": token.before, "summaries": token.summaries, "optional": token.optional}
    return token


def _token(saved: str | Json, _: type) -> str:
    if isinstance(saved, str):
        return saved
    summaries = {token: tuple(given) for token, given in saved["summaries"].items()}
    return Unseen(tuple(saved["before"]), summaries, saved["optional"])


STATES = Converter()
STATES.register_unstructure_hook(str, _token_to_json)
STATES.register_structure_hook(str, _token)
KEYS: Json = {"listable": override(rename="listed"), "user": override(rename="prompted")}
for kind in (Told, State):
    STATES.register_unstructure_hook(
        kind, namedtuple_dict_unstructure_factory(kind, STATES, **KEYS)
    )
    STATES.register_structure_hook(kind, namedtuple_dict_structure_factory(kind, STATES, **KEYS))


def _from_version_1(model: Json, archive: zipfile.ZipFile) -> tuple[Json, Image]:
    """It has plain files, and each container or record as a list that starts with its type."""
    turn = "id", "listed", "history_before", "window_before", "prompted", "ending", "whole"
    records = {"State": ("history", "window", "turns", "cwds"), "Told": turn}

    def untagged(value: Any) -> Any:
        if not isinstance(value, list):
            return value
        parts = list(map(untagged, value[1:]))
        return dict(zip(records[value[0]], parts, strict=True)) if value[0] in records else parts

    threads = [{name: untagged(value) for name, value in each.items()} for each in model["threads"]]
    for each in threads:
        each |= {"id": each["ref"], "allowed": each["live"], "shown": None, "forfeit": False}
    contents: dict[str, bytes | None] = {}
    for entry in archive.infolist():
        if entry.filename != MODEL:
            top, *parts = map(_name, PurePosixPath(entry.filename).parts)
            if top != STORE or not parts:
                raise ValueError(f"{entry.filename!r} lies outside the store")
            contents |= {"/".join(parts[:depth]): None for depth in range(1, len(parts))}
            contents["/".join(parts)] = None if entry.is_dir() else archive.read(entry)
    added = {"written": [each["id"] for each in threads], "interrupted": False, "faults": ["kill"]}
    return model | added | {"threads": threads}, Image.of(contents)
