"""Why a line is no record, in words that hold none of its content."""

import re
from typing import NamedTuple

import orjson

from rollcheck.impl import wire
from rollcheck.model.codex.records import ITEM_KINDS
from rollcheck.model.records import Json

NESTING_MAX = 1024  # The JSON parser's.
NAME = re.compile(r"[A-Za-z][\w.]{0,63}", re.ASCII)
BYTE_ORDER_MARKS = (b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")
# Codex writes these keys first and in this order, so a fragment still tells what it was.
OPENING = re.compile(
    rb'\{"timestamp": ?"[^"]*", ?(?:"ordinal": ?(\d{1,18}), ?)?'
    rb'(?:"type": ?"(\w{1,64})"(?:, ?"payload": ?\{"type": ?"(\w{1,64})")?)?'
)


class Flaw(NamedTuple):
    code: str  # mark, zeros, encoding, surrogate, nesting, syntax, unknown or shape
    cause: str
    kind: str | None = None  # The record or event type that the line shows.
    ordinal: int | None = None


def flaw_of(line: bytes) -> Flaw:
    try:
        raw = orjson.loads(line)
    except orjson.JSONDecodeError as error:
        opening = OPENING.match(line)
        ordinal, outer, inner = opening.groups() if opening else (None, None, None)
        shown = inner if outer == b"event_msg" else outer
        kind = shown.decode() if shown else None
        return Flaw(*_unparsed(line, error.msg), kind, int(ordinal) if ordinal else None)
    if type(raw) is not dict:
        return Flaw("syntax", "it is not a JSON object")
    kind, payload = raw.get("type"), raw.get("payload")
    if kind == "event_msg" and type(payload) is dict:
        kind = payload.get("type")
    kind = kind if type(kind) is str and NAME.fullmatch(kind) else None
    number = wire.decode(line).ordinal
    try:
        wire.checked(raw)
    except wire.Malformed as error:
        return Flaw("unknown" if "unknown" in str(error) else "shape", str(error), kind, number)
    return Flaw("unknown", "this release cannot decode it", kind, number)


def unknown_item(item: Json) -> str | None:
    """What to say of a model item that is left out of history for its type."""
    if item["type"] in ITEM_KINDS:
        return None
    kind = f"the unknown type {item['type']}" if NAME.fullmatch(item["type"]) else "no valid type"
    return f"a model item of {kind} is left out of the history"


def _unparsed(line: bytes, complaint: str) -> tuple[str, str]:
    if line.startswith(BYTE_ORDER_MARKS):
        return "mark", "it starts with a byte-order mark"
    if b"\0" in line:
        return "zeros", "it holds NUL bytes"
    try:
        line.decode()
    except UnicodeDecodeError:
        return "encoding", "it is not valid UTF-8"
    if "depth limit" in complaint:
        return "nesting", f"it nests more than {NESTING_MAX} deep"
    if "surrogate" in complaint and line.rstrip().endswith(b"}"):
        return "surrogate", "it holds a lone surrogate escape"
    return "syntax", "it is not whole JSON"
