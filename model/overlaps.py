"""What a thread may hold after two processes have changed it at once."""

from collections.abc import Iterator
from itertools import combinations

from rollcheck.model.calls import Outcome
from rollcheck.model.conversation import Thread
from rollcheck.model.retention import Tokens
from rollcheck.model.script import ANY_CWD, Script, tokens_of
from rollcheck.model.states import State
from rollcheck.model.turns import Turning

Said = tuple[Script, Outcome]


def overtaken(thread: Thread, compaction: Said, turn: Said) -> None:
    """The turn came after the summary was asked for.

    The summary cannot cover it, so the store must keep it after that, ask again, or give up.
    """
    asked = {token for each in compaction[1].requests for token in tokens_of(each.view.items)}
    noticed = turn[0].prompt_token in asked
    for script, outcome in [turn, compaction] if noticed else [compaction, turn]:
        abandoned = thread.live if script.prompt is None else []
        Turning(thread, script, outcome).apply()
        thread.live = thread.live + abandoned
    if _acknowledged(turn):
        thread.acknowledge()


def interleaved(thread: Thread, first: Said, second: Said) -> None:
    """Two turns, in either order or with their messages mixed. The second has its own tokens."""
    if any(each.kind == "summary" for _, outcome in (first, second) for each in outcome.requests):
        thread.untold = True  # Nothing says what such a compaction should have seen.
        return
    start, theirs = len(thread.live[0].history), second[0].texts.keys()
    due = {token for said in (first, second) if _acknowledged(said) for token in _tokens(said[0])}
    allowed: list[State] = []
    for order in ((first, second), (second, first)):
        twin = thread.copy()
        for script, outcome in order:
            Turning(twin, script, outcome).apply()
        for state in twin.live + twin.behind:
            old, new = state.history[:start], state.history[start:]
            if due.issubset(new):
                parts = [t for t in new if t in theirs], [t for t in new if t not in theirs]
                allowed += (state._replace(history=old + m, cwds=ANY_CWD) for m in _mixed(*parts))
    thread.leave(thread.live + allowed)
    thread.live, thread.behind = list(dict.fromkeys(allowed)), []


def _acknowledged(said: Said) -> bool:
    script, outcome = said
    return (outcome.status, outcome.saved) == ("ok", True) and (
        script.ending == outcome.ending == "completed"
    )


def _tokens(script: Script) -> list[str]:
    return [*script.said, *(token for move in script.moves for token in move.texts)]


def _mixed(some: list[str], others: list[str]) -> Iterator[Tokens]:
    """Each way to merge them that keeps the order of both."""
    length = len(some) + len(others)
    for places in combinations(range(length), len(some)):
        these, those = iter(some), iter(others)
        yield tuple(next(these if place in places else those) for place in range(length))
