"""A folder under strace: its crash images, and what a power loss leaves of it."""

import re
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rollcheck.faults.tears import CUTS, UNSYNCED, torn
from rollcheck.faults.tracing.changes import Change, Namer, Roles
from rollcheck.faults.tracing.disk import Disk, Image
from rollcheck.faults.tracing.folder import read_folder, write_folder
from rollcheck.faults.tracing.strace import Strace
from rollcheck.model.calls import Strike
from rollcheck.model.errors import HarnessError

FLOAT = re.compile(rb'": ?-?\d+\.\d')


class Crash(NamedTuple):
    strike: Strike
    image: Image
    position: int  # In the trace.
    last: bytes  # The last whole write to a log.

    @property
    def kind(self) -> tuple[object, ...]:
        """A loader starts from the log's last record, where a float is the rarest type of value."""
        strike, floats = self.strike, FLOAT.search(self.last) is not None
        return strike.effect, strike.cut, strike.unsynced, strike.at.partition("#")[0], floats

    @property
    def family(self) -> tuple[object, ...]:
        by_point = self.strike.effect == "kill" and self.strike.cut in ("nothing", "in-character")
        return self.kind if by_point else self.kind[:3]


class Recording:
    """It can follow one process after another, and remembers what each left unsynced."""

    def __init__(self, folder: Path, roles: Roles, output: Path) -> None:
        self.folder, self.roles, self.output = folder, roles, output
        self.disk, self.namer = Disk(roles), Namer(roles)
        self.strace: Strace | None = None

    def attach(self, pid: int) -> None:
        self.strace = Strace(pid, self.folder, self.output)
        self.disk.adopt(read_folder(self.folder, self.roles))

    def detach(self) -> None:
        if self.strace:
            try:
                self._apply_new()
            finally:
                self.strace.close()
                self.strace = None

    def position(self) -> int:
        return self.strace.size() if self.strace else 0

    def catch_up(self) -> None:
        self._apply_new()
        self.disk.adopt(read_folder(self.folder, self.roles))

    def _apply_new(self) -> None:
        for _, change in self.strace.changes() if self.strace else ():
            self.disk.apply(change, self.namer.point(change) is not None)

    def crashes(self) -> list[Crash]:
        """The distinct images since the last look: before and within each change, and at the end.

        The process must be held still, because the last one is checked against the real folder.
        """
        found: dict[object, Crash] = {}
        passed: Counter[str] = Counter()
        last = b""

        def offer(at: str, position: int, change: Change | None = None) -> None:
            for strike, image in self._images(at, change):
                found.setdefault(image.state(), Crash(strike, image, position, last))

        for position, change in self.strace.changes() if self.strace else ():
            if point := self.namer.point(change):
                passed.update({point, point.partition(":")[0]})
                offer(point if passed[point] == 1 else f"{point}#{passed[point]}", position, change)
                last = change.data if point.startswith("log.append") else last
            self.disk.apply(change, point is not None)
        offer("end", self.position())
        if differing := self.disk.differences(read_folder(self.folder, self.roles)):
            raise HarnessError(
                f"the trace does not account for {', '.join(differing)}: rollcheck cannot follow"
                " writes through mmap, io_uring, sendfile or another process"
            )
        return list(found.values())

    def _images(self, at: str, change: Change | None) -> Iterator[tuple[Strike, Image]]:
        yield Strike("kill", at), self.disk.image()
        if change and at.startswith("log.append"):
            for cut in CUTS:
                if 0 < len(part := torn(change.data, cut)) < len(change.data):
                    yield Strike("kill", at, cut), self.disk.image(change._replace(data=part))
        for unsynced in UNSYNCED:
            yield Strike("power-loss", at, unsynced=unsynced), self.disk.powered_off(unsynced)

    def power_off(self, unsynced: str, last: Change | None = None) -> None:
        """Rewrite the folder. No process runs; `last` is a write that it died in."""
        if last:
            self.disk.apply(last)
        self.catch_up()
        files = self.disk.powered_off(unsynced).files()
        shutil.rmtree(self.folder)
        self.folder.mkdir()
        write_folder(self.folder, files)
        self.disk = Disk(self.roles)
