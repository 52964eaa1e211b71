"""One state that a thread may be in, and what each part of an operation makes of it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rollcheck.model.calls import ListedTurn
from rollcheck.model.retention import Tokens, Unseen
from rollcheck.model.script import ANY_CWD, DEFAULT_CWD, Ending


class Told(NamedTuple):
    """One turn, as the user experienced it."""

    id: str | None
    listable: Tokens  # The messages that a listing shows if the whole turn is kept.
    history_before: Tokens
    window_before: int
    user: bool = False  # Its user message was recorded.
    ending: Ending | None = None  # None if it never ended.
    whole: bool = False  # It ran as scripted, so all of it must be listed.

    @property
    def began_unseen(self) -> bool:
        """An empty prompt has no token, so no history shows where its turn starts."""
        return self.user and not any(token[0] == "u" for token in self.listable)


class State(NamedTuple):
    history: Tokens = ()
    window: int = 0
    turns: tuple[Told, ...] = ()
    cwds: tuple[str, ...] = (DEFAULT_CWD,)  # More than one while a change is in doubt.

    def __hash__(self) -> int:
        """Each turn holds a history, so hashing them all would take the square of the length."""
        return hash((self.history, self.window, len(self.turns), self.turns[-1:]))

    @property
    def unseen(self) -> Unseen | None:
        """What its last compaction left, if the store has yet to show that."""
        return first if self.history and isinstance(first := self.history[0], Unseen) else None

    def holds(self, token: str) -> int:
        """How often its history holds a message, at most."""
        return self.history.count(token) + (self.unseen.before.count(token) if self.unseen else 0)

    def before(self, index: int) -> "State":
        """The thread without a turn and those after it. The setting is not undone."""
        if index == len(self.turns):
            return self
        turn = self.turns[index]
        return State(turn.history_before, turn.window_before, self.turns[:index], self.cwds)

    def place(self, turn_id: str) -> int:
        return [turn.id for turn in self.turns].index(turn_id)

    def rolled_back(self, count: int) -> "State":
        users = [index for index, turn in enumerate(self.turns) if turn.user]
        return self.before(users[-count] if count <= len(users) else 0)

    def reverted(self, turn_id: str) -> "State":
        return self.before(self.place(turn_id))

    def forked(self, through: str | None, subagent: bool) -> "State":
        if subagent:
            return self._replace(turns=())
        if through is None:
            return self
        # A store may give the fork today's setting, or the one at the fork point.
        return self.before(self.place(through) + 1)._replace(cwds=ANY_CWD)

    def begun(self, turn_id: str | None, listable: Tokens, cwd: str | None) -> "State":
        turn = Told(turn_id, listable, self.history, self.window)
        cwds = self.cwds if cwd is None or cwd in self.cwds else (*self.cwds, cwd)
        return self._replace(turns=(*self.turns, turn), cwds=cwds)

    def prompted(self, said: Tokens) -> "State":
        *earlier, turn = self.turns
        if turn.user:
            return self
        turns = (*earlier, turn._replace(user=True))
        return self._replace(history=self.history + said, turns=turns)

    def told(self, token: str) -> "State":
        return self._replace(history=(*self.history, token))

    def ended(self, ending: Ending | None, whole: bool, cwd: str | None) -> "State":
        turns = (*self.turns[:-1], self.turns[-1]._replace(ending=ending, whole=whole))
        return self._replace(turns=turns, cwds=(cwd,) if cwd and whole else self.cwds)


Change = Callable[[State], State]


def may_list(turns: Sequence[Told], listing: Sequence[ListedTurn]) -> bool:
    """Whether a listing shows these turns. One that never ended may be cut or missing."""
    places = {0}  # How much of the listing the turns so far can account for.
    for turn in turns:
        shown = {at + 1 for at in places if at < len(listing) and _shows(listing[at], turn)}
        places = shown if turn.ending else shown | places
    return len(listing) in places


def _shows(listed: ListedTurn, turn: Told) -> bool:
    if turn.id not in (None, listed.id):
        return False
    status = listed.status == turn.ending if turn.ending else listed.status != "completed"
    shown = turn.listable if turn.whole else turn.listable[: len(listed.tokens)]
    return status and listed.tokens == shown
