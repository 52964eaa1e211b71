"""Reading the lines of a Codex-format log, and telling why one is no record."""

import re
from functools import lru_cache
from typing import NamedTuple

import orjson

from rollcheck.impl import wire
from rollcheck.model.codex.records import BAD, BLANK, LogFile, Record

# The crash images of one execution share nearly all their lines. This is the harness's own:
# a store must never be handed these records, which it could change.
decode = lru_cache(maxsize=1024)(wire.decode)


OBJECT, RECORD_START = re.compile(rb'\{\s*"'), b'{"timestamp":"'
NESTING_MAX = 1024  # The JSON parser's.
TYPE_NAME = re.compile(r"[A-Za-z][\w.]{0,63}", re.ASCII)  # Anything else may be content.
BYTE_ORDER_MARKS = (b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")
# Codex writes these keys first and in this order, so a fragment still tells what it was.
OPENING = re.compile(
    rb'\{"timestamp": ?"[^"]*", ?(?:"ordinal": ?(\d{1,18}), ?)?'
    rb'(?:"type": ?"(\w{1,64})"(?:, ?"payload": ?\{"type": ?"(\w{1,64})")?)?'
)
Lines = list[tuple[bytes, Record]]


def whole_lines(data: bytes) -> Lines:
    return [(line, decode(line)) for line in data.split(b"\n")[:-1]]


def seam(line: bytes) -> int | None:
    """Where a record starts that ends this bad line, or else the last one that was begun."""
    starts = [found.start() for found in OBJECT.finditer(line, 1)]
    whole = (start for start in starts if decode(line[start:]).kind not in (BAD, BLANK))
    return next(whole, None) or max(line.rfind(RECORD_START), 0) or None


def header_of(log: LogFile) -> Record:
    end = log.data.find(b"\n")
    return decode(log.data if end < 0 else log.data[:end])


class BadLine(NamedTuple):
    """Why a line is no record. Only `line` holds any of its content."""

    line: bytes
    code: str  # mark, zeros, encoding, surrogate, nesting, syntax, unknown or shape
    cause: str
    kind: str | None = None  # The record or event type that the line shows.
    ordinal: int | None = None

    @property
    def flaw(self) -> str:
        """In one word. Seeking a seam takes quadratic time, so it is done only on request."""
        if seam(self.line):
            return "glued"
        return "torn" if decode(self.line).ordinal is None and self.line[:1] in b"{\0" else "bad"


def classify(line: bytes) -> BadLine:
    """Of a line that decodes to BAD."""
    try:
        raw = orjson.loads(line)
    except orjson.JSONDecodeError as error:
        opening = OPENING.match(line)
        ordinal, outer, inner = opening.groups() if opening else (None, None, None)
        shown = inner if outer == b"event_msg" else outer
        kind = shown.decode() if shown else None
        return BadLine(line, *_unparsed(line, error.msg), kind, int(ordinal) if ordinal else None)
    if type(raw) is not dict:
        return BadLine(line, "syntax", "it is not a JSON object")
    kind, payload = raw.get("type"), raw.get("payload")
    if kind == "event_msg" and type(payload) is dict:
        kind = payload.get("type")
    kind = kind if type(kind) is str and TYPE_NAME.fullmatch(kind) else None
    code, cause = "unknown", "this release cannot decode it"
    try:
        wire.checked(raw)
    except wire.Malformed as error:
        code, cause = "unknown" if "unknown" in str(error) else "shape", str(error)
    return BadLine(line, code, cause, kind, wire.decode(line).ordinal)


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
