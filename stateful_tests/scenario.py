"""Scenario files: a list of steps as versioned JSON, the lasting form of a failure."""

import difflib
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rollcheck.impl import wire
from rollcheck.model.errors import HarnessError, suggestion
from rollcheck.model.records import Json
from rollcheck.model.step import STEPS, Argument, Step

VERSION = 1
BYTES_MAX = 4 << 20
STEPS_MAX = 10_000
NESTING_MAX = 8
NUMBER_MAX = 1000
POINT = re.compile(
    r"(end|after|log\.(?:append|sync|rewrite|renamed?|read|size|list|lock|create|empty|allocate"
    r"|truncate|unlink)|db\.\w+|model\.(?:respond|summarise)|tool\.call|hook|event)"
    r"(?::(\S+?))?(#[1-9]\d{0,5})?"
)
APPENDS = [*wire.RECORDS, *wire.EVENTS, "draft", "repair"]
SAVED = Path(__file__).parent / "scenarios"


def step_to_json(step: Step) -> Json:
    values = {k: step_to_json(v) if isinstance(v, Step) else v for k, v in step.changed().items()}
    return {"step": step.name, **dict(sorted(values.items(), key=lambda kv: kv[0] == "during"))}


def dumps(steps: Sequence[Step], note: str = "") -> str:
    """One step to a line, for people to read and edit."""
    lines = ",\n".join(f"    {json.dumps(step_to_json(step))}" for step in steps)
    noted = f'  "note": {json.dumps(note)},\n' if note else ""
    return f'{{\n  "version": {VERSION},\n{noted}  "steps": [\n{lines}\n  ]\n}}\n'


def read(path: Path) -> Any:
    """Any JSON file of ours that people may edit."""
    try:
        with path.open("rb") as file:
            data = file.read(BYTES_MAX + 1)
    except OSError as error:
        raise HarnessError(f"{path}: {error.strerror}") from None
    if len(data) > BYTES_MAX:
        raise HarnessError(f"{path}: larger than the limit of {BYTES_MAX} bytes")
    return parse(data, path)


def parse(data: bytes | str, source: object = "scenario") -> Any:
    try:
        return json.loads(data, object_pairs_hook=_object)
    except (ValueError, RecursionError) as error:
        raise HarnessError(f"{source}: not JSON: {error}") from None


def inline(argument: object) -> bool:
    """Whether it is a scenario itself, and not the path of one."""
    return isinstance(argument, str) and re.match(r'\s*\{\s*"', argument) is not None


def _object(pairs: list[tuple[str, Any]]) -> Json:
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1:
            raise ValueError(f"an object has the key {name!r} twice")
    return dict(pairs)


def load(path: Path) -> list[Step]:
    return from_json(read(path), path)


def from_json(document: Any, source: object = "scenario") -> list[Step]:
    try:
        return _steps(document)
    except HarnessError as error:
        raise HarnessError(f"{source}: {error}") from None


def _steps(document: Any) -> list[Step]:
    if not isinstance(document, dict):
        raise HarnessError('a scenario is a JSON object with "steps"')
    require_known(document, ("version", "note", "steps", "behaviours"), "the scenario", "key")
    behaviours = document.get("behaviours", [])
    if not isinstance(behaviours, list) or any(type(each) is not int for each in behaviours):
        raise HarnessError('"behaviours" must be a list of numbers')
    if document.get("version", VERSION) != VERSION:
        raise HarnessError(f"this rollcheck reads version {VERSION}, not {document['version']!r}")
    steps = document.get("steps")
    if not isinstance(steps, list) or len(steps) > STEPS_MAX:
        raise HarnessError(f'"steps" must be a list of at most {STEPS_MAX} steps')
    found = [step_from_json(each, f"step {number}") for number, each in enumerate(steps, 1)]
    if sum(step.length_unrolled() for step in found) > STEPS_MAX:
        raise HarnessError(f"with their repeats, there are more than {STEPS_MAX} steps")
    return found


def step_from_json(raw: Any, place: str, depth: int = 0) -> Step:
    if not isinstance(raw, dict) or not isinstance(raw.get("step"), str):
        raise HarnessError(f'{place}: expected an object such as {{"step": "turn"}}')
    if depth > NESTING_MAX:
        raise HarnessError(f"{place}: steps may nest at most {NESTING_MAX} deep")
    if (name := raw["step"]) not in STEPS:
        hint = suggestion(name, list(STEPS), "see `rollcheck list steps faults`.")
        raise HarnessError(
            f"{place}: unknown step {name!r}; {hint} If it is a plugin's, --plugin is missing"
        )
    kind, place = STEPS[name], f"{place} ({name})"
    values = {name: value for name, value in raw.items() if name != "step"}
    require_known(values, kind.arguments, place, "argument")
    for name, value in values.items():
        values[name] = _value(kind.arguments[name], value, f"{place}, {name}", depth)
    return kind(**values)


def _value(argument: Argument, value: Any, place: str, depth: int) -> Any:
    if argument.kind == "operation":
        return step_from_json(value, place, depth + 1)
    if argument.kind == "point":
        found = POINT.fullmatch(value) if isinstance(value, str) else None
        if not found:
            raise HarnessError(f"{place}: {value!r} is no await point, such as log.append#2")
        # Other stores have other kinds of record, so only a near miss is taken for a typo.
        kind = found[2] if found[1] == "log.append" and found[2] not in APPENDS else None
        if kind and difflib.get_close_matches(kind, APPENDS, 1, cutoff=0.92):
            require_known([kind], APPENDS, place, "record")
        return value
    if argument.kind == "text":
        return str(value)
    options = argument.values
    if all(type(option) is int for option in options):
        if type(value) is not int or not min(options) <= value <= NUMBER_MAX:
            raise HarnessError(f"{place}: expected a number from {min(options)} to {NUMBER_MAX}")
    elif not any(type(value) is type(option) and value == option for option in options):
        shown = ", ".join(map(json.dumps, options))
        raise HarnessError(f"{place}: {json.dumps(value)} is not one of {shown}")
    return value


def require_known(names: Iterable[str], allowed: Iterable[str], place: str, what: str) -> None:
    choices = list(allowed)
    for name in names:
        if name not in choices:
            raise HarnessError(f"{place}: unknown {what} {name!r}; {suggestion(name, choices)}")


def load_folders(folders: Iterable[Path]) -> list[tuple[Path, list[Step]]]:
    paths = []
    for folder in folders:
        if not folder.is_dir():
            raise HarnessError(f"{folder} is no folder of scenarios")
        paths += sorted(folder.glob("**/*.json"))
    return [(path, load(path)) for path in paths]
