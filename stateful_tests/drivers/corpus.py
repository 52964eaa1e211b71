"""The scenarios that first reached each behaviour, kept in a folder from night to night.

An entry is an ordinary scenario file with one more key, the behaviours that it reached. Entries
are named by content and appear by rename, so any number of workers can share a folder, a kill
leaves it usable, and merging two corpora is copying files.
"""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from rollcheck.model.errors import HarnessError
from rollcheck.model.records import Json
from rollcheck.model.step import Step
from rollcheck.reports.files import write_atomically
from rollcheck.stateful_tests import scenario


class Corpus:
    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.entries: list[list[Step]] = []
        self.behaviours: set[int] = set()
        self.by_hand: set[tuple[Step, ...]] = set()  # Those dropped in, which list no behaviours.
        self.unreadable: list[str] = []
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            self.absorb(folder, save=False)

    def absorb(self, folder: Path, save: bool = True) -> None:
        """Take a folder's entries that add something. One that cannot be read is left alone."""
        for path in sorted(folder.glob("*.json")):
            try:
                document = scenario.read(path)
                steps = scenario.from_json(document, path)
            except HarnessError as error:
                self.unreadable.append(str(error))
                continue
            if "behaviours" in document:
                self.offer(steps, set(document["behaviours"]), save)
            elif tuple(steps) not in self.by_hand:
                self.by_hand.add(tuple(steps))
                self.entries.append(steps)
                if save:
                    self._write(document)

    def offer(self, steps: Sequence[Step], behaviours: set[int], save: bool = True) -> None:
        new = behaviours - self.behaviours
        if not new:
            return
        self.behaviours |= new
        self.entries.append(list(steps))
        if save and self.folder:
            document = {
                "version": scenario.VERSION,
                "steps": [scenario.step_to_json(step) for step in steps],
                "behaviours": sorted(new),
            }
            self._write(document)

    def _write(self, document: Json) -> None:
        if self.folder:
            data = json.dumps(document).encode()
            write_atomically(self.folder / f"{hashlib.sha256(data).hexdigest()[:16]}.json", data)
