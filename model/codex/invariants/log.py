"""What the log must hold. These judge a target against its own files."""

from collections.abc import Sequence

from rollcheck.model.codex.observations import LogGrew, LogSeen
from rollcheck.model.codex.records import BAD, BLANK
from rollcheck.model.invariants.registry import Compare, differing, invariant, one_of
from rollcheck.model.script import tokens_of
from rollcheck.model.symptoms import HISTORY, LOG

LEGACY_EVENTS = ("user_message", "agent_message", "context_compacted", "thread_rolled_back")


@invariant(
    "log-append-only",
    on=LogGrew,
    needs="rollout",
    says="whole lines of {log} were changed or removed",
)
def log_append_only(seen: LogGrew) -> Compare:
    """Whole lines that are in the log are never changed or removed."""
    if seen.after.startswith(seen.before):
        return True, True
    *whole, _ = seen.before.split(b"\n")
    now = seen.after.split(b"\n")[: len(whole)]
    return differing(dict(enumerate(whole, 1)), dict(enumerate(now, 1)))


@invariant(
    "records-on-fresh-lines",
    on=LogGrew,
    needs="rollout",
    says="a record was appended to a torn line of {log}, so neither can be read",
)
def records_on_fresh_lines(seen: LogGrew) -> Compare:
    """Every record starts on a line of its own, so a torn one takes no other with it."""
    return ("one record on a line", seen.glued[0]) if seen.glued else (True, True)


@invariant(
    "ordinals-rise",
    on=LogGrew,
    needs="rollout",
    says="a record of {log} has the ordinal {observed}, where {expected} was next",
)
def ordinals_rise(seen: LogGrew) -> Compare:
    """Each record takes the next ordinal, across restarts too; legacy records have none."""
    if seen.thread.damaged:
        return None
    last, highest = seen.last_ordinal, seen.highest_ordinal
    for _, record in seen.lines:
        if record.kind in (BAD, BLANK):
            highest = highest if record.ordinal is None else record.ordinal
            continue
        if seen.thread.legacy:
            allowed: Sequence[int | None] = (None,)
        elif last is None:
            base = record.payload.get("history_base")
            allowed = [base["end_ordinal_exclusive"] if base else 0]
        else:
            # A store may take or reuse the ordinal of a line that it does not understand.
            allowed = range(last + 1, max(last, highest or 0) + 2)
        if record.ordinal not in allowed:
            return one_of(list(allowed), record.ordinal)
        last = record.ordinal
    return True, True


@invariant(
    "records-match-mode",
    on=LogGrew,
    needs="rollout",
    says="{log} got records of the other history mode: {observed}",
)
def records_match_mode(seen: LogGrew) -> Compare:
    """Messages are logged as items in a paginated thread, and as events in a legacy one."""
    if seen.thread.untold:
        return None
    foreign = ("item_completed",) if seen.thread.legacy else LEGACY_EVENTS
    return [], [record.kind for _, record in seen.lines if record.kind in foreign]


@invariant("log-holds-history", on=LogSeen, needs="rollout", view=LOG)
def log_holds_history(seen: LogSeen) -> Compare:
    """Once everything is saved, folding the log gives the conversation's history."""
    if seen.thread.untold:
        return None
    return one_of(seen.thread.histories(seen.tokens), seen.tokens)


@invariant(
    "session-equals-log",
    on=LogSeen,
    needs="rollout session-state",
    says="the session in memory differs from what {log} would restore",
)
def session_equals_log(seen: LogSeen) -> Compare:
    """Once everything is saved, the session's items, window, baselines and usage are the log's."""
    if seen.view is None or seen.view.inner is None:
        return None
    folded, state = seen.folded, seen.view.inner.state
    if folded == state:
        return True, True
    if seen.thread.untold:
        if not seen.fresh:
            return None  # After a legacy checkpoint only a resume drops the reference context.
        current = folded.window.current or state.window.current  # A session fills in missing ids.
        window = folded.window._replace(first=folded.window.first or current, current=current)
        folded = folded._replace(window=window)
    return differing(folded._asdict(), state._asdict())


@invariant("history-equals-log", on=LogSeen, needs="rollout live", view=HISTORY)
def history_equals_log(seen: LogSeen) -> Compare:
    """A log with records of another writer's gives the history that folding it gives."""
    if seen.view is None or not seen.thread.untold:
        return None
    return seen.tokens, tokens_of(seen.view.items)
