"""What a power loss leaves of one file: the rule for simulated and for real storage alike.

A sync saves a file's bytes. Of what was written since, a power loss leaves one of:

                 an append                     an overwrite
    lost         nothing                       nothing
    half-kept    its first half                the first half of the sectors that it changed
    zeroed       zeros, to its full length     the last half of them

SQLite's files are kept whole in the last two, since its transactions are trusted to be atomic,
and a database that is ahead of its log is the harder case.

A failed sync marks the file's dirty pages clean, as Linux does. Another sync by that process then
saves only the pages that were written since. No other process can know of the failure, so its
sync saves everything.
"""

from typing import NamedTuple

from rollcheck.faults.storage.tears import SECTOR
from rollcheck.model import phrases

UNSYNCED = tuple(phrases.UNSYNCED)
PAGE = 4096
DATABASE = b"SQLite format 3\0"
JOURNALS = (b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83", b"\xd9\xd5\x05\xf9\x20\xa1\x63\xd7")


def overwritten(data: bytes, offset: int, part: bytes) -> bytes:
    return data[:offset].ljust(offset, b"\0") + part + data[offset + len(part) :]


def changed_blocks(old: bytes, new: bytes, size: int) -> list[int]:
    """The offsets of the blocks of `new` that differ from `old`."""
    first = len(old) - len(old) % size if new.startswith(old) else 0
    return [at for at in range(first, len(new), size) if new[at : at + size] != old[at : at + size]]


class Synced(NamedTuple):
    """What the disk holds of a file."""

    data: bytes = b""
    size: int | None = None  # The least that it has been truncated to since.
    dropped: tuple[tuple[int, bytes], ...] = ()  # Pages that a failed sync gave up, by offset.
    process: int = 0  # Whose sync that was.
    page: int = PAGE

    def sync(self, data: bytes, process: int) -> "Synced":
        if not self.dropped or process != self.process:
            return Synced(data)
        # A page that has changed was written since, if only through `mmap`.
        dropped = tuple(
            (at, page) for at, page in self.dropped if data[at : at + self.page] == page
        )
        old = self.data[: self.size]
        for at, page in dropped:
            data = overwritten(data, at, old[at : at + len(page)].ljust(len(page), b"\0"))
        return Synced(data, None, dropped, process, self.page)

    def failed_sync(self, data: bytes, process: int, page: int = PAGE) -> "Synced":
        dirty = changed_blocks(self.data[: self.size], data, page)
        dropped = tuple((at, data[at : at + page]) for at in dirty)
        return self._replace(dropped=dropped, process=process, page=page)

    def written(self, start: int, end: int) -> "Synced":
        if not self.dropped:
            return self
        spared = (each for each in self.dropped if not start - self.page < each[0] < end)
        return self._replace(dropped=tuple(spared))

    def written_through(self, data: bytes, start: int, end: int) -> "Synced":
        """After a write under `O_SYNC`, which saves that part of the file's bytes alone."""
        old = self.data[: self.size]
        start = min(start, len(old))
        return self._replace(data=overwritten(old, start, data[start:end]), size=None)

    def truncated(self, size: int) -> "Synced":
        least = size if self.size is None else min(size, self.size)
        return self.written(size, 1 << 63)._replace(size=least)

    def after_power_loss(self, data: bytes, unsynced: str) -> bytes:
        """`data` is what the file holds now."""
        if unsynced == "lost":
            return self.data
        if data == self.data or data.startswith((DATABASE, *JOURNALS)):
            return data
        old = self.data[: self.size][: len(data)]
        left, appended = bytearray(old), data[len(old) :]
        sectors = changed_blocks(old, data[: len(old)], SECTOR)
        first = unsynced == "half-kept"
        for at in sectors[: (len(sectors) + 1) // 2] if first else sectors[len(sectors) // 2 :]:
            left[at : at + SECTOR] = data[at : min(at + SECTOR, len(old))]
        return bytes(left) + (appended[: len(appended) // 2] if first else bytes(len(appended)))
