"""The files of a violation's evidence, and the parts of them that are worth a first look."""

from typing import NamedTuple

from rollcheck.model.phrases import file_name
from rollcheck.model.results import FLAWS, Evidence, LogLine, StoredFile

LINES_AROUND, LINES_AT_END, LINES_ALL = 1, 3, 12


class Listed(NamedTuple):
    file: StoredFile
    lines: list[tuple[LogLine, bool]]  # Or rows, each with whether it is worth a first look.
    position: int | None  # How far the projection claims to have read it.

    @property
    def marked(self) -> bool:
        return bool(self.file.marks) or any(remark(line) for line, _ in self.lines)

    def position_before(self, index: int) -> str:
        """What to say of the position, if it lies before this line and after the last one."""
        offsets = [line.offset for line, _ in self.lines] + [self.file.size]
        at, last = self.position, index == len(self.lines)
        if at is None or (index and at <= offsets[index - 1]) or (at > offsets[index] and not last):
            return ""
        where = ", past the end" if at > offsets[index] else ", inside the line above"
        return f"the database has read up to byte {at}{'' if at == offsets[index] else where}"


def remark(line: LogLine) -> str:
    flaw = ": ".join(FLAWS.get(line.flaw, (line.flaw,))) if line.flaw else ""
    return "; ".join(filter(None, [flaw, line.mark]))


def files_of(evidence: Evidence) -> list[Listed]:
    """A result of version 1 has one log, with no name."""
    nameless = [StoredFile("", evidence.offset_projected or 0)] if evidence.log else []
    found = []
    for file in evidence.files or nameless:
        lines = file.rows or [line for line in evidence.log if line.file == file.name]
        own = file.role == StoredFile.OWN or not file.name
        position = evidence.offset_projected if own else None
        found.append(Listed(file, _notable(lines, position, bool(file.rows)), position))
    return found


def _notable(lines: list[LogLine], position: int | None, rows: bool) -> list[tuple[LogLine, bool]]:
    centres = [n for n, line in enumerate(lines) if remark(line) or line.offset == position]
    near = {n + by for n in centres for by in range(-LINES_AROUND, LINES_AROUND + 1)}
    near = {*centres} if rows else near | {*range(len(lines) - LINES_AT_END, len(lines))}
    return [(line, n in near or len(lines) <= LINES_ALL) for n, line in enumerate(lines)]


def places(evidence: Evidence) -> list[str]:
    """What is wrong in storage, the damage first."""
    flawed, marked = list[str](), list[str]()
    for file, lines, _ in files_of(evidence):
        name = file_name(file.name) or "the log"
        for line, _ in lines:
            where = f"table {line.kind}" if file.rows else f"byte {line.offset}"
            if remark(line):
                (flawed if line.flaw else marked).append(f"{name}, {where}: {remark(line)}")
        flawed += [f"{name}: {'; '.join(file.marks)}"] if file.marks else []
    return list(dict.fromkeys(flawed + marked))
