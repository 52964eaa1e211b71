"""What the user and the stand-in model say in one turn.

Every message starts with a unique token such as `#u3#`: a letter for its role, then the number
of its turn. Histories are compared by token, so whatever a store injects on its own is ignored.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import chain
from typing import Literal, NamedTuple

from attrs import frozen

from rollcheck.model.claims import USER_BUDGET

TOKEN = re.compile(r"#([uacos]\d+(?:\.\d+)?)#")
CWD = re.compile(r"<cwd>(.*?)</cwd>")
ROLES = {"u": "user", "a": "assistant", "c": "call", "o": "output", "s": "summary"}

TOKENS_LOW, TOKENS_HIGH = 10, 600_000  # Reported usage: below and above the compaction limit.
DEFAULT_CWD = "/work/a"
CWDS = ("/work/b", DEFAULT_CWD)

# The text after the token, by content class.
CONTENTS = {
    "plain": " hello",
    "cjk": " 压缩检查点",
    "emoji": " 🧪👩‍💻",
    "line-separators": " a\u2028b\u2029c\x85d\ne\rf",
    "empty": "",  # No text at all, so no token either.
    "over-budget": " " + "界x" * (USER_BUDGET + 100),
    "at-budget": "",  # Padded to fill the compaction budget exactly.
    "lone-surrogate": " \ud83d",
}
LONG = ("over-budget", "at-budget")

Ending = Literal["completed", "failed", "interrupted"]
Mishap = Literal["summary-fails", "pre_compact", "post_compact"]


def compose(token: str, content: str) -> str:
    if content == "at-budget":
        return f"#{token}#".ljust(4 * USER_BUDGET, "x")
    return "" if content == "empty" else f"#{token}#{CONTENTS[content]}"


class Item(NamedTuple):
    """One entry of an observed history."""

    role: str  # user, assistant, call, output, summary, or anything else for a store's own notices.
    text: str
    call_id: str | None = None  # Pairs a call with its output.


@lru_cache(maxsize=256)
def tokens_in(item: Item) -> tuple[str, ...]:
    """An item's token, marked if it stands under the wrong role. Summaries may share an item."""
    found = TOKEN.search(item.text)
    if found is None:
        return ()
    token = found[1]
    if token[0] == "s" and item.role in ("summary", "user"):
        return tuple(each for each in TOKEN.findall(item.text) if each[0] == "s")
    return (token if ROLES[token[0]] == item.role else f"{token}(as {item.role})",)


def tokens_of(items: Iterable[Item]) -> tuple[str, ...]:
    return tuple(chain.from_iterable(map(tokens_in, items)))


def tokens_anywhere(items: Iterable[Item]) -> tuple[str, ...]:
    """A summariser may be given the messages in any form, such as one transcript."""
    return tuple(token for item in items for token in TOKEN.findall(item.text))


def told_cwd(items: Sequence[Item]) -> str | None:
    """The working directory that the newest environment message names."""
    for item in reversed(items):
        if item.text.startswith("<environment_context>") and (found := CWD.search(item.text)):
            return found[1]
    return None


class Move(NamedTuple):
    """The stand-in model's answer to one request of a turn."""

    kind: Literal["call", "answer", "fail", "stall"]  # The client interrupts a stalled request.
    text: str = ""  # The answer, or the call's arguments.
    output: str = ""  # What the called tool returns.
    call_id: str = ""
    tokens: int = TOKENS_LOW


@frozen(slots=False)
class Script:
    number: int
    prompt: str | None = "plain"  # A content class. None for a manual compaction.
    answer: str = "plain"
    phase: str | None = None
    tools: int = 0
    overflow: str | None = None  # "tool" compacts mid-turn, "answer" before the next turn.
    ending: Ending = "completed"
    cwd: str | None = None
    floats: bool = False  # Send rate limits, which put a float into a metadata record.
    mishap: Mishap | None = None

    @cached_property
    def user_text(self) -> str:
        return compose(f"u{self.number}", self.prompt or "empty")

    @cached_property
    def moves(self) -> tuple[Move, ...]:
        """The answers to the turn's requests, in order."""
        if self.prompt is None:
            return ()
        mid_turn = self.overflow == "tool"
        calls = [
            Move("call", f'{{"note":"#c{n}#"}}', f"#o{n}# done", f"call_{n}", tokens)
            for index in range(max(self.tools, mid_turn))
            for n in [f"{self.number}.{index}"]
            for tokens in [TOKENS_HIGH if mid_turn and index == 0 else TOKENS_LOW]
        ]
        if self.ending != "completed":
            return (*calls, Move("fail" if self.ending == "failed" else "stall"))
        tokens = TOKENS_HIGH if self.overflow == "answer" else TOKENS_LOW
        return (*calls, Move("answer", compose(f"a{self.number}", self.answer), tokens=tokens))

    @cached_property
    def texts(self) -> dict[str, str]:
        """All that the user, the model and the tools say, by token."""
        said = [self.user_text, *(text for move in self.moves for text in (move.text, move.output))]
        return {found[1]: text for text in said if (found := TOKEN.search(text))}

    @property
    def awkward(self) -> bool:
        """Whether a store may reject it."""
        return self.prompt not in ("plain", None) or self.answer != "plain"

    def summary(self, index: int, given: Iterable[Item]) -> str:
        """The text of the turn's first or second summary, which names what it was given."""
        return f"#s{self.number}.{index}# covers {' '.join(tokens_of(given))}"
