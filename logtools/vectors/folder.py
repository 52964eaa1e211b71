"""Vectors as plain files, one folder each."""

import difflib
from collections.abc import Iterable, Sequence
from pathlib import Path

import orjson
from attrs import field, frozen
from attrs.validators import deep_iterable, in_, matches_re
from cattrs import BaseValidationError, transform_error

from rollcheck.logtools.vectors import releases
from rollcheck.logtools.vectors.cases import CASES
from rollcheck.logtools.vectors.vector import FIELDS, POLICIES, Vector, build
from rollcheck.model.codex.records import LogFile
from rollcheck.model.errors import HarnessError
from rollcheck.model.records import Json
from rollcheck.reports.files import CONVERTER
from rollcheck.stateful_tests import scenario

VERSION = 1
MANIFEST = "vector.json"
FILE_NAME = matches_re(r"[\w.-]+\.jsonl")


@frozen
class Manifest:
    version: int = field(validator=in_([VERSION]))
    about: str
    log: str = field(validator=FILE_NAME)
    ancestors: list[str] = field(factory=list, validator=deep_iterable(FILE_NAME))
    codex: dict[str, list[str]] = field(factory=dict)


def chosen(known: Iterable[str], parts: Sequence[str]) -> list[str]:
    """The names that contain one of the parts. All, if none is given."""
    names = list(known)
    for part in parts:
        if not any(part in name for name in names):
            close = difflib.get_close_matches(part, names, 1)
            hint = f": did you mean {close[0]}?" if close else ""
            raise HarnessError(f"no vector's name contains {part!r}{hint}")
    return [name for name in names if not parts or any(part in name for part in parts)]


def built_in(parts: Sequence[str] = ()) -> list[Vector]:
    return [releases.marked(build(name)) for name in chosen(CASES, parts)]


def write(vectors: list[Vector], root: Path) -> None:
    root.mkdir(parents=True, exist_ok=True)
    if any(root.iterdir()):
        raise HarnessError(f"{root} is not empty: name a new folder")
    for vector in vectors:
        folder = root / vector.name
        folder.mkdir()
        write_logs(vector, folder)
        *ancestors, own = (log.name for log in vector.lineage)
        manifest = Manifest(VERSION, vector.about, own, ancestors, vector.codex)
        (folder / "scenario.json").write_text(scenario.dumps(CASES[vector.name].steps))
        write_json(folder / "reconstruct.json", vector.reconstruction)
        for policy, expected in vector.projections.items():
            write_json(folder / f"project.{policy}.json", expected)
        write_json(folder / MANIFEST, CONVERTER.unstructure(manifest))


def write_logs(vector: Vector, folder: Path) -> None:
    for log in vector.lineage:
        (folder / log.name).write_bytes(log.data)


def write_json(path: Path, value: Json) -> None:
    path.write_bytes(orjson.dumps(value, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))


def load(root: Path, parts: Sequence[str] = ()) -> list[Vector]:
    names = sorted(path.parent.name for path in root.glob(f"*/{MANIFEST}"))
    if not names:
        raise HarnessError(f"{root} holds no vectors: `rollcheck vectors write` makes them")
    return [_load(root / name) for name in chosen(names, parts)]


def _load(folder: Path) -> Vector:
    try:
        manifest = CONVERTER.structure(_read(folder / MANIFEST, ()), Manifest)
    except BaseValidationError as error:
        cause = transform_error(error)[0]
        raise HarnessError(f"{folder / MANIFEST}: no manifest of version 1: {cause}") from None
    names = [*manifest.ancestors, manifest.log]
    paths = {policy: folder / f"project.{policy}.json" for policy in POLICIES}
    keys = ("stops", *FIELDS["project"])
    return Vector(
        folder.name,
        manifest.about,
        [LogFile(name, (folder / name).read_bytes()) for name in names],
        _read(folder / "reconstruct.json", FIELDS["reconstruct"]),
        {policy: _read(path, keys) for policy, path in paths.items() if path.exists()},
        manifest.codex,
    )


def _read(path: Path, keys: Sequence[str]) -> Json:
    try:
        value = orjson.loads(path.read_bytes())
    except ValueError as error:
        raise HarnessError(f"{path}: not JSON: {error}") from None
    if not isinstance(value, dict):
        raise HarnessError(f"{path}: not a JSON object")
    for key in keys:
        if key not in value:
            raise HarnessError(f"{path}: {key!r} is missing")
    return value
