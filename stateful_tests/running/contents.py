"""The files and rows that a violation has to do with, and which of them are at fault."""

import re
import sqlite3
import stat
from contextlib import suppress
from functools import partial

from attrs import evolve

from rollcheck.faults.storage.durability import DATABASE
from rollcheck.faults.storage.naming import COMPANION
from rollcheck.impl.logs import rollout_id
from rollcheck.model import phrases, symptoms
from rollcheck.model.codex.observations import RowsSeen
from rollcheck.model.invariants import INVARIANTS
from rollcheck.model.records import TEXT_MAX, plain
from rollcheck.model.results import LogLine, StoredFile
from rollcheck.model.script import TOKEN
from rollcheck.stateful_tests.running.checker import Violated
from rollcheck.stateful_tests.running.flaws import Line, lines_of, start_of_second
from rollcheck.stateful_tests.running.recorder import Recorder
from rollcheck.stateful_tests.running.state import logs_of

OTHER_FILES_MAX, LINES_MAX, ROWS_MAX, VALUE_MAX = 4, 200, 12, 90
FLAWED_MAX = 900  # Characters of a line.
ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
PROJECTED = ("thread_turns", "thread_items")  # Codex's other tables only quote the log.
TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
HOLDS = {
    symptoms.LOST: "holds {}, which the {view} lacks",
    symptoms.EXTRA: "holds {}, which should be gone",
    symptoms.DOUBLED: "holds {}, which is shown twice",
    symptoms.WRONG_ROLE: "holds {}, which is shown under the wrong role",
}


