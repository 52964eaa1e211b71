"""What a store must decline, and how it must read lines that it would never write."""

from rollcheck.model.codex.observations import LineRead
from rollcheck.model.invariants.registry import Compare, invariant
from rollcheck.model.observations import MisuseSeen


@invariant("misuse-declined", on=MisuseSeen, needs="misuse")
def misuse_declined(seen: MisuseSeen) -> Compare:
    """A call that cannot be served, or a thread whose lineage is broken, gets a clear error."""
    outcome = seen.outcome
    if outcome.status in ("refused", "error") and seen.mention in outcome.message:
        return True, True
    return f"an error that mentions {seen.mention}", f"{outcome.status}: {outcome.message}"


@invariant("lines-read-by-the-rules", on=LineRead, needs="decoder")
def lines_read_by_the_rules(seen: LineRead) -> Compare:
    """A line is taken for a record exactly if it has what its type requires."""
    record = seen.record
    number = record.payload.get("window_number")
    return seen.expected, (record.kind, record.boundary, number, record.time is not None)
