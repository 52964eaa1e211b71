"""Where a reader's answer departs from the expected one, by JSON path."""

import json
from collections.abc import Iterator
from enum import Enum
from itertools import takewhile, zip_longest
from typing import Any

from rollcheck.model.records import Json

WIDTH = 160


class Absent(Enum):
    KEY = "no such key"
    ENTRY = "nothing"


def differences(expected: Any, got: Any, path: str = "") -> Iterator[str]:
    """A reader may add keys of its own, except to the world state, where a stale key is a bug."""
    if isinstance(expected, dict) and isinstance(got, dict):
        exact = path.startswith("world_state")
        for key in expected | got if exact else expected:
            place = f"{path}.{key}" if path else key
            yield from differences(expected.get(key, Absent.KEY), got.get(key, Absent.KEY), place)
    elif isinstance(expected, list) and isinstance(got, list):
        if len(expected) != len(got):
            yield f"{path}: expected {len(expected)} entries, got {len(got)}"
        for index, pair in enumerate(zip_longest(expected, got, fillvalue=Absent.ENTRY)):
            if found := list(differences(*pair, f"{path}[{index}]")):
                yield from found
                break  # An entry that is missing shifts all the rest.
    elif expected != got or isinstance(expected, bool) != isinstance(got, bool):
        if isinstance(expected, str) and isinstance(got, str):
            common = takewhile(lambda pair: pair[0] == pair[1], zip(expected, got, strict=False))
            start = len(list(common)) - WIDTH // 2
            if start > 0:
                expected, got = f"…{expected[start:]}", f"…{got[start:]}"
        yield f"{path or 'the answer'}: expected {shown(expected)}, got {shown(got)}"


def overruns(limit: Json, got: Json) -> Iterator[str]:
    """A projector that stops may have committed any part of what came before, and nothing more."""
    for table, key in (("turns", "turn_id"), ("items", "item_id")):
        allowed = [row[key] for row in limit[table]]
        for row in got.get(table) or ():
            if row[key] not in allowed:
                yield f"{table}: {shown(row[key])} comes after the line that must stop it"
    for column, furthest in limit["position"].items():
        reached = (got.get("position") or {}).get(column, 0)
        if not isinstance(reached, int) or reached > furthest:
            yield f"position.{column}: expected at most {furthest}, got {shown(reached)}"


def shown(value: Any) -> str:
    if isinstance(value, Absent):
        return value.value
    text = json.dumps(value, ensure_ascii=False, default=repr)
    return text if len(text) <= WIDTH else f"{text[:WIDTH]}…"
