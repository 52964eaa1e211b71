"""The models of one rollout, kept up to date as the file grows."""

from typing import NamedTuple

from rollcheck.faults.lines import Lines, decode, header_of, whole_lines
from rollcheck.impl.wire import is_boundary
from rollcheck.model.claims import Policy
from rollcheck.model.codex.projection import Projection
from rollcheck.model.codex.records import BAD, BLANK, LogFile, Restored
from rollcheck.model.codex.rollout import Rollout


class Fold(NamedTuple):
    """Never changed once made, so the runners of many crash images can share it."""

    data: bytes
    rollout: Rollout  # Of the whole lines, after those of the ancestors.
    projection: Projection
    last_ordinal: int | None = None
    highest_ordinal: int | None = None

    @staticmethod
    def start(lineage: list[LogFile], policy: Policy) -> "Fold":
        header = header_of(lineage[-1]).payload
        rollout = Rollout(header, is_boundary)
        for ancestor in lineage[:-1]:
            for _, record in whole_lines(ancestor.data[: ancestor.end]):
                rollout.feed(record)
        return Fold(b"", rollout, Projection(header, policy))

    def extended(self, data: bytes) -> tuple["Fold", Lines]:
        """The fold of a file that starts with this one's whole lines, and its new lines."""
        lines = whole_lines(data[self.projection.offset_read :])
        if not lines:
            return Fold(data, *self[1:]), lines
        rollout, projection = self.rollout.copy(), self.projection.copy()
        last, highest = self.last_ordinal, self.highest_ordinal
        for line, record in lines:
            rollout.feed(record)
            projection.feed(record, len(line) + 1)
            if record.ordinal is not None:
                highest = record.ordinal
                last = last if record.kind == BAD else highest
        return Fold(data, rollout, projection, last, highest), lines

    def continues_as(self, data: bytes) -> bool:
        end = self.projection.offset_read
        return data.startswith(self.data if len(self.data) == end else self.data[:end])

    def restored(self) -> Restored:
        """A loader also accepts a last line that lacks its newline."""
        tail = decode(self.data[self.projection.offset_read :])
        rollout = self.rollout
        if tail.kind != BLANK:
            rollout = rollout.copy()
            rollout.feed(tail)
        return rollout.restored()

    def projection_at(self, offset: int) -> Projection:
        if offset == self.projection.offset and not self.projection.stopped:
            return self.projection
        projection = Projection(self.rollout.header, self.projection.policy)
        for line, record in whole_lines(self.data[:offset]):
            projection.feed(record, len(line) + 1)
        return projection
