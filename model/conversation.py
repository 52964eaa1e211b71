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

from collections.abc import Callable, Sequence
from copy import copy

from rollcheck.model.calls import ListedTurn, Outcome, View
from rollcheck.model.claims import Claims, Death
from rollcheck.model.retention import LOCAL, REMOTE, Budget, Texts, Tokens
from rollcheck.model.script import tokens_of, told_cwd
from rollcheck.model.states import Change, State, may_list

# Each of a row of struck turns can double the states. Past this, only the log says what is right.
STATES_MAX = 500


class Thread:
    def __init__(self, ref: str, claims: Claims, legacy: bool, states: list[State]) -> None:
        self.ref, self.claims, self.legacy = ref, claims, legacy
        self.remote = False  # The model's provider compacts it.
        self.live = states
        self.behind: list[State] = []  # Since the last acknowledgement.
        self.past: list[State] = []  # Ever, if some death is not survived.
        self.established = False  # Something was acknowledged, so it must resume.
        self.only_listed = False  # That is all that says so, and a list need not be synced.
        self.loaded = True
        self.holder: int | None = None  # The running process that has made calls on it.
        self.archived = False  # It may be,
        self.put_away = False  # or it surely is.
        self.sources: tuple[str, ...] = ()  # The threads that it was forked from, in turn.
        self.has_forks = False  # They may need its log, so it need not be deleted or archived.
        self.cut_off: list[str] = []  # The id of a turn that it may have been parted from.
        self.since = "start"  # What last changed history other than a plain turn.
        self.texts: Texts = {}  # All that was said in its store.
        self.current = True  # No fault has come between the log and its derived views.
        self.damaged = False  # Its log was changed in a way that no crash can cause.
        self.untold = False  # Its log holds records that no step accounts for.
        self.failed = False  # A call has failed, and storage may hold more of it than is shown.
        self.outdated = False  # Another process has written to it since this one loaded it.
        self.forfeit = False
        self.shown: Tokens | None = None  # The history last seen, since it became forfeit.
        self.choices: dict[str, Tokens] = {}  # What each `Unseen` was seen to be.

    def copy(self) -> "Thread":
        twin = copy(self)
        twin.behind, twin.past, twin.choices = self.behind[:], self.past[:], self.choices.copy()
        return twin

    def forked(self, ref: str, through: str | None, subagent: bool) -> "Thread":
        """It can fall back no further than this thread can."""
        child = self.copy()
        child.ref, child.behind, child.sources = ref, [], (*self.sources, self.ref)
        child.live = [state.forked(through, subagent) for state in self.live]
        child.cut_off = self.ended_turns()[-1:]
        child.past += self.live
        child.since, child.current, child.shown = "fork", True, None
        return child

    @property
    def listed(self) -> bool:
        return "listing" in self.claims.capabilities and not self.legacy

    @property
    def due_in_list(self) -> bool:
        """Of threads. Codex shows each by its first prompt, and leaves out one that has no text."""
        prompted = all(any(token[:1] == "u" for token in state.history) for state in self.live)
        return self.established and not self.forfeit and (prompted or not self.claims.release)

    @property
    def budget(self) -> Budget:
        return REMOTE if self.remote else LOCAL

    @property
    def saved(self) -> bool:
        """Whether it exists for another process, just as it is for this one."""
        return self.established and not self.behind

    def ended_turns(self) -> list[str]:
        """Ids of the turns that have ended in every allowed state."""
        first, *others = ([t.id for t in s.turns if t.id and t.ending] for s in self.live)
        return [turn for turn in first if all(turn in ids for ids in others)]

    def change(self, change: Change, certain: bool = True) -> None:
        changed = [change(state) for state in self.live]
        self.leave(self.live if certain else self.live + changed)
        self.live = changed if certain else list(dict.fromkeys(self.live + changed))

    def allow(self, states: list[State]) -> None:
        self.live = list(dict.fromkeys(self.live + states))
        self.leave(self.live)

    def leave(self, states: list[State]) -> None:
        self.behind += states
        if len(self.claims.survives) < 2:
            self.past += states

    def narrow(self, keep: Callable[[State], bool]) -> None:
        if len(self.live) > 1:
            self.live = [state for state in self.live if keep(state)] or self.live

    def expected(self, state: State, shown: Tokens) -> Tokens:
        """A state's history. Where the store has a choice, it is taken from what was shown."""
        if unseen := state.unseen:
            later = state.history[1:]
            left = shown[: max(len(shown) - len(later), 0)]
            policy = self.claims.retains
            if policy == "last-turn" and any(turn.began_unseen for turn in state.turns):
                policy = None
            return unseen.expected(left, policy, self.texts, self.budget) + later
        return state.history

    def histories(self, shown: Tokens) -> list[Tokens]:
        return [self.expected(state, shown) for state in self.live]

    def contradicts(self, history: Tokens) -> bool:
        """Whether it has gone back on what it last showed, which even a forfeit thread may not."""
        shown, allowed = self.shown, self.histories(history)
        if shown is None or any(each[: len(shown)] != shown for each in allowed):
            return False
        return history[: len(shown)] != shown or all(each == shown for each in allowed)

    def show(self, view: View, source: str, binding: bool = True) -> None:
        """The store has shown the history. If that is `binding`, it was compared with the model."""
        history = tokens_of(view.items)
        # Whether it is excused or was just reported, the model can say no more about it.
        self.untold |= binding and history not in self.histories(history)
        self.since, self.shown = "turn", history
        self.narrow(lambda state: self.expected(state, history) == history)
        chosen: dict[str, Tokens] = {
            unseen: self.expected(state, history)[: 1 - len(state.history) or None]
            for state in self.live
            if (unseen := state.unseen)
        }
        if chosen:
            self.choices |= chosen
            self.live = list(dict.fromkeys(map(self._chosen, self.live)))
            self.behind = list(map(self._chosen, self.behind))
            self.past = list(map(self._chosen, self.past))
        if source == "turn" and (cwd := told_cwd(view.items)) is not None:
            self.live = [state._replace(cwds=(cwd,)) for state in self.live]

    def show_listing(self, listing: Sequence[ListedTurn]) -> None:
        if self.current:
            self.narrow(lambda state: may_list(state.turns, listing))

    def learn(self, other: "Thread") -> None:
        """What each compaction was seen to leave in a copy of this thread."""
        self.choices |= other.choices

    def unlearn(self) -> None:
        """Later compactions may go their own way."""
        self.choices = {}

    def _chosen(self, state: State) -> State:
        def seen(history: Tokens) -> Tokens:
            return self.choices.get(history[0], history[:1]) + history[1:] if history else ()

        if seen(state.history[:1]) == state.history[:1]:
            return state
        turns = tuple(
            each._replace(history_before=seen(each.history_before)) for each in state.turns
        )
        return state._replace(history=seen(state.history), turns=turns)

    def acknowledge(self) -> None:
        self.behind, self.established, self.failed = [], True, False

    def resume(self, outcome: Outcome) -> None:
        self.loaded, self.current = outcome.status == "ok", not outcome.struck
        self.only_listed &= not self.loaded
        self.archived, self.put_away = self.archived and not self.loaded, False

    def archive(self, outcome: Outcome) -> None:
        if outcome.status != "refused" or outcome.struck:
            self.conclude(outcome)
            self.live = list(dict.fromkeys(self.live + self.behind))  # Its session may be gone.
            self.archived, self.loaded, self.since = True, False, "resume"
            self.put_away = outcome.status == "ok" and outcome.saved

    def revert(self, before: str, outcome: Outcome) -> None:
        self.cut_off = [before]
        self.undo(lambda state: state.reverted(before), outcome)

    def absent_turn(self) -> str | None:
        """One that a fork or revert has surely left behind."""
        held = {turn.id for state in (*self.live, *self.behind) for turn in state.turns}
        unsure = self.legacy or self.untold or self.damaged or self.forfeit or not self.current
        return None if unsure else next((id for id in self.cut_off if id not in held), None)

    def undo(self, change: Change, outcome: Outcome) -> None:
        if outcome.status != "refused" or outcome.struck:
            self.change(change, certain=outcome.status == "ok")
            self.since, self.loaded = "revert", outcome.status == "ok"
            self.conclude(outcome)

    def conclude(self, outcome: Outcome) -> None:
        """Only a call that did its work shows that what a failed one left has been written over."""
        self.current = outcome.status == "ok" and not outcome.struck
        idle = self.failed and outcome.ending in ("failed", "interrupted")
        self.failed |= outcome.status != "ok"
        if outcome.status == "ok" and outcome.saved and not idle:
            self.acknowledge()
        self.untold |= len(self.live) > STATES_MAX
        if self.untold:  # Nothing is compared with its states, so nothing would ever narrow them.
            self.live, self.behind, self.past = self.live[:1], self.behind[:1], self.past[:1]

    def stop(self, death: Death | None) -> None:
        """The process ended, cleanly if `death` is None."""
        reachable = self.behind
        if death is not None and death not in self.claims.survives:
            reachable, self.established, self.forfeit, self.shown = self.past, False, True, None
        if death == "power-loss" and self.only_listed:
            self.established = False
        if self.outdated:
            self.since = "second-writer"
        if self.since != "second-writer" or reachable:
            self.since = "crash" if reachable or len(self.live) > 1 else "resume"
        if reachable or len(self.live) > 1:
            self.live = list(dict.fromkeys(self.live + reachable))
        self.behind, self.loaded, self.failed, self.outdated = [], False, False, False
        self.holder = None
