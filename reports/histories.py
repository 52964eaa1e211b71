"""Live, resumed and projected history side by side.

The views are taken at different moments and do not hold the same things, so a message that one
lacks is a difference only if nothing else explains it:

    message   live      resumed   projected
    u1        u1        u1        u1
    c1.0      c1.0      c1.0      n/a         a listing holds only prompts and answers
    a1        a1        missing   a1          the first difference
    u2        not yet   u2        u2          the live view is the older one

If one view was compared with what was expected, the differences between those two are the ones
that count.
"""

from difflib import SequenceMatcher
from heapq import merge
from typing import NamedTuple

from rollcheck.model.phrases import message_name
from rollcheck.model.results import Evidence, Sighting

EXPECTED = "expected"
VIEWS = {"live": "live", "resumed": "resumed", "log": "log", "projected": "listing"}
ROWS_AROUND, ROWS_ALL = 2, 16


class Row(NamedTuple):
    token: str
    name: str
    cells: list[str]  # present, extra, missing, not yet, compacted, n/a, or - (rightly absent)
    wrong: bool
    notable: bool = True


class Table(NamedTuple):
    views: dict[str, str]  # When each was seen.
    rows: list[Row]


def aligned(views: dict[str, list[str]]) -> list[tuple[str, set[str]]]:
    """All tokens in one order that keeps each view's own, with the views that hold them."""
    merged: list[tuple[str, set[str]]] = []
    for view, tokens in views.items():
        matcher = SequenceMatcher(None, [token for token, _ in merged], tokens, autojunk=False)
        rows = []
        for tag, start, end, own_start, own_end in matcher.get_opcodes():
            if tag == "equal":
                rows += [(token, holders | {view}) for token, holders in merged[start:end]]
            else:
                own = [(token, {view}) for token in tokens[own_start:own_end]]
                rows += merge(merged[start:end], own, key=lambda row: turn(row[0]))
        merged = rows
    return merged


def turn(token: str) -> int:
    digits = token[1:10].partition(".")[0]
    return int(digits) if digits.isdecimal() else 0


def side_by_side(evidence: Evidence) -> Table:
    views = {view: evidence.histories[view] for view in VIEWS if view in evidence.histories}
    judged = evidence.view if evidence.view in views and EXPECTED in evidence.histories else None
    columns = {EXPECTED: evidence.histories[EXPECTED], judged: views[judged]} if judged else {}
    merged = aligned(columns | views)
    seen = {view: evidence.sightings.get(view, Sighting(-1, False)) for view in views}
    age = {view: (sighting.moment, not sighting.during) for view, sighting in seen.items()}
    last = {view: index for index, (_, holders) in enumerate(merged) for view in holders}

    def compacted(view: str, token: str, holders: set[str]) -> bool:
        """The view has a summary of this message, and those that hold the message have not."""
        summary = next((each for each in views[view] if each[:1] == "s"), "")
        covered = bool(summary) and turn(token) <= turn(summary)
        return covered and all(summary not in views[holder] for holder in holders)

    def cell(view: str, index: int, token: str, holders: set[str]) -> str:
        if view in holders:
            return "extra" if view == judged and EXPECTED not in holders else "present"
        if view == judged and EXPECTED in holders:
            return "missing"
        extra = judged in holders and EXPECTED not in holders
        if extra or view in (EXPECTED, judged) or not (holders := holders - {EXPECTED}):
            return "-"
        if view == "projected" and token[:1] not in "ua":
            return "n/a"
        if compacted(view, token, holders):
            return "compacted"
        newer = all(age[holder] > age[view] for holder in holders)
        if newer and (index > last.get(view, -1) or token[:1] == "s"):
            return "not yet"
        return "missing"

    shown, rows = [EXPECTED] * bool(judged) + list(views), []
    for index, (token, holders) in enumerate(merged):
        cells = [cell(view, index, token, holders) for view in shown]
        wrong = len({EXPECTED, judged} & holders) == 1 if judged else "missing" in cells
        rows.append(Row(token, message_name(token), cells, wrong))
    heads = {VIEWS[view]: when(evidence, seen[view]) for view in views}
    return Table({EXPECTED: ""} | heads if judged else heads, _folded(rows))


def _folded(rows: list[Row]) -> list[Row]:
    """Of a long history, only the first differences and the end are worth a first look."""
    centres = [len(rows) - 1, *[n for n, row in enumerate(rows) if row.wrong][:ROWS_ALL]]
    near = {n + by for n in centres for by in range(-ROWS_AROUND, ROWS_AROUND + 1)}
    return [row._replace(notable=n in near or len(rows) <= ROWS_ALL) for n, row in enumerate(rows)]


def when(evidence: Evidence, sighting: Sighting) -> str:
    if not 0 <= sighting.moment < len(evidence.timeline):
        return ""
    return f"{'sent in' if sighting.during else 'after'} {evidence.timeline[sighting.moment].call}"