class Contents:
    """Of the storage as the failed check left it."""

    def __init__(self, violated: Violated, recorder: Recorder) -> None:
        self.violated, self.recorder, self.store = violated, recorder, recorder.store
        self.rollout = "rollout" in self.store.claims.capabilities
        self.logs = logs_of(violated, self.store)
        self.ref = ref = violated.thread.ref if violated.thread else ""
        self.lineage = self.store.files.lineage(ref) if self.rollout and ref else []
        self.names = {ref, *(rollout_id(log.name) for log in self.lineage)} - {""}
        self.subjects = [token.partition("(")[0] for token in violated.symptom.subjects]
        self.tokens = {*self.subjects, *violated.symptom.due}
        due, found = ({*ID.findall(str(each))} for each in (violated.expected, violated.observed))
        self.ids = (due ^ found) - self.names if due and found else set()
        self.struck = {harm.file for harm in violated.harms}
        self.files: list[StoredFile] = []
        self.lines: list[LogLine] = []
        self._gather()

    def _gather(self) -> None:
        image = self.store.storage.image()
        regular = {n: image.files[key] for n, key in image.paths().items()}
        stored = {name: file.data for name, file in regular.items() if stat.S_ISREG(file.mode)}
        databases = [name for name, data in stored.items() if data.startswith(DATABASE)]
        texts = [n for n in stored if COMPANION.sub("", n) not in databases and n not in self.logs]
        others = [name for name in texts if self._concerns(name, stored[name])]
        others.sort(key=lambda name: (not self._owned(name), name not in self.struck))
        for name in (*self.logs[-OTHER_FILES_MAX:], *others[:OTHER_FILES_MAX]):
            self._add_text(name, stored.get(name, b""))
        for name in databases:
            self._add_database(name, len(stored[name]))
        self._mark_absence()

    def _owned(self, name: str) -> bool:
        return bool(self.ref) and self.ref in name

    def _concerns(self, name: str, data: bytes) -> bool:
        sought = [*self.names, *(f"#{token}#" for token in self.subjects)]
        held = any(each.encode(errors="replace") in data for each in sought)
        return name in self.struck or held or (bool(data) and (self._owned(name) or not self.ref))

    def _holds(self, tokens: list[str], text: str) -> str:
        symptom = self.violated.symptom
        if held := [token for token in tokens if token in self.subjects]:
            view = "history" if symptom.view == symptoms.LOG else symptom.view
            return HOLDS.get(symptom.kind, "holds {}").format(phrases.messages(held), view=view)
        return next((f"holds {each}" for each in sorted(self.ids) if each in text), "")

    # Texts

    def _add_text(self, name: str, data: bytes) -> None:
        rollout = self.rollout and name in self.recorder.growth
        lines = [self._line(name, line, rollout) for line in lines_of(data, rollout)]
        own = name in self.logs[-1:] or (not self.logs and self._owned(name))
        end = next((log.end for log in self.lineage if log.name == name), None)
        role = f"an ancestor, of which it inherits the first {end} bytes" if end else ""
        if own and self.rollout:
            lines = self._with_records_marked(lines)
        marks = ["a fault struck as it was written"] if name in self.struck else []
        marks += [] if data else ["it is empty"]
        self.files.append(StoredFile(name, len(data), StoredFile.OWN if own else role, marks))
        older = [line for line in lines[:-LINES_MAX] if line.flaw or line.mark][-LINES_MAX:]
        self.lines += older + lines[-LINES_MAX:]

    def _line(self, name: str, line: Line, rollout: bool) -> LogLine:
        text = line.data.decode(errors="backslashreplace")
        tokens = list(dict.fromkeys(TOKEN.findall(text)))
        # Each part is shortened by itself, so that the seam stays in view.
        start = (line.flaw == "glued" and start_of_second(line.data)) or 0
        parts = (
            part.decode(errors="backslashreplace")
            for part in (line.data[:start], line.data[start:])
        )
        limit = FLAWED_MAX if line.flaw else TEXT_MAX
        shown = " ⇥ ".join(plain(self.store.masked(part), limit) for part in parts if part)
        end, growth = line.offset + len(line.data), self.recorder.growth.get(name, [])
        moment = next((at for size, at in growth if size >= end), None)
        mark = self._holds(tokens, text)
        last = moment is not None and (end + 1, moment) in growth
        if not mark and moment is not None and last and self.recorder.timeline[moment].fault:
            mark = "the last line of the call that was struck"
        moment = None if moment in self.recorder.shared else moment
        return LogLine(
            line.offset, line.ordinal, line.kind, line.flaw, shown, tokens, moment, name, mark
        )

    def _with_records_marked(self, lines: list[LogLine]) -> list[LogLine]:
        """Those that the invariant is about, and those at the offsets that it names."""
        violated, newest = self.violated, {line.kind: line for line in lines}
        marks = {
            newest[kind].offset: f"the last {kind} record"
            for kind in INVARIANTS[violated.invariant].records
            if kind in newest
        }
        if isinstance(violated.seen, RowsSeen):
            named = re.findall(
                r"(?<![\w-])\d{3,}(?![\w-])", f"{violated.expected} {violated.observed}"
            )
            marks |= {int(offset): "the comparison names this byte" for offset in named}
        return [evolve(line, mark=line.mark or marks.get(line.offset, "")) for line in lines]

    # Databases

    def _add_database(self, name: str, size: int) -> None:
        file = StoredFile(name, size, rows=[])
        try:
            file = self.store.storage.query(name, partial(self._tables, file)) or file
        except sqlite3.Error as error:
            file.marks.append(f"it cannot be read: {error}")
        if file.rows or file.marks or not self.files:
            self.files.append(file)

    def _tables(self, file: StoredFile, db: sqlite3.Connection) -> StoredFile:
        rows, sizes = list[LogLine](), []
        for (table,) in db.execute(TABLES).fetchall():
            with suppress(sqlite3.OperationalError):  # It needs an extension.
                cursor = db.execute('SELECT * FROM "{}"'.format(table.replace('"', '""')))
                columns = [column[0] for column in cursor.description]
                every = [self._row(table, columns, values) for values in cursor]
                found = list(filter(None, every))
                rows += [row for row in found[:-ROWS_MAX] if row.mark][-ROWS_MAX:]
                rows += found[-ROWS_MAX:]
                sizes.append(f"{len(every)} in {table}")
        return evolve(file, rows=rows, role="" if rows else f"rows: {phrases.listed(sizes)}")

    def _row(self, table: str, columns: list[str], values: tuple[object, ...]) -> LogLine | None:
        whole = str(values)
        tokens = list(dict.fromkeys(TOKEN.findall(whole)))
        if not any(name in whole for name in self.names) and self.tokens.isdisjoint(tokens):
            return None
        pairs = (pair for pair in zip(columns, values, strict=True) if pair[1] not in (None, ""))
        cells = (f"{name}={self.store.masked(str(value))[:VALUE_MAX]}" for name, value in pairs)
        mark = self._holds(tokens, whole) if table in PROJECTED or not self.rollout else ""
        if table == "thread_history_projection_state" and isinstance(self.violated.seen, RowsSeen):
            mark = "how far it has read the log"
        return LogLine(0, None, table, None, ", ".join(cells), tokens, mark=mark)

    def _mark_absence(self) -> None:
        """Where nothing holds what was lost, the place at fault is where it should be."""
        symptom = self.violated.symptom
        if symptom.kind != symptoms.LOST or not self.files:
            return
        if symptom.view == symptoms.THREADS:
            for file in self.files:
                file.marks.extend(["its thread is not listed"] if self._owned(file.name) else [])
            return
        if symptom.view == symptoms.LISTING:
            places = [file for file in self.files if file.name == self.store.files.projection]
            lines = []
        else:
            places = [file for file in self.files if file.role == StoredFile.OWN] or self.files
            read = {file.name for file in places} | {log.name for log in self.lineage}
            lines = [line for line in self.lines if line.file in read]
        lines += [row for file in places for row in file.rows or ()]
        held = {token for line in lines for token in line.tokens}
        if absent := [token for token in self.subjects if token not in held]:
            for file in places:
                file.marks.append(f"{phrases.messages(absent)} cannot be found in it")
