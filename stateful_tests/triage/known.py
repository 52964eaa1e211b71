"""Known-failure files: accepted violations, each backed by a scenario that still shows it."""

import json
from pathlib import Path
from typing import NamedTuple

from rollcheck.faults.retired import RETIRED_INVARIANTS
from rollcheck.model.errors import HarnessError
from rollcheck.model.invariants import INVARIANTS
from rollcheck.model.results import Result, name_of
from rollcheck.model.step import Step
from rollcheck.reports.files import write_atomically
from rollcheck.stateful_tests import scenario

VERSION = 1


class Known(NamedTuple):
    invariant: str
    steps: list[Step]
    note: str = ""

    def __str__(self) -> str:
        return name_of(self.invariant, map(str, self.steps))


def load(path: Path) -> list[Known]:
    document = scenario.read(path)
    if not isinstance(document, dict) or not isinstance(document.get("failures"), list):
        raise HarnessError(f'{path}: a known-failures file is a JSON object with "failures"')
    scenario.require_known(document, ("version", "failures"), str(path), "key")
    if document.get("version", VERSION) != VERSION:
        raise HarnessError(f"{path}: version {document['version']!r} is not the known {VERSION}")
    entries = []
    for number, raw in enumerate(document["failures"], 1):
        place = f"{path}: failure {number}"
        if not isinstance(raw, dict) or not isinstance(raw.get("invariant"), str):
            raise HarnessError(f'{place}: expected an object with "invariant" and "steps"')
        if raw["invariant"] not in RETIRED_INVARIANTS:
            scenario.require_known([raw["invariant"]], INVARIANTS, place, "invariant")
        rest = {name: value for name, value in raw.items() if name != "invariant"}
        entries.append(
            Known(raw["invariant"], scenario.from_json(rest, place), raw.get("note", ""))
        )
    return entries


def update(path: Path, result: Result) -> int:
    """Add a run's violations and drop the entries that it saw pass. Returns how many are left."""
    entries = {str(entry): entry for entry in (load(path) if path.exists() else [])}
    for violation in (*result.known, *result.violations):
        entry = Known(violation.invariant, scenario.from_json({"steps": violation.steps}))
        entries.setdefault(str(entry), entry)
    failures = [
        {"invariant": invariant, "note": note, "steps": list(map(scenario.step_to_json, steps))}
        for name, (invariant, steps, note) in sorted(entries.items())
        if name not in result.fixed
    ]
    text = json.dumps({"version": VERSION, "failures": failures}, indent=2, ensure_ascii=False)
    write_atomically(path, f"{text}\n".encode(errors="backslashreplace"))
    return len(failures)
