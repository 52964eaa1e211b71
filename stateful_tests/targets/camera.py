"""Takes the crash images of one call of the reference, as it passes its await points."""

from collections.abc import Callable, Hashable
from functools import partial

from rollcheck.faults.points import Write, numbered
from rollcheck.faults.process import positions
from rollcheck.faults.storage import Image, Storage
from rollcheck.faults.tears import CUTS, torn
from rollcheck.impl.logs import rollout_id
from rollcheck.model.calls import Strike
from rollcheck.stateful_tests.targets.base import CrashImage, Site

CHANGING = ("log.append", "log.sync", "log.rename", "db.commit")
COUNT_ROWS = "SELECT (SELECT count(*) FROM thread_turns), (SELECT count(*) FROM thread_items)"


class Camera:
    def __init__(self, storage: Storage, open_site: Callable[[Image], Site]) -> None:
        self.storage, self.open_site = storage, open_site
        self.images: dict[Hashable, CrashImage] = {}
        self.changes = -1  # The connection's count of changed rows when we last looked.
        self.written: tuple[str, ...] = ()  # The last few appends.

    def at(self, passed: list[str], write: Write | None, requests: int) -> None:
        """Called before the last of the points takes effect."""
        if write is None and len(passed) > 1 and not passed[-2].startswith(CHANGING):
            return
        connection = self.storage.connection
        if connection.total_changes != self.changes:
            self.changes, self.positions = connection.total_changes, positions(connection)
            self.rows = *self.positions.values(), connection.execute(COUNT_ROWS).fetchone()
        self.point, self.requests = passed[-1], requests
        at, image = numbered(passed), self.storage.image()
        self.keep(image, Strike("kill", at))
        if not self.storage.all_synced():
            for unsynced in ("lost", "zeroed"):
                self.keep(image.powered_off(unsynced), Strike("power-loss", at, unsynced=unsynced))
        if write:
            for cut in CUTS[1:]:
                self.keep(image.appended(write[0], torn(write[1], cut)), Strike("kill", at, cut))
            self.written = *self.written[-2:], self.point

    def keep(self, image: Image, strike: Strike) -> None:
        state = *image.files.items(), self.rows
        if state in self.images:
            return
        name, data = next(reversed(image.files.items()), ("", b""))
        position = self.positions.get(rollout_id(name))
        lead = position and (position.offset > len(data)) - (position.offset < len(data))
        family = strike.effect, strike.cut, lead, name.endswith(".draft"), b"\n" in data
        kind = family, strike.unsynced, self.point, self.written
        opener = partial(self.open_site, image)
        self.images[state] = CrashImage(strike, self.requests, state, kind, opener, family)
