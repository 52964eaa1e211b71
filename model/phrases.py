"""Tokens, points and files as people say them."""

from collections.abc import Sequence

NAMES = {
    "u": "prompt",
    "a": "answer",
    "c": "tool call",
    "o": "tool output",
    "r": "reasoning",
    "s": "summary",
}
POINTS = {
    "log.append": "write",
    "log.sync": "fsync",
    "log.renamed": "fsync of the folder",
    "log.empty": "truncating open",
    "log.create": "file creation",
    "log.list": "listing of files",
    "log.size": "stat",
    "db.sync": "fsync",
    "db.commit": "SQLite commit",
    "db.read": "SQLite query",
    "model.respond": "request to the model",
    "model.summarise": "request for a summary",
    "tool.call": "tool call",
    "after": "point after the other fault",
}
CUTS = {
    "nothing": "none of which lands",
    "half": "of which half lands",
    "in-character": "which is cut part-way, inside any multi-byte character",
    "before-newline": "of which all but the last byte lands",
    "whole": "all of which lands",
}
UNSYNCED = {
    "lost": "losing what was not synced",
    "half-kept": "keeping half of what was not synced",
    "zeroed": "leaving zeros for what was not synced",
}
LISTED_MAX = 4
NAME_MAX = 32


def with_article(noun: str) -> str:
    return f"{'an' if noun[:1] in 'aeiouI' else 'a'} {noun}"


def listed(words: Sequence[str]) -> str:
    if len(words) > LISTED_MAX:
        words = [*words[: LISTED_MAX - 1], f"{len(words) - LISTED_MAX + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def message_name(token: str) -> str:
    """`a2` is "answer 2", and `s3.0` "summary 3": the number is that of its turn."""
    name, number = NAMES.get(token[:1]), token[1:].partition("(")[0].removesuffix(".0")
    if name is None or not number[:1].isdecimal():
        return token
    return f"the repeated {name}" if number == "0" else f"{name} {number}"


def messages(tokens: Sequence[str]) -> str:
    return listed(list(map(message_name, tokens)))


def action(point: str) -> str:
    """What a store does at a kind of point."""
    kind = point.partition(":")[0]
    return POINTS.get(kind, kind.rpartition(".")[2])


def place(point: str) -> str:
    """`log.append:compacted#2` is "at its 2nd write of a compacted record"."""
    name, _, nth = point.partition("#")
    if name in ("", "end"):
        return "just after its reply"
    kind, _, detail = name.partition(":")
    what = f" of {with_article(detail)} record" if kind == "log.append" else f" ({detail})"
    return f"at its {_ordinal(int(nth or 1))} {action(kind)}{what if detail else ''}"


def _ordinal(number: int) -> str:
    suffix = "th" if 10 < number % 100 < 14 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"


def file_name(path: str) -> str:
    """Without its folder, and without the middle of a long name."""
    name = "the folder" if path == "." else path.rpartition("/")[2]
    return name if len(name) <= NAME_MAX else f"{name[:8]}…{name[-14:]}"
