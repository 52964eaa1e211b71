"""What an audit finds, and where. No detail holds any content of the log."""

from typing import NamedTuple

from rollcheck.logtools.audit.diagnoses import DIAGNOSES


class Place(NamedTuple):
    line: int | None = None  # From 1.
    offset: int | None = None  # Of the line's first byte, after any decompression.
    ordinal: int | None = None


class Finding(NamedTuple):
    """The first place in one file where a code of DIAGNOSES applies, and how often it does."""

    code: str
    file: str
    detail: str
    place: Place = Place()
    times: int = 1
    key: str = ""  # The file's rollout id.
    excerpt: str | None = None  # Only on request, since it is content.

    @property
    def harmful(self) -> bool:
        return DIAGNOSES[self.code].harmful


class FileFindings:
    """Keeps the first finding of each code and counts the rest, so memory stays bounded."""

    def __init__(self, file: str, key: str) -> None:
        self.file, self.key = file, key
        self.line = self.offset = 0  # Of the line in hand.
        self.first: dict[str, Finding] = {}
        self.latest: tuple[str, Place] | None = None

    def here(self, ordinal: int | None) -> Place:
        return Place(self.line, self.offset, ordinal)

    def add(self, code: str, place: Place, detail: str, times: int = 1) -> None:
        if self.latest == (code, place):  # Two checks can see the same thing.
            return
        self.latest = code, place
        known = self.first.get(code) or Finding(code, self.file, detail, place, 0, self.key)
        self.first[code] = known._replace(times=known.times + times)


class Resumed(NamedTuple):
    """What a resume would start from."""

    items: int | None  # None after a legacy checkpoint, whose size depends on the texts.
    window: int
    reference_context: bool
    world_state: bool


class Audited(NamedTuple):
    """One thread or, with no `thread`, the home as a whole."""

    thread: str | None
    file: str
    findings: list[Finding]
    error: str | None = None  # Why it could not be audited. Never a verdict.
    release: str | None = None  # The release that it was judged by.
    lines: int = 0
    resumed: Resumed | None = None
    rows_compared: int | None = None  # None if there was no projection to compare.


def only(thread: str | None, finding: Finding) -> Audited:
    """The result where one finding leaves nothing more to look at."""
    return Audited(thread, finding.file, [finding])
