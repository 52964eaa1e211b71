"""What the model must be sent.

One comparison, history against the allowed states, goes by several names: the name says what
last happened to the thread, and so where to look for the cause.
"""

from collections import Counter
from functools import reduce
from itertools import takewhile
from operator import and_

from rollcheck.model.invariants.registry import Compare, invariant, one_of
from rollcheck.model.observations import HistorySeen
from rollcheck.model.retention import ANY
from rollcheck.model.script import ATTACHED, Item, tokens_in
from rollcheck.model.symptoms import HISTORY, TEXT


def _allowed(seen: HistorySeen, *occasions: str) -> Compare:
    thread = seen.thread
    if thread.since not in occasions or thread.untold:
        return None
    allowed = thread.histories(seen.tokens)
    if thread.forfeit and seen.tokens not in allowed and not thread.contradicts(seen.tokens):
        return None
    return one_of(allowed, seen.tokens)


def _lost(seen: HistorySeen) -> list[str]:
    """Tokens that every allowed state holds more often than the history does."""
    due = reduce(and_, map(Counter, seen.thread.histories(seen.tokens)))
    return [token for token in due - Counter(seen.tokens) if token != ANY]


@invariant("resume-equals-live", on=HistorySeen, view=HISTORY)
def resume_equals_live(seen: HistorySeen) -> Compare:
    """After a restart the history is as it was last acknowledged, or last shown by a resume."""
    return _allowed(seen, "resume")


@invariant("acknowledged-survives", on=HistorySeen, view=HISTORY)
def acknowledged_survives(seen: HistorySeen) -> Compare:
    """A crash or a second writer loses no message that was acknowledged."""
    found = _allowed(seen, "crash", "second-writer")
    return found if found is None or found[0] == found[1] or _lost(seen) else None


@invariant("crash-atomic", on=HistorySeen, view=HISTORY)
def crash_atomic(seen: HistorySeen) -> Compare:
    """After a crash the history is a state that the thread passed through, and nothing else."""
    found = _allowed(seen, "crash", "second-writer")
    return None if found is None or (found[0] != found[1] and _lost(seen)) else found


@invariant("compaction-retains", on=HistorySeen, view=HISTORY)
def compaction_retains(seen: HistorySeen) -> Compare:
    """A compaction leaves its summary and old messages in order: those that `retains` names."""
    return _allowed(seen, "compaction")


@invariant("fork-inherits", on=HistorySeen, needs="fork", view=HISTORY)
def fork_inherits(seen: HistorySeen) -> Compare:
    """A fork starts with its source's history at the fork point."""
    return _allowed(seen, "fork")


@invariant("revert-restores", on=HistorySeen, needs="undo", view=HISTORY)
def revert_restores(seen: HistorySeen) -> Compare:
    """A revert or rollback brings back the history from before the removed turns."""
    return _allowed(seen, "revert")


@invariant("history-as-told", on=HistorySeen, view=HISTORY)
def history_as_told(seen: HistorySeen) -> Compare:
    """The model is sent every message of the conversation, once and in order."""
    return _allowed(seen, "start", "turn") if seen.source != "summary" else None


@invariant("summary-covers-removed", on=HistorySeen, view=HISTORY)
def summary_covers_removed(seen: HistorySeen) -> Compare:
    """Whatever a compaction removes, other than reasoning, was given to the summariser."""
    thread, tokens = seen.thread, seen.tokens
    if seen.source == "summary":
        return _allowed(seen, "start", "turn")
    fitting = [state for state in thread.live if thread.expected(state, tokens) == tokens]
    unseen = [state.unseen for state in fitting if state.unseen]
    if not unseen or len(unseen) < len(fitting) or thread.untold or thread.forfeit:
        return None
    removed = min((each.uncovered(tokens) for each in unseen), key=len)
    return (*removed, *tokens), tokens


@invariant("content-intact", on=HistorySeen, view=TEXT)
def content_intact(seen: HistorySeen) -> Compare:
    """Every text, image and signature stays as given, unless a declared compaction cut it."""
    if seen.thread.forfeit:
        return None
    for item in seen.view.items:
        for token in tokens_in(item):
            given = seen.texts.get(token, item.text)
            if given != item.text and not _may_differ(seen, token, given, item):
                return given, item.text
            attached = seen.texts.get(token + ATTACHED, "")
            if attached != item.attachment and (item.attachment or not _compacted(seen, token)):
                return [token, attached], [token, item.attachment]
    return True, True


def _may_differ(seen: HistorySeen, token: str, given: str, item: Item) -> bool:
    if token[0] == "s":
        return given in item.text  # A store may wrap a summary.
    if token[0] == "c":
        return given == "".join(item.text.split())  # It may lay JSON out as it likes.
    budget = seen.thread.budget
    return sum(budget.cost(each, seen.texts) for each in _compacted(seen, token)) >= budget.size


def _compacted(seen: HistorySeen, token: str) -> list[str]:
    """This prompt and the newer ones, if a compaction has kept only their text."""
    if token[0] != "u" or seen.thread.claims.retains != "user-messages":
        return []
    later = seen.tokens[seen.tokens.index(token) :]
    before_summary = list(takewhile(lambda each: each[0] != "s", later))
    if seen.thread.untold:
        return [each for each in later if each[0] == "u"]
    return before_summary if len(before_summary) < len(later) else []


@invariant(
    "window-follows-checkpoints",
    on=HistorySeen,
    needs="window",
    says="{thread} was in window {observed}, but its compactions make it {expected}",
    records="compacted",
)
def window_follows_checkpoints(seen: HistorySeen) -> Compare:
    """The window number counts the checkpoints behind the history, over resume, fork and revert."""
    thread, tokens = seen.thread, seen.tokens
    windows = [state.window for state in thread.live if thread.expected(state, tokens) == tokens]
    return one_of(windows, seen.view.window) if windows and not thread.untold else None


@invariant(
    "context-is-current",
    on=HistorySeen,
    needs="settings",
    says="the model was told that it works in {observed}, but {thread} is in {expected}",
    records="turn_context",
)
def context_is_current(seen: HistorySeen) -> Compare:
    """The environment that the model was last told about is the thread's current one."""
    if seen.source != "turn" or seen.script is None:
        return None
    if seen.thread.untold and not seen.script.cwd:
        return None
    allowed = [cwd for state in seen.thread.live for cwd in state.cwds]
    return one_of([seen.script.cwd] if seen.script.cwd else allowed, seen.cwd)


@invariant(
    "tool-pairs",
    on=HistorySeen,
    needs="tools",
    says="the model was sent the tool calls {expected} with outputs for {observed}",
)
def tool_pairs(seen: HistorySeen) -> Compare:
    """In a request, every tool call has one output and every output has its call."""
    if seen.source == "read":
        return None
    calls = [item.call_id for item in seen.view.items if item.role == "call"]
    outputs = [item.call_id for item in seen.view.items if item.role == "output"]
    return (calls, outputs) if calls or outputs else None
