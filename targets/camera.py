"""Takes the crash images of one call of the reference, as it passes its await points."""

from collections.abc import Callable, Hashable
from functools import partial

from rollcheck.faults.storage import images
from rollcheck.faults.storage.points import Write, numbered
from rollcheck.faults.storage.ports import positions
from rollcheck.faults.storage.simulated import Storage, Stored
from rollcheck.impl.logs import rollout_id
from rollcheck.model.calls import END, Strike
from rollcheck.targets.base import CrashImage, Site

CHANGING = ("log.append", "log.sync", "log.rename", "db.commit")
COUNT_ROWS = "SELECT (SELECT count(*) FROM thread_turns), (SELECT count(*) FROM thread_items)"


class Camera:
    def __init__(self, storage: Storage, open_site: Callable[[Stored], Site]) -> None:
        self.storage, self.open_site = storage, open_site
        self.images: dict[Hashable, CrashImage] = {}
        self.changes = -1  # The connection's count of changed rows when we last looked.
        self.written: tuple[str, ...] = ()  # The last few appends.

    def at(self, passed: list[str], write: Write | None, requests: int) -> None:
        """Called before the last of the points takes effect."""
        unchanged = len(passed) > 1 and not passed[-2].startswith(CHANGING)
        if unchanged and write is None and passed[-1] != END:
            return
        connection = self.storage.connection
        if connection.total_changes != self.changes:
            self.changes, self.positions = connection.total_changes, positions(connection)
            self.rows = *self.positions.values(), connection.execute(COUNT_ROWS).fetchone()
        self.point, self.requests = passed[-1], requests
        self.stored = self.storage.stored()
        image, torn = self.stored.image, None
        if write:
            name, data = write
            if name not in image.files:  # An append makes its file.
                names = {**image.names, (images.ROOT, name): name}
                image = images.Image({**image.files, name: images.File()}, names, names)
            torn = images.Write(name, len(image.files[name].data), data)
        for strike, left in image.crashes(numbered(passed), torn):
            self.keep(left, strike)
        if write:
            self.written = *self.written[-2:], self.point

    def keep(self, image: images.Image, strike: Strike) -> None:
        ended = self.point == END  # The same bytes must then show more.
        state = image.state(), self.rows, ended
        if state in self.images:
            return
        name, file = [("", images.File()), *image.files.items()][-1]
        data = file.data
        position = self.positions.get(rollout_id(name))
        lead = position and (position.offset > len(data)) - (position.offset < len(data))
        family = strike.effect, strike.cut, lead, name.endswith(".draft"), b"\n" in data, ended
        kind = family, strike.unsynced, self.point, self.written
        opener = partial(self.open_site, self.stored._replace(image=image))
        self.images[state] = CrashImage(strike, self.requests, state, kind, opener, ended, family)
