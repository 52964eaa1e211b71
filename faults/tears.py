"""How much of a write lands, and what power loss leaves of bytes that were never synced."""

import re

CUTS = ("nothing", "half", "in-character", "before-newline", "whole")
UNSYNCED = ("lost", "half-kept", "zeroed")
_CONTINUATION = re.compile(rb"[\x80-\xbf]")


def torn(data: bytes, cut: str) -> bytes:
    """The part of a write that lands. With no multi-byte character, `in-character` is `half`."""
    if cut == "in-character" and (inside := _CONTINUATION.search(data)):
        return data[: inside.start()]
    ends = {"nothing": 0, "before-newline": len(data) - 1, "whole": len(data)}
    return data[: ends.get(cut, len(data) // 2)]


def after_power_loss(data: bytes, synced: int, unsynced: str) -> bytes:
    """A file system may grow a file before it writes the data, which then reads as zeros."""
    if unsynced == "zeroed":
        return data[:synced].ljust(len(data), b"\0")
    return data[: synced if unsynced == "lost" else (synced + len(data)) // 2]
