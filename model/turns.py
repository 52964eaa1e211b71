"""What a turn or a compaction does to a thread, given what the store asked and answered.

A request to the model proves that what came before it has happened. Of the rest of the script, a
turn that ended as planned has done all, and any other turn any prefix.
"""

from collections.abc import Callable
from functools import partial

from rollcheck.model.calls import Outcome, Request
from rollcheck.model.conversation import Thread
from rollcheck.model.retention import Tokens, Unseen, retained
from rollcheck.model.script import TOKEN, Move, Script, tokens_anywhere
from rollcheck.model.states import Change, State


def declined(script: Script, outcome: Outcome) -> bool:
    """Whether the store answered that it has changed nothing."""
    if outcome.status == "refused":
        return not outcome.struck
    return script.prompt is None and not outcome.requests and outcome.ending == "completed"


class Turning:
    """One turn, applied to the model of its thread."""

    def __init__(self, thread: Thread, script: Script, outcome: Outcome) -> None:
        self.thread, self.script, self.outcome = thread, script, outcome
        self.moves = iter(script.moves)
        self.prompt: list[Change] = [] if script.prompt is None else [self._prompted]
        self.due: list[Change] = []  # What happens before the next request, if one comes.
        self.summaries: dict[str, Tokens] = {}  # Of the compaction under way.

    def apply(self, show: Callable[[Request], None] | None = None) -> None:
        """`show` is given each request that holds the history, when the thread has come so far."""
        thread, script, outcome = self.thread, self.script, self.outcome
        if declined(script, outcome):
            return
        answered = script.answer_token in script.texts
        listable = (*script.said, script.answer_token) if answered else script.said
        # A turn that never ended may be missing, so its start stands for the state before it.
        thread.live = [state.begun(outcome.turn, listable, script.cwd) for state in thread.live]
        begun = len(thread.behind)
        for request in outcome.requests:
            given = tokens_anywhere(request.view.items) if request.kind == "summary" else ()
            self._reach(request, given)
            if show and (request.kind == "turn" or thread.claims.summarises_all):
                show(request)
            self._answer(request, given)
        self._end(begun)

    def _reach(self, request: Request, given: Tokens) -> None:
        if request.kind == "turn" or self.thread.claims.summarises_all:
            self.summaries = {}
        if self.summaries:
            return
        if self.prompt and (request.kind == "turn" or self._news(self.script.prompt_token, given)):
            self.due, self.prompt = self.due + self.prompt, []
            if self._news(self.script.answer_token, given):  # It asks no model, and compacts last.
                self.due += _replies(next(self.moves, None))
        for change in self.due:
            self.thread.change(change)

    def _news(self, token: str, given: Tokens) -> bool:
        """Whether the summariser was given this turn's message, and not only an earlier like it."""
        return all(given.count(token) > state.holds(token) for state in self.thread.live)

    def _answer(self, request: Request, given: Tokens) -> None:
        thread = self.thread
        if request.kind == "turn":
            self.due = _replies(next(self.moves, None))
        elif found := TOKEN.match(request.summary):
            if self.prompt and not (self.summaries or thread.claims.summarises_all):
                # It may have added the prompt already, and not need it summarised.
                thread.allow([self._prompted(state) for state in thread.live])
            self.summaries = self.summaries | {found[1]: given}
            self.due = [partial(self._compacted, self.summaries)]
        elif not self.summaries:
            self.due = []

    def _end(self, begun: int) -> None:
        thread, script, outcome, due = self.thread, self.script, self.outcome, self.due
        # A fault can end a turn early in just the way that it was scripted to end later.
        ambiguous = (outcome.struck or script.mishap) and script.ending != "completed"
        whole = outcome.status == "ok" and outcome.ending == script.ending and not ambiguous
        # A target that shows no turn requests still has the rest of the script to apply.
        rest = self.prompt + [change for move in self.moves for change in _replies(move)]
        if whole or (script.mishap == "post_compact" and not outcome.struck):
            for change in due + rest if whole else due:
                thread.change(change)
            due = []
        before = after = thread.live
        if not whole:
            after = self._allow_prefixes(before, due + rest)
            if self.prompt and due:  # It may give the summary up, and still keep the turn.
                self._allow_prefixes(before, rest)
        passed = thread.behind[begun:]
        if outcome.status == "ok":
            thread.change(lambda state: state.ended(outcome.ending, whole, script.cwd))
        elif thread.listed:
            thread.allow([state.ended(script.ending, True, script.cwd) for state in after])
        # A turn that failed may keep any prefix. But where a request is the only view there is,
        # an acknowledgement covers what the last one showed.
        readable = "live" in thread.claims.capabilities
        if outcome.status != "ok" or (outcome.ending != "completed" and readable):
            kept = {state.history for state in thread.live}
            thread.live = thread.live + [s for s in dict.fromkeys(passed) if s.history not in kept]

    def _allow_prefixes(self, states: list[State], changes: list[Change]) -> list[State]:
        """Returns the states after all of the changes."""
        for change in changes:
            self.thread.allow(states := [change(state) for state in states])
        return states

    def _prompted(self, state: State) -> State:
        return state.prompted(self.script.said)

    def _compacted(self, summaries: dict[str, Tokens], state: State) -> State:
        thread, policy = self.thread, self.thread.claims.retains
        thread.since = "compaction"
        if thread.claims.summarises_all:
            history = retained(policy, state.history, tuple(summaries), thread.texts, thread.budget)
        else:
            optional = self.script.prompt is not None and policy is None
            unseen = Unseen(state.history, summaries, optional)
            history = thread.choices.get(unseen, (unseen,))
        return state._replace(history=history, window=state.window + 1)


def _replies(move: Move | None) -> list[Change]:
    return [partial(State.told, token=token) for token in (move.texts if move else ())]
