"""How much of a write lands."""

import re

from rollcheck.model import phrases

CUTS = tuple(phrases.CUTS)
SECTOR = 512
_CONTINUATION = re.compile(rb"[\x80-\xbf]")


def torn(data: bytes, cut: str) -> bytes:
    """The part of a write that lands. With no multi-byte character, `in-character` is `half`."""
    if cut == "in-character" and (inside := _CONTINUATION.search(data)):
        return data[: inside.start()]
    ends = {"nothing": 0, "before-newline": len(data) - 1, "whole": len(data)}
    return data[: ends.get(cut, len(data) // 2)]


def landed(data: bytes, cut: str, offset: int, size: int) -> bytes:
    """Of a write into a file of that size. What overwrites is torn only between sectors."""
    part = torn(data, cut)
    end = offset + len(part)
    if end > size or part == data:
        return part
    return part[: max(end - end % SECTOR - offset, 0)]
