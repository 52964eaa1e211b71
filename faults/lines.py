"""Reading the lines of a Codex-format log, for the harness."""

import re
from functools import lru_cache

from rollcheck.impl import wire
from rollcheck.model.codex.observations import LogFile
from rollcheck.model.codex.records import BAD, BLANK, Record

# The crash images of one execution share nearly all their lines. This is the harness's own:
# a store must never be handed these records, which it could change.
decode = lru_cache(maxsize=1024)(wire.decode)


OBJECT, RECORD_START = re.compile(rb'\{\s*"'), b'{"timestamp":"'
Lines = list[tuple[bytes, Record]]


def whole_lines(data: bytes) -> Lines:
    return [(line, decode(line)) for line in data.split(b"\n")[:-1]]


def seam(line: bytes) -> int | None:
    """Where a record starts that ends this bad line, or else the last one that was begun."""
    starts = [found.start() for found in OBJECT.finditer(line, 1)]
    whole = (start for start in starts if decode(line[start:]).kind not in (BAD, BLANK))
    return next(whole, None) or max(line.rfind(RECORD_START), 0) or None


def header_of(log: LogFile) -> Record:
    return decode(log.data.partition(b"\n")[0])
