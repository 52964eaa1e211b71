"""What the harness reads and edits in a store's storage, as far as the store says what is where."""

import sqlite3
from collections.abc import Collection, Mapping

from attrs import frozen

from rollcheck.faults.lines import header_of
from rollcheck.faults.storage.base import Storage
from rollcheck.faults.storage.naming import is_shared_memory
from rollcheck.impl.logs import rollout_id
from rollcheck.model.codex.records import LogFile, Rows
from rollcheck.model.errors import HarnessError
from rollcheck.targets.tables import stored_rows

NO_ROWS = Rows(None, {}, {})
TABLES = """SELECT 1 FROM sqlite_master
    WHERE name IN ('thread_history_projection_state', 'thread_turns', 'thread_items')"""


@frozen
class Files:
    storage: Storage
    projection: str = ""  # How the names start of the files that the store can rebuild.
    logs: str = ""  # A glob for the files that grow by lines,
    rollouts: str = "**/rollout-*.jsonl"  # and one for those in Codex's format.

    def line_logs(self) -> list[str]:
        return self.storage.names(self.logs) if self.logs else []

    def lineage(self, thread: str) -> list[LogFile]:
        """Its rollout and ancestors, oldest first, as far as no header or parent is missing."""
        names = {rollout_id(name): name for name in self.storage.names(self.rollouts)}
        found: list[LogFile] = []
        name, end = self.own(thread, names.values()), None
        while name is not None:
            found.insert(0, LogFile(name, self.storage.read(name), end))
            base = header_of(found[0]).payload.get("history_base")
            if not base:
                break
            name, end = names.pop(base["thread_id"], None), base["end_byte_offset"]
        return found

    def own(self, thread: str, names: Collection[str]) -> str | None:
        """The newest, since a revert leaves the old ones."""
        own = (name for name in names if thread in name.rpartition("/")[2])
        return max(own, key=rollout_id, default=None)

    def rows(self, name: str) -> Rows:
        """Of one rollout. A process may be writing the database, or have yet to create it."""

        def read(db: sqlite3.Connection) -> Rows:
            return stored_rows(db, name) if len(db.execute(TABLES).fetchall()) == 3 else NO_ROWS

        try:
            return self.storage.query(self.projection, read) or NO_ROWS
        except sqlite3.OperationalError as error:
            if self.unfinished(error):
                return NO_ROWS
            raise HarnessError(f"cannot read the rows of {self.projection}: {error}") from None

    def unfinished(self, error: sqlite3.OperationalError) -> bool:
        """Whether it shows only that a fault stopped the store as it made its tables."""
        return False

    def projection_files(self) -> list[str]:
        return self.storage.names(self.projection.rstrip("*") + "*")

    def save_projection(self) -> dict[str, bytes]:
        """Its files as they are. After a kill SQLite may be unable to read them without writing."""
        with self.storage.still():
            names = (name for name in self.projection_files() if not is_shared_memory(name))
            return {name: self.storage.read(name) for name in names}

    def restore_projection(self, saved: Mapping[str, bytes]) -> None:
        for name, data in {**dict.fromkeys(self.projection_files()), **saved}.items():
            self.storage.write(name, data)
