"""Text inside Markdown, where no markup, link or mention of its own takes effect."""

import re

from rollcheck.reports.words import safe

CODE_MAX = 300
PLAIN = re.compile(r"(?:[^\W_]|[ ,;'“”…/()-]|(?<=[^\W_])_(?=[^\W_])|[.:](?![/\w]))*")
WORD = re.compile(r"\S+(?<![.,;:”])")


def _fence(text: str, least: int) -> str:
    """More backticks than any run of them in the text."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str) -> str:
    text = safe(text if len(text) <= CODE_MAX else f"{text[:CODE_MAX]} …")
    ticks = _fence(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text or not text else f"`{text}`"


def prose(text: str) -> str:
    """Any word that is more than letters and plain punctuation goes inside code."""
    return WORD.sub(lambda word: word[0] if PLAIN.fullmatch(word[0]) else code(word[0]), safe(text))


def block(lines: list[str], language: str = "text") -> str:
    text = "\n".join(map(safe, lines))
    return f"{_fence(text, 3)}{language}\n{text}\n{_fence(text, 3)}"
