"""What a thread's listing must show."""

from rollcheck.model.calls import ListedTurn
from rollcheck.model.conversation import may_list
from rollcheck.model.invariants.registry import Compare, invariant
from rollcheck.model.observations import ListingSeen


@invariant("listing-as-told", on=ListingSeen, needs="listing")
def listing_as_told(seen: ListingSeen) -> Compare:
    """The listing shows each turn of the history once, in order, with its messages and status."""
    thread = seen.thread
    if seen.source != "read" or not thread.current or thread.untold:
        return None
    if seen.stopped and thread.damaged:
        return None
    if any(may_list(state.turns, seen.listing) for state in thread.live):
        return True, True
    turns = max((state.turns for state in thread.live), key=len)
    expected = [_describe(turn.ending or "cut short", turn.listable) for turn in turns]
    return expected, [_describe(turn.status, turn.tokens) for turn in seen.listing] or "nothing"


def _describe(status: str, tokens: tuple[str, ...]) -> str:
    return f"{status}: {' '.join(tokens)}"


def _same(seen: ListingSeen, source: str) -> Compare:
    if seen.source != source or seen.earlier is None or seen.stopped:
        return None
    listings: tuple[list[ListedTurn], ...] = (seen.earlier, seen.listing)
    expected, observed = ([_describe(t.status, t.tokens) for t in turns] for turns in listings)
    return expected, observed


@invariant("rebuild-equals-incremental", on=ListingSeen, needs="listing projection-file")
def rebuild_equals_incremental(seen: ListingSeen) -> Compare:
    """A projection rebuilt from nothing lists what the incremental one listed."""
    return _same(seen, "rebuild")


@invariant("pages-cover-listing", on=ListingSeen, needs="listing paging")
def pages_cover_listing(seen: ListingSeen) -> Compare:
    """Paging in either direction returns each row once, in order."""
    return _same(seen, "pages")
