"""What a thread's listing must show."""

from rollcheck.model.calls import ListedTurn
from rollcheck.model.invariants.registry import Compare, invariant
from rollcheck.model.observations import ListingSeen
from rollcheck.model.states import may_list
from rollcheck.model.symptoms import LISTING, LISTING_FAILED


@invariant("listing-as-told", on=ListingSeen, needs="listing", view=LISTING)
def listing_as_told(seen: ListingSeen) -> Compare:
    """The listing shows each turn of the history once, in order, with its messages and status."""
    thread = seen.thread
    if seen.source != "read" or not thread.current or thread.untold:
        return None
    if seen.stopped and thread.damaged:
        return None
    if not seen.error and any(may_list(state.turns, seen.listing) for state in thread.live):
        return True, True
    turns = max((state.turns for state in thread.live), key=len)
    expected = [_describe(turn.ending or "cut short", turn.listable) for turn in turns]
    return expected, _described(seen.listing, seen.error) or "nothing"


def _described(listing: list[ListedTurn], error: str = "") -> list[str]:
    if error:
        return [LISTING_FAILED + error]
    return [_describe(turn.status, turn.tokens) for turn in listing]


def _describe(status: str, tokens: tuple[str, ...]) -> str:
    return f"{status}: {' '.join(tokens)}"


def _same(seen: ListingSeen, source: str) -> Compare:
    if seen.source != source or seen.earlier is None or seen.stopped:
        return None
    return _described(seen.earlier), _described(seen.listing, seen.error)


@invariant(
    "rebuild-equals-incremental", on=ListingSeen, needs="listing projection-file", view=LISTING
)
def rebuild_equals_incremental(seen: ListingSeen) -> Compare:
    """A projection rebuilt from nothing lists what the incremental one listed."""
    return _same(seen, "rebuild")


@invariant("pages-cover-listing", on=ListingSeen, needs="listing paging", view=LISTING)
def pages_cover_listing(seen: ListingSeen) -> Compare:
    """Paging in either direction returns each row once, in order."""
    return _same(seen, "pages")
