"""Where the reading of one file stands, and what has been seen in it."""

from rollcheck.logtools.audit.diagnoses import Place, Sighting


class Sightings:
    """Keeps the first place of each trouble and counts the rest, so memory stays bounded."""

    def __init__(self, file: str, key: str) -> None:
        self.file, self.key = file, key
        self.line = self.offset = 0  # Of the line in hand.
        self.first: dict[str, Sighting] = {}
        self.latest: tuple[str, Place] | None = None

    def here(self, ordinal: int | None) -> Place:
        return Place(self.line, self.offset, ordinal)

    def add(self, code: str, place: Place, detail: str, times: int = 1) -> None:
        if self.latest == (code, place):  # Two checks can see the same thing.
            return
        self.latest = code, place
        known = self.first.get(code) or Sighting(code, self.file, place, detail, 0, self.key)
        self.first[code] = known._replace(times=known.times + times)
