"""A file as lines, each with any damage that can be seen in it: in Codex's format, or any JSON."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from rollcheck.faults.lines import OBJECT, classify, decode, seam
from rollcheck.model.codex.records import BAD, TERMINALS, Record


class Line(NamedTuple):
    offset: int
    data: bytes
    flaw: str | None = None  # A key of `results.FLAWS`.
    ordinal: int | None = None
    kind: str = ""


def lines_of(data: bytes, rollout: bool) -> list[Line]:
    lines, offset = [], 0
    for line in data.removesuffix(b"\n").split(b"\n") if data else ():
        lines.append(Line(offset, line))
        offset += len(line) + 1
    if rollout:
        return list(_records(lines))
    if not re.match(rb"[{[\0]", data) or _parses(data.rstrip(b"\0")):
        return lines
    if len(lines) > 1 and not any(_parses(line.data) for line in lines):
        return lines  # It may be any format.
    return [line._replace(flaw=_flaw(line.data)) for line in lines]


def incomplete(lines: list[Line]) -> bool:
    """Whether a file holds nothing whole."""
    return all(line.flaw in ("torn", "encoding") for line in lines)


def _parses(data: bytes) -> bool:
    try:
        json.loads(data.decode())
    except (ValueError, RecursionError):
        return False
    return True


def _flaw(line: bytes) -> str | None:
    if not line.strip() or _parses(line):
        return None
    return "glued" if start_of_second(line) else "torn" if is_text(line) else "encoding"


def is_text(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


def start_of_second(line: bytes) -> int | None:
    """Where a record starts that was glued to another."""
    whole = (each.start() for each in OBJECT.finditer(line, 1) if _parses(line[each.start() :]))
    return seam(line) or next(whole, None)


def _records(lines: list[Line]) -> Iterator[Line]:
    ended, written, last = set[tuple[str, str]](), set[tuple[int, str]](), None
    for line in lines:
        record, flaw = decode(line.data), None
        ending, content = _ending(record), (record.ordinal or 0, str(record.payload))
        if record.kind == BAD:
            flaw = classify(line.data).flaw
            flaw = flaw if flaw == "glued" or is_text(line.data) else "encoding"
        elif record.ordinal is not None and last is not None and record.ordinal != last + 1:
            flaw = "gap" if record.ordinal > last else "repeated"
            flaw = "copied" if content in written else flaw
        elif ending in ended:
            flaw = "doubled"
        if ending:
            ended.add(ending)
        written.add(content)
        last = last if record.ordinal is None else record.ordinal
        yield line._replace(flaw=flaw, ordinal=record.ordinal, kind=record.kind)


def _ending(record: Record) -> tuple[str, str] | None:
    """The turn or item that a record ends, which should happen once."""
    turn = str(record.payload.get("turn_id"))
    if record.kind == "item_completed":
        return turn, record.payload["item"]["id"]
    return (turn, "") if record.kind in TERMINALS and record.payload.get("turn_id") else None
