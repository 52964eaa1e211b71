"""Known-failure files: accepted bugs, each with its cause and a scenario that shows it."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from rollcheck.faults.retired import RETIRED_INVARIANTS
from rollcheck.model.causes import Cause
from rollcheck.model.errors import HarnessError
from rollcheck.model.invariants import INVARIANTS
from rollcheck.model.records import Json
from rollcheck.model.results import Result, Violation, name_of
from rollcheck.model.step import Step
from rollcheck.reports.files import write_atomically
from rollcheck.stateful_tests import scenario

VERSION = 2
# The keys of an entry beyond those of a scenario, each with its type.
KEYS = {"invariant": str, "says": str, "shows": list, "state": list, "exact": bool, "race": bool}
TYPES = {str: "a text", list: "a list of texts", bool: "true or false"}


class Known(NamedTuple):
    invariant: str
    steps: list[Step]
    note: str = ""
    says: str = ""
    cause: Cause | None = None  # Without one, it is that of whatever its steps show.
    race: bool = False  # Its steps may pass.

    def __str__(self) -> str:
        return name_of(self.invariant, map(str, self.steps))

    @staticmethod
    def of(violation: Violation) -> "Known":
        steps = scenario.from_json({"steps": violation.steps})
        cause = Cause.of(violation) if violation.shows else None
        race = violation.recurred < violation.replays
        return Known(violation.invariant, steps, "", violation.says, cause, race)


def load(path: Path) -> list[Known]:
    document = scenario.read(path)
    if not isinstance(document, dict) or not isinstance(document.get("failures"), list):
        raise HarnessError(f'{path}: a known-failures file is a JSON object with "failures"')
    scenario.require_known(document, ("version", "failures"), str(path), "key")
    if (version := document.get("version", VERSION)) not in (1, VERSION):
        raise HarnessError(f"{path}: this rollcheck reads versions 1 and 2, not {version!r}")
    failures = enumerate(document["failures"], 1)
    return [_entry(raw, f"{path}: failure {number}") for number, raw in failures]


def _entry(raw: Any, place: str) -> Known:
    if not isinstance(raw, dict) or "invariant" not in raw:
        raise HarnessError(f'{place}: expected an object with "invariant" and "steps"')
    scenario.require_known(raw, (*KEYS, "note", "steps", "version", "behaviours"), place, "key")
    for name in KEYS.keys() & raw.keys():
        texts = raw[name] if isinstance(raw[name], list) else []
        if type(raw[name]) is not KEYS[name] or any(type(each) is not str for each in texts):
            raise HarnessError(f'{place}: "{name}" must be {TYPES[KEYS[name]]}')
    if raw["invariant"] not in RETIRED_INVARIANTS:
        scenario.require_known([raw["invariant"]], INVARIANTS, place, "invariant")
    if raw.keys() & {"shows", "state", "exact"} and not raw.get("shows"):
        raise HarnessError(f'{place}: "shows" must name a symptom or an invariant')
    steps = scenario.from_json({name: raw[name] for name in raw.keys() - KEYS.keys()}, place)
    state, exact = frozenset(raw.get("state", ())), raw.get("exact", False)
    cause = Cause(tuple(raw["shows"]), state, exact) if "shows" in raw else None
    note, says, race = raw.get("note", ""), raw.get("says", ""), raw.get("race", False)
    return Known(raw["invariant"], steps, note, says, cause, race)


def update(path: Path, result: Result) -> int:
    """Add a run's violations and drop the entries that it saw fixed. Returns how many are left."""
    entries = [(str(entry), entry) for entry in (load(path) if path.exists() else [])]
    entries = [(name, entry) for name, entry in entries if name not in result.fixed]
    for violation in (*result.known, *result.violations):
        found = Known.of(violation)
        places = [n for n, (name, entry) in enumerate(entries) if _is_of(violation, name, entry)]
        if not places:
            entries.append((violation.entry or violation.name, found))
        for place in places[:1]:
            name, entry = entries[place]
            entries[place] = name, _renewed(entry, found)
    failures = [_to_json(entry) for _, entry in sorted(entries, key=lambda each: str(each[1]))]
    text = json.dumps({"version": VERSION, "failures": failures}, indent=2, ensure_ascii=False)
    write_atomically(path, f"{text}\n".encode(errors="backslashreplace"))
    return len(failures)


def _is_of(violation: Violation, name: str, entry: Known) -> bool:
    if entry.cause and violation.shows and not violation.entry:
        return entry.cause.explains(Cause.of(violation))
    return name == (violation.entry or violation.name)


def _renewed(entry: Known, found: Known) -> Known:
    """What the user may have written stays. The steps become some that still fail."""
    if entry.cause is None:
        return entry._replace(says=found.says, cause=found.cause, race=entry.race or found.race)
    if entry.race or entry.steps == found.steps:
        return entry
    return found._replace(note=entry.note, cause=entry.cause)


def _to_json(entry: Known) -> Json:
    found: Json = {"invariant": entry.invariant, "note": entry.note}
    found |= {"says": entry.says} if entry.says else {}
    if cause := entry.cause:
        found |= {"shows": list(cause.shows), "state": sorted(cause.state), "exact": cause.exact}
    found |= {"race": entry.race} if entry.cause or entry.race else {}
    return found | {"steps": list(map(scenario.step_to_json, entry.steps))}
