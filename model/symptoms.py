"""What a failed comparison looks like to a user, in words that hold no id, count or route."""

import re
from collections import Counter
from functools import reduce
from operator import and_
from typing import Any, NamedTuple

from rollcheck.model.retention import ANY, Tokens
from rollcheck.model.script import TOKEN

# The views that several invariants share. Any other invariant is a view of its own.
HISTORY, LOG, LISTING, TEXT, THREADS, CALL = "history", "log", "listing", "text", "threads", "call"
LOST, EXTRA, DOUBLED, REORDERED, WRONG_ROLE = "lost", "extra", "doubled", "reordered", "wrong role"
CUT_SHORT, ALTERED, WRONG_TURNS = "cut short", "altered", "wrong turns"
UNPARSED = "error: it cannot parse its data"
LISTING_FAILED = "the listing failed: "

MESSAGE = re.compile(r"(?<![\w-])[uacors]\d+(?:\.\d+)?(?![\w-])(?:\(as \w+\))?")  # Not in an id.
# A path, a token, a number, or a name that was made up.
VARYING = re.compile(
    r"[^\s'\"(]*/[^\s'\"):,]*|#\S+#|(?<![\w-])\d[\w.-]*|(?=[\w.-]{6})[\w.-]*\d[\w.-]*"
)
# What a parser says depends on where the data was cut.
PARSER = re.compile(r"(?i)json(?!l)|pars(e|ing)|unmarshal|decode|unexpected (end|token|eof)")
ERROR_MAX, TELLING_WORDS = 200, 4


class Symptom(NamedTuple):
    view: str
    kind: str = ""  # How it is wrong, or the store's error.
    subjects: Tokens = ()  # The messages or threads at fault.
    due: Tokens = ()  # The messages of the nearest state that was allowed.
    error: str = ""  # As the store gave it.
    others: tuple[str, ...] = ()  # Further kinds, as when some messages are lost and some extra.

    @property
    def names(self) -> list[str]:
        return [f"{self.view}: {kind}" if kind else self.view for kind in (self.kind, *self.others)]

    @property
    def specific(self) -> bool:
        """Whether the store's own words say what went wrong."""
        return self.kind.startswith(("error: ", "refused: ")) and self.kind != UNPARSED


def options(expected: Any) -> list[Any]:
    """The values that were allowed."""
    allowed = expected.get("one of") if isinstance(expected, dict) else None
    return allowed if isinstance(allowed, list) and allowed else [expected]


def symptom_of(view: str, expected: Any, observed: Any) -> Symptom:
    if view == CALL:
        answer, ending = observed if isinstance(observed, tuple) else (observed, None)
        return _failed(view, f"ok, {ending}" if answer == "ok" and ending else answer)
    if view == LISTING and observed and observed[0].startswith(LISTING_FAILED):
        return _failed(view, observed[0].replace(LISTING_FAILED, "error: "))
    if view == THREADS:
        return Symptom(view, LOST, tuple(ref for ref in expected if ref not in observed))
    if view == TEXT:
        whole = isinstance(expected, str)
        token = TOKEN.findall(expected)[:1] if whole else expected[:1]
        cut = whole and expected.startswith(observed)
        return Symptom(view, CUT_SHORT if cut else ALTERED, tuple(token))
    if view in (HISTORY, LOG, LISTING):
        return _messages(view, expected, observed)
    return Symptom(view)


def _failed(view: str, error: str) -> Symptom:
    """Of a chain of errors the innermost counts, since the others say which call has met it."""
    status, *chain = VARYING.sub("*", error).split(": ")
    if len(chain) > 2 and len(chain[-1].split()) >= TELLING_WORDS:
        chain = chain[-1:]
    kind = ": ".join([status, *chain])
    return Symptom(view, UNPARSED if PARSER.search(kind) else kind[:ERROR_MAX], error=error)


def _messages(view: str, expected: Any, observed: Any) -> Symptom:
    shown = tuple(MESSAGE.findall(str(observed)))
    allowed, seen = [tuple(MESSAGE.findall(str(o))) for o in options(expected)], Counter(shown)
    due = min(allowed, key=lambda each: (seen - Counter(each)).total())
    always = reduce(and_, map(Counter, allowed))
    extra = Counter[str]() if ANY in str(expected) else seen - Counter(due)
    found = {
        WRONG_ROLE: [token for token in seen if "(as" in token],
        DOUBLED: [token for token in seen - Counter(due) if seen[token] > 1],
        LOST: list(always - seen or Counter(due) - seen),
        EXTRA: [token for token in extra if seen[token] == 1 and "(as" not in token],
    }
    if kinds := [kind for kind in found if found[kind]]:
        return Symptom(view, kinds[0], tuple(found[kinds[0]]), due, others=tuple(kinds[1:]))
    moved = tuple(one for one, other in zip(shown, due, strict=False) if one != other)
    return Symptom(view, WRONG_TURNS if view == LISTING and not moved else REORDERED, moved, due)
