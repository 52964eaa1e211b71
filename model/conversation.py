"""What a thread may hold, knowing only what was asked and what the store answered.

A thread has a list of allowed states: one as long as nothing goes wrong. An operation that was
cut short leaves every prefix of itself allowed, and the next observation narrows the list.

States that an operation leaves behind stay reachable by a crash until it is acknowledged. An
observation narrows only what is live, so it sets no floor by itself; after a crash, when all
that was reachable has become live, it does. Against a death that the target does not claim to
survive there is no floor at all: the thread is forfeit, and only has to agree with itself.

    turn 1, acknowledged     live [u1 a1]                       behind none
    turn 2, not saved        live [u1 a1 u2 a2]                 behind [u1 a1] [u1 a1 u2]
    kill                     live all three                     behind none
    resume shows u1 a1 u2    live [u1 a1 u2]                    behind none
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from rollcheck.model.calls import ListedTurn, Outcome, Request
from rollcheck.model.claims import Claims, Death
from rollcheck.model.copying import copy
from rollcheck.model.retention import Tokens, Unseen, retained
from rollcheck.model.script import DEFAULT_CWD, LONG, TOKEN, Ending, Move, Script, tokens_anywhere


class Told(NamedTuple):
    """One turn, as the user experienced it."""

    id: str | None
    listable: Tokens  # The messages that a listing shows if the whole turn is kept.
    history_before: Tokens
    window_before: int
    user: bool = False  # Its user message was recorded.
    ending: Ending | None = None  # None if it never ended.
    whole: bool = False  # It ran as scripted, so all of it must be listed.


class State(NamedTuple):
    history: Tokens = ()
    window: int = 0
    turns: tuple[Told, ...] = ()
    cwds: tuple[str, ...] = (DEFAULT_CWD,)  # More than one while a change is in doubt.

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


def declined(script: Script, outcome: Outcome) -> bool:
    """Whether the store answered that it has changed nothing."""
    if outcome.status == "refused":
        return not outcome.struck
    return script.prompt is None and not outcome.requests and outcome.ending == "completed"


class Thread:
    def __init__(self, ref: str, claims: Claims, legacy: bool, states: list[State]) -> None:
        self.ref, self.claims, self.legacy = ref, claims, legacy
        self.live = states
        self.behind: list[State] = []  # Since the last acknowledgement.
        self.past: list[State] = []  # Ever, if some death is not survived.
        self.established = False  # Something was acknowledged, so it must resume.
        self.only_listed = False  # That is all that says so, and a list need not be synced.
        self.loaded = True
        self.since = "start"  # What last changed history other than a plain turn.
        self.long: frozenset[str] = frozenset()  # User messages that fill a compaction's budget.
        self.current = True  # No fault has come between the log and its derived views.
        self.damaged = False  # Its log was changed in a way that no crash can cause.
        self.untold = False  # Its log holds records that no step accounts for.
        self.failed = False  # A call has failed, and storage may hold more of it than is shown.
        self.forfeit = False
        self.shown: Tokens | None = None  # The history last seen, since it became forfeit.
        self.choices: dict[str, Tokens] = {}  # What each `Unseen` was seen to be.

    def copy(self) -> "Thread":
        twin = copy(self)
        twin.behind, twin.past, twin.choices = self.behind[:], self.past[:], self.choices.copy()
        return twin

    def child(self, ref: str, change: Change) -> "Thread":
        """A fork. It can fall back no further than this thread can."""
        child = self.copy()
        child.ref, child.live, child.behind = ref, [change(state) for state in self.live], []
        child.past += self.live
        child.since, child.current, child.shown = "fork", True, None
        return child

    @property
    def listed(self) -> bool:
        return "listing" in self.claims.capabilities and not self.legacy

    def ended_turns(self) -> list[str]:
        """Ids of the turns that have ended in every allowed state."""
        first, *others = ([t.id for t in s.turns if t.id and t.ending] for s in self.live)
        return [turn for turn in first if all(turn in ids for ids in others)]

    def change(self, change: Change, certain: bool = True) -> None:
        changed = [change(state) for state in self.live]
        self.leave(self.live if certain else self.live + changed)
        self.live = changed if certain else self.live + changed

    def leave(self, states: list[State]) -> None:
        self.behind += states
        if len(self.claims.survives) < 2:
            self.past += states

    def narrow(self, keep: Callable[[State], bool]) -> None:
        if len(self.live) > 1:
            self.live = [state for state in self.live if keep(state)] or self.live

    def expected(self, state: State, shown: Tokens) -> Tokens:
        """A state's history. Where the store has a choice, it is taken from what was shown."""
        if state.history and isinstance(unseen := state.history[0], Unseen):
            later = state.history[1:]
            left = shown[: max(len(shown) - len(later), 0)]
            policy = self.claims.retains
            if policy == "last-turn" and any(map(_began_unseen, state.turns)):
                policy = None
            return unseen.expected(left, policy, self.long) + later
        return state.history

    def histories(self, shown: Tokens) -> list[Tokens]:
        return [self.expected(state, shown) for state in self.live]

    def contradicts(self, history: Tokens) -> bool:
        """Whether it has gone back on what it last showed, which even a forfeit thread may not."""
        shown, allowed = self.shown, self.histories(history)
        if shown is None or any(each[: len(shown)] != shown for each in allowed):
            return False
        return history[: len(shown)] != shown or all(each == shown for each in allowed)

    def observe(self, history: Tokens, cwd: str | None) -> None:
        self.since, self.shown = "turn", history
        self.narrow(lambda state: self.expected(state, history) == history)
        chosen: dict[str, Tokens] = {
            unseen: self.expected(state, history)[: 1 - len(state.history) or None]
            for state in self.live
            if state.history and isinstance(unseen := state.history[0], Unseen)
        }
        if chosen:
            self.choices |= chosen
            self.live = list(dict.fromkeys(map(self._chosen, self.live)))
            self.behind = list(map(self._chosen, self.behind))
            self.past = list(map(self._chosen, self.past))
        if cwd is not None:
            self.live = [State(*state[:3], (cwd,)) for state in self.live]

    def _chosen(self, state: State) -> State:
        def seen(history: Tokens) -> Tokens:
            return self.choices.get(history[0], history[:1]) + history[1:] if history else ()

        if seen(state.history[:1]) == state.history[:1]:
            return state
        turns = tuple(
            each._replace(history_before=seen(each.history_before)) for each in state.turns
        )
        return State(seen(state.history), state.window, turns, state.cwds)

    def acknowledge(self) -> None:
        self.behind, self.established, self.failed = [], True, False

    def stop(self, death: Death | None) -> None:
        """The process ended, cleanly if `death` is None."""
        reachable = self.behind
        if death is not None and death not in self.claims.survives:
            reachable, self.established, self.forfeit, self.shown = self.past, False, True, None
        if death == "power-loss" and self.only_listed:
            self.established = False
        if self.since != "second-writer" or reachable:
            self.since = "crash" if reachable or len(self.live) > 1 else "resume"
        if reachable or len(self.live) > 1:
            self.live = list(dict.fromkeys(self.live + reachable))
        self.behind, self.loaded, self.failed = [], False, False

    def converse(self, script: Script, outcome: Outcome) -> Iterator[Request]:
        """Apply a turn. Yields each request when `live` holds what that request may show."""
        if declined(script, outcome):
            return
        said = [f"u{script.number}"] if script.user_text else []
        answered = script.moves and script.moves[-1].text
        listable = (*said, f"a{script.number}") if answered else tuple(said)
        if script.prompt in LONG:
            self.long |= set(said)
        # A turn that never ended may be missing, so its start stands for the state before it.
        self.live = [_begun(state, outcome.turn, listable, script.cwd) for state in self.live]

        due: list[Change] = []  # What happens before the next request, if one comes.
        prompt = [] if script.prompt is None else [lambda state: _prompted(state, said)]
        moves, begun = iter(script.moves), len(self.behind)
        summaries: dict[str, Tokens] = {}  # Of the compaction under way.
        for request in outcome.requests:
            given = tokens_anywhere(request.view.items) if request.kind == "summary" else ()
            if request.kind == "turn" or self.claims.summarises_all:
                summaries = {}
            if not summaries:
                if prompt and (request.kind == "turn" or f"u{script.number}" in given):
                    due, prompt = due + prompt, []
                    if f"a{script.number}" in given:  # It asks no model, and compacts last.
                        due += _replies(next(moves, None))
                for change in due:
                    self.change(change)
            yield request
            if request.kind == "turn":
                due = _replies(next(moves, None))
            elif found := TOKEN.match(request.summary):
                if prompt and not (summaries or self.claims.summarises_all):
                    # It may have added the prompt already, and not need it summarised.
                    self._allow([_prompted(state, said) for state in self.live])
                summaries = summaries | {found[1]: given}
                due = [partial(self._compacted, summaries, script.prompt is not None)]
            elif not summaries:
                due = []

        # A fault can end a turn early in just the way that it was scripted to end later.
        ambiguous = (outcome.struck or script.mishap) and script.ending != "completed"
        whole = outcome.status == "ok" and outcome.ending == script.ending and not ambiguous
        if whole or (script.mishap == "post_compact" and not outcome.struck):
            for change in due:
                self.change(change)
            due = []
        # A target that shows no turn requests still has the rest of the script to apply.
        rest = due + prompt + [change for move in moves for change in _replies(move)]
        before, settled = self.live, self._apply_rest(rest, whole)
        if prompt and due and not whole:  # It may give the summary up, and still keep the turn.
            for change in rest[len(due) :]:
                self._allow(before := [change(state) for state in before])
        ending, passed = outcome.ending, self.behind[begun:]
        if outcome.status == "ok":
            self.change(lambda state: _ended(state, ending, whole, script.cwd))
        elif self.listed:
            self._allow([_ended(state, script.ending, True, script.cwd) for state in settled])
        # A turn that failed may keep any prefix. But where a request is the only view there is,
        # an acknowledgement covers what the last one showed.
        if outcome.status != "ok" or (ending != "completed" and "live" in self.claims.capabilities):
            kept = {state.history for state in self.live}
            self.live = self.live + [s for s in dict.fromkeys(passed) if s.history not in kept]

    def _apply_rest(self, rest: list[Change], certain: bool) -> list[State]:
        """Apply all of the changes or, if not certain, any prefix. Returns the states after all."""
        states = self.live
        for change in rest:
            states = [change(state) for state in states]
            if certain:
                self.leave(self.live)
                self.live = states
            else:
                self._allow(states)
        return states

    def _allow(self, states: list[State]) -> None:
        self.live = self.live + states
        self.leave(self.live)

    def _compacted(self, summaries: dict[str, Tokens], automatic: bool, state: State) -> State:
        self.since, policy = "compaction", self.claims.retains
        if self.claims.summarises_all:
            history = retained(policy, state.history, tuple(summaries), self.long)
        else:
            unseen = Unseen(state.history, summaries, automatic and policy is None)
            history = self.choices.get(unseen, (unseen,))
        return State(history, state.window + 1, state.turns, state.cwds)


