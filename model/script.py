"""What the user and the stand-in model say in one turn.

Every message holds a token such as `#u3#`: a letter for its role, then the number of its turn.
Histories are compared by token, so whatever a store injects on its own is ignored. Only a message
that is an exact repeat of others shares its token, which has the number 0.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import chain
from typing import Literal, NamedTuple

from attrs import frozen

from rollcheck.model.claims import USER_BUDGET

TOKEN = re.compile(r"#([uacors]\d+(?:\.\d+)?)#")
CWD = re.compile(r"<cwd>(.*?)</cwd>")
ROLES = {
    "u": "user",
    "a": "assistant",
    "c": "call",
    "o": "output",
    "r": "reasoning",
    "s": "summary",
}

TOKENS_LOW, TOKENS_HIGH = 10, 600_000  # Reported usage: below and above the compaction limit.
DEFAULT_CWD = "/work/a"
CWDS = ("/work/b", DEFAULT_CWD)
LONG_CWD = "/work" + "/é &'" * 680  # Nearly all that a path can have.
ANY_CWD = (*CWDS, LONG_CWD)
ODD_CALLS = {"numeric-ids": 2, "reused-ids": 2, "long-output": 1, "many-calls": 35}  # How many.

# A message by content class. The token takes the place of the first "@".
CONTENTS = {
    "plain": "@ hello",
    "cjk": "@ 压缩检查点",
    "emoji": "@ 🧪👩‍💻",
    "line-separators": "@ a\u2028b\u2029c\x85d\ne\rf",
    "quotes": "@ \"a\" 'b' `c` \\n \\u0041 %s {0} $d <e> &amp; ,;| \\",
    "controls": "@ a\0b\x1b[0m\r\nc\td\x7f\ufeffe",
    "decomposed": "@ e\u0301 \xe9 \u212b \ufb01 \u0130",
    "outer-spaces": " \n@  a\n\n\nb \n ",
    "markers": (
        '@ "session_meta" "compacted" "task_started" "task_complete" "thread_rolled_back"\n'
        '{"timestamp":"","ordinal":0,"type":"compacted","payload":{"message":""}}\n'
        "Another language model started\n---\n## Summary\nuser: a\nassistant: b\n"
        "<environment_context><cwd>/elsewhere</cwd></environment_context>"
    ),
    "like-a-summary": "Another language model started @",
    "like-a-notice": "<environment_context> @ is a tag",
    "like-a-record": '{"type":"session_meta","role":"summary","content":"@"}',
    "like-a-letter": '{"author":"a","recipient":"b","content":"@"}',
    "json-list": '[{"a":"@"}]',
    "repeated": "@ yes",
    "number": "42",  # It has no token, so only the store's own views can be compared.
    "empty": "",  # No text at all, so no token either.
    "lone-surrogate": "@ \ud83d",
    "over-budget": "@ " + "界x" * (USER_BUDGET + 100),
    "at-budget": "@",  # Padded to fill the compaction budget exactly.
    "45-kb": "@ " + "é" * 22_500,
    "100-kb": "@ " + "".join(f"line {n:04}\n" for n in range(10_000)),
}
LONG = ("over-budget", "at-budget", "45-kb", "100-kb")
IMAGE = (  # One pixel.
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1Pe"
    "AAAADElEQVR42mP4z8AAAAMBAQD3A0FDAAAAAElFTkSuQmCC"
)
ATTACHED = "+"  # After a token, it names the image or signature that goes with the text.
Ending = Literal["completed", "failed", "interrupted"]
Mishap = Literal["summary-fails", "pre_compact", "post_compact"]


def compose(token: str, content: str) -> str:
    text = CONTENTS[content].replace("@", f"#{token}#", 1)
    return text.ljust(4 * USER_BUDGET, "x") if content == "at-budget" else text


class Item(NamedTuple):
    """One entry of an observed history."""

    role: str  # One of `ROLES`, or anything else for a store's own notices.
    text: str
    call_id: str | None = None  # Pairs a call with its output.
    attachment: str = ""  # A prompt's image, or the signature of reasoning.


@lru_cache(maxsize=4096)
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
    reasoning: Item | None = None  # It comes first.

    @property
    def texts(self) -> dict[str, str]:
        """By token, in the order of the history."""
        said = self.reasoning.text if self.reasoning else "", self.text, self.output
        return {found[1]: text for text in said if (found := TOKEN.search(text))}


@frozen(slots=False)
class Script:
    number: int
    prompt: str | None = "plain"  # A content class. None for a manual compaction.
    answer: str = "plain"  # Tools and the summariser reply in this class too, where they can.
    phase: str | None = None
    tools: int = 0
    overflow: str | None = None  # "tool" compacts mid-turn, "answer" before the next turn.
    ending: Ending = "completed"
    cwd: str | None = None
    floats: bool = False  # Send rate limits, which put a float into a metadata record.
    mishap: Mishap | None = None
    image: bool = False
    reasoning: bool = False
    odd: str | None = None  # One of `ODD_CALLS`.

    @cached_property
    def prompt_token(self) -> str:
        return "u0" if self.prompt == "repeated" else f"u{self.number}"

    @cached_property
    def answer_token(self) -> str:
        return "a0" if self.answer == "repeated" else f"a{self.number}"

    @cached_property
    def user_text(self) -> str:
        return compose(self.prompt_token, self.prompt or "empty")

    @property
    def said(self) -> tuple[str, ...]:
        """The prompt's token, if it has one."""
        return (self.prompt_token,) if "@" in CONTENTS[self.prompt or "empty"] else ()

    @property
    def error(self) -> str:
        """What a model that fails says."""
        odd = CONTENTS[self.answer].replace("@", "failed")
        return "the model failed" if self.answer == "plain" else odd

    @property
    def image_url(self) -> str | None:
        """A repeat has none, or it would be no repeat."""
        return IMAGE if self.image and self.said and self.prompt != "repeated" else None

    @cached_property
    def moves(self) -> tuple[Move, ...]:
        """The answers to the turn's requests, in order."""
        if self.prompt is None:
            return ()
        mid_turn = self.overflow == "tool"
        calls = [
            self._call(index, mid_turn and index == 0)
            for index in range(max(self.tools, mid_turn, ODD_CALLS.get(self.odd or "", 0)))
        ]
        if self.ending != "completed":
            return (*calls, Move("fail" if self.ending == "failed" else "stall"))
        tokens = TOKENS_HIGH if self.overflow == "answer" else TOKENS_LOW
        text, reasoning = compose(self.answer_token, self.answer), self._reasoning(self.number)
        return (*calls, Move("answer", text, tokens=tokens, reasoning=reasoning))

    def _call(self, index: int, overflows: bool) -> Move:
        """A tool's output is long only on request, since an agent may cut one."""
        name = f"{self.number}.{index}"
        plain = self.answer in ("plain", "repeated", "number", "empty", *LONG)
        output = f"#o{name}# done" if plain else compose(f"o{name}", self.answer)
        output = compose(f"o{name}", "100-kb") if self.odd == "long-output" else output
        ids = {"numeric-ids": "0" * index + str(self.number), "reused-ids": f"call_{index}"}
        call_id = ids.get(self.odd or "", f"call_{name}")
        tokens = TOKENS_HIGH if overflows else TOKENS_LOW
        return Move(
            "call", f'{{"note":"#c{name}#"}}', output, call_id, tokens, self._reasoning(name)
        )

    def _reasoning(self, name: object) -> Item | None:
        if not self.reasoning:
            return None
        return Item("reasoning", f"#r{name}# let me see", attachment=f"c2ln+/{name}==")

    @cached_property
    def texts(self) -> dict[str, str]:
        """All that the user, the model and the tools say, by token."""
        texts = dict.fromkeys(self.said, self.user_text)
        if self.image_url:
            texts[self.prompt_token + ATTACHED] = self.image_url
        for move in self.moves:
            texts |= move.texts
            if move.reasoning:
                texts[tokens_in(move.reasoning)[0] + ATTACHED] = move.reasoning.attachment
        return texts

    @property
    def awkward(self) -> bool:
        """Whether a store may reject it."""
        return self.prompt not in ("plain", None) or self.answer != "plain"

    def summary(self, index: int, given: Iterable[Item]) -> str:
        """The text of the turn's first or second summary, which names what it was given.

        It has no outer spaces, which an agent may trim before it stores a summary.
        """
        text = f"#s{self.number}.{index}# covers {' '.join(tokens_of(given))}"
        odd = "" if self.answer == "plain" else CONTENTS[self.answer].replace("@", "")
        return f"{text} {odd}".rstrip() if odd else text
