"""A replay's calls laid out in lanes, and the part of its log that is worth a first look.

A call's await points are read from left to right and then down: a new row starts whenever the
next point lies in a lane further left. Reads of the log are left out unless a fault struck them,
and a sync shows on the appends that it made durable.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from attrs import define

from rollcheck.model.records import Json
from rollcheck.model.results import Evidence, LogLine, Moment, Violation

LANES = ("session", "log", "projectors")
SESSION, LOG, PROJECTORS = range(len(LANES))
QUIET = ("log.read", "log.size", "log.list", "log.lock", "log.sync")
LINES_AROUND, LINES_AT_END = 1, 4
FLAWS = {
    "torn": "a record cut short",
    "glued": "two records on one line",
    "bad": "not a known record",
    "repeated": "its ordinal is already used",
    "gap": "ordinals are missing before it",
    "doubled": "ends a turn or item a second time",
}


@define
class Mark:
    label: str
    style: str = ""  # struck, flawed or unsynced
    times: int = 1


class CallRows(NamedTuple):
    moment: Moment
    rows: list[list[list[Mark]]]  # Each row has a list of marks for each lane.
    last: bool


class Stage(NamedTuple):
    number: int | None  # None for the closing recovery.
    story: str
    fault: bool
    calls: list[CallRows]


def stages(violation: Violation) -> list[Stage]:
    evidence = violation.evidence
    calls: dict[int | None, list[CallRows]] = {}
    for index, moment in enumerate(evidence.timeline):
        last = index == len(evidence.timeline) - 1
        found = marks(moment, [line for line in evidence.log if line.moment == index])
        if last and evidence.offset_projected is not None:
            found.append((PROJECTORS, Mark(f"at byte {evidence.offset_projected}")))
        calls.setdefault(moment.step, []).append(CallRows(moment, rows(found), last))
    faulty = [
        any(step.get("step") in violation.faults for step in nested(each))
        for each in violation.steps
    ]
    steps = [
        Stage(index + 1, story, any(faulty[index : index + 1]), calls.get(index, []))
        for index, story in enumerate(violation.story)
    ]
    return [*steps, Stage(None, "closing recovery", False, calls[None])] if None in calls else steps


def nested(step: Any) -> Iterator[Json]:
    """A step as its scenario spells it, and those that it runs during."""
    while isinstance(step, dict):
        yield step
        step = step.get("during")


def marks(moment: Moment, written: list[LogLine]) -> list[tuple[int, Mark]]:
    """With the lane of each. If a target shows no appends, the lines that it wrote stand in."""
    found = []
    points = moment.points
    synced = max((index for index, point in enumerate(points) if point == "log.sync"), default=-1)
    for index, point in enumerate(points):
        lane = {"log": LOG, "db": PROJECTORS}.get(point.partition(".")[0], SESSION)
        if point.endswith("!"):
            found.append((lane, Mark(point[:-1], "struck")))
        elif point.startswith("log.append"):
            style = "unsynced" if index > synced else ""
            found.append((lane, Mark(point.partition(":")[2] or "append", style)))
        elif point not in QUIET:
            found.append((lane, Mark(point if lane == SESSION else point.partition(".")[2])))
    shows_appends = any(point.startswith("log.append") for point in points)
    for line in written:
        if line.flaw:
            found.append((LOG, Mark(f"{line.flaw} line at byte {line.offset}", "flawed")))
        elif not shows_appends:
            found.append((LOG, Mark(line.kind)))
    return found


def rows(found: list[tuple[int, Mark]]) -> list[list[list[Mark]]]:
    table: list[list[list[Mark]]] = [[[] for _ in LANES]]
    previous = SESSION
    for lane, mark in found:
        if lane < previous:
            table.append([[] for _ in LANES])
        cell, previous = table[-1][lane], lane
        if cell and (cell[-1].label, cell[-1].style) == (mark.label, mark.style):
            cell[-1].times += 1
        else:
            cell.append(mark)
    return table


def notable_lines(evidence: Evidence) -> set[int]:
    """Indexes of the flawed lines, the one where the projection stands, their neighbours, and
    the last few."""
    log = evidence.log
    centres = [
        index
        for index, line in enumerate(log)
        if line.flaw or line.offset == evidence.offset_projected
    ]
    near = {index + by for index in centres for by in range(-LINES_AROUND, LINES_AROUND + 1)}
    return (near | set(range(len(log) - LINES_AT_END, len(log)))) & set(range(len(log)))