def _began_unseen(turn: Told) -> bool:
    """An empty prompt has no token, so no history shows where its turn starts."""
    return turn.user and not any(token[0] == "u" for token in turn.listable)


def _begun(state: State, turn_id: str | None, listable: Tokens, cwd: str | None) -> State:
    turn = Told(turn_id, listable, state.history, state.window)
    cwds = state.cwds if cwd is None or cwd in state.cwds else (*state.cwds, cwd)
    return State(state.history, state.window, (*state.turns, turn), cwds)


def _prompted(state: State, said: list[str]) -> State:
    if state.turns[-1].user:
        return state
    turn = Told(*state.turns[-1][:4], user=True)
    return State((*state.history, *said), state.window, (*state.turns[:-1], turn), state.cwds)


def _replies(move: Move | None) -> list[Change]:
    said = [] if move is None else TOKEN.findall(move.text[:40] + move.output)
    return [partial(_said, token) for token in said]


def _said(token: str, state: State) -> State:
    return State((*state.history, token), state.window, state.turns, state.cwds)


def _ended(state: State, ending: Ending | None, whole: bool, cwd: str | None) -> State:
    turn = Told(*state.turns[-1][:5], ending, whole)
    cwds = (cwd,) if cwd and whole else state.cwds
    return State(state.history, state.window, (*state.turns[:-1], turn), cwds)
