"""`reconstruct` and `project`: the reference store, pointed at one stored log."""

import re
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import orjson

from rollcheck.impl import wire
from rollcheck.impl.logs import Span
from rollcheck.impl.ports import StoreError, T
from rollcheck.impl.projector import SCHEMA, Projector
from rollcheck.impl.reconstruction import Reconstruction
from rollcheck.impl.reducer import Change, Cursor, Stopped, reduce, snapshot
from rollcheck.logtools.audit.disk import PastLimit, StoredLogs, finished, named_id
from rollcheck.logtools.audit.lines import flaw_of, unknown_item
from rollcheck.logtools.audit.snapshots import Snapshots
from rollcheck.model.claims import Policy
from rollcheck.model.codex import releases
from rollcheck.model.codex.records import BAD, Position, Record
from rollcheck.model.errors import HarnessError
from rollcheck.model.records import Json

APPLICATION_ID = b"RlCk"  # Marks a database as ours, at byte 68 of its header.
CODEX_DATABASE = re.compile(r"(thread_history|state|logs|goals|memories|queue)_\d+\.sqlite(-\w+)?")
TOO_DEEP = "a value nests more than 250 deep, which is past what can be written out again"
LOCK_SECONDS = 600
SETTINGS = "PRAGMA page_size = 16384; PRAGMA temp_store = MEMORY;"
# It spares each turn event the sorting of that turn's items.
INDEX = """CREATE INDEX IF NOT EXISTS items_by_type
    ON thread_items (thread_id, turn_id, item_type, rollout_ordinal);"""


class WatchfulLogs(StoredLogs):
    """Counts the bad lines that its reader passes over, and says where the first one was."""

    def __init__(self, near: Path) -> None:
        super().__init__(near)
        self.batch: tuple[str, int, list[bytes]] = ("", 0, [])  # Oldest first, from that offset.
        self.line = b""
        self.skipped = 0
        self.first = ""

    async def forwards(self, name: str, start: int, end: int) -> AsyncIterator[list[bytes]]:
        async for lines in super().forwards(name, start, end):
            self.batch = name, start, lines
            yield lines
            start += sum(map(len, lines)) + len(lines)

    async def backwards(self, name: str, end: int) -> AsyncIterator[list[bytes]]:
        start = end + 1
        async for lines in super().backwards(name, end):
            start -= sum(map(len, lines)) + len(lines)
            self.batch = name, start, lines[::-1]
            yield lines

    def place(self) -> str:
        """Of the line that was decoded last."""
        name, start, lines = self.batch
        before = lines[: lines.index(self.line)]
        return f"{name}: the line at byte {start + sum(map(len, before)) + len(before)}"

    def decode(self, line: bytes) -> Record:
        self.line, record = line, wire.decode(line)
        if record.kind == BAD:
            flaw = flaw_of(line)
            if flaw.code == "nesting":
                raise PastLimit(f"{self.place()} is refused, as {flaw.cause}")
            self.first = self.first or f"{self.place()} was skipped, as {flaw.cause}"
            self.skipped += 1
        return record

    def warning(self) -> str:
        return self.first + (f"; so were {self.skipped - 1} more" if self.skipped > 1 else "")


@contextmanager
def reading(log: Path) -> Iterator[WatchfulLogs]:
    try:
        with closing(WatchfulLogs(log)) as logs:
            yield logs
    except StoreError as error:
        raise HarnessError(str(error)) from None


def reconstruct(log: Path) -> tuple[bytes, str]:
    """What a resume would start from, as JSON, and a warning if lines were skipped."""
    with reading(log) as logs:
        lineage = finished(logs.lineage(str(log)))
        scan = Reconstruction(lineage[-1].header)
        scan.tokens = {"wanted": False}  # So that no search for them prolongs the scan.
        try:
            found = finished(scan.scan(logs.records_backwards(lineage)))
            answer = {
                "history": found.history,
                "window_number": found.window.number,
                "reference_context": found.reference,
                "world_state": found.world,
            }
            items = (each.payload for each in scan.suffix if each.kind == "response_item")
            unknown = next(filter(None, map(unknown_item, items)), None)
            warning = "; ".join(filter(None, (logs.warning(), unknown)))
            return orjson.dumps(answer, option=orjson.OPT_APPEND_NEWLINE), warning
        except (orjson.JSONEncodeError, RecursionError):
            raise HarnessError(f"{log}: in its last window, {TOO_DEEP}") from None


class OnePass:
    """The database port inside one open transaction, so a pass that stops commits nothing."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    async def query(self, query: Callable[[sqlite3.Connection], T]) -> T:
        return query(self.connection)

    async def transact(self, change: Callable[[sqlite3.Connection], T]) -> T:
        return change(self.connection)


def _reduce_dating_by_line(
    record: Record, ordinal: int, start: int, end: int, show: Callable[[Json], Json] = snapshot
) -> Change | None:
    """As an old release does, even if the item says when it started."""
    if record.kind == "item_completed" and record.time:
        record = record._replace(payload=record.payload | {"started_at_ms": None})
    return reduce(record, ordinal, start, end, show)


class CodexProjector(Projector):
    """Stores items and errors in the shape that the log's own release gives them."""

    logs: WatchfulLogs

    def __init__(self, database: OnePass, logs: WatchfulLogs, span: Span, policy: Policy) -> None:
        super().__init__(database, logs, span, policy)
        self.key = named_id(span.name) or span.header["id"]
        release = releases.parse(span.header.get("cli_version")) or releases.NEWEST
        snapshots = Snapshots(release)
        self.show, self.show_error = snapshots.item, snapshots.error
        if release < releases.DATED:
            self.reduce = _reduce_dating_by_line

    def changes(self, cursor: Cursor, lines: list[bytes]) -> list[Change]:
        try:
            found = super().changes(cursor, lines)
        except (orjson.JSONEncodeError, RecursionError):
            raise PastLimit(f"{self.logs.place()} is refused, as {TOO_DEEP}") from None
        for place, change in enumerate(found):
            if error := getattr(change, "error_json", None):
                shown = orjson.dumps(self.show_error(orjson.loads(error))).decode()
                found[place] = change._replace(error_json=shown)  # type: ignore[call-arg]
        return found


class Projected(NamedTuple):
    key: str
    position: Position | None  # None for a legacy log, which has no projection.
    stopped: str = ""
    warning: str = ""


def project(log: Path, database: Path, policy: Policy) -> Projected:
    with reading(log) as logs:
        span = Span(str(log), finished(logs.header(str(log))))
        try:
            with closing(own_database(database)) as db:
                projector = CodexProjector(OnePass(db), logs, span, policy)
                if not span.paginated:
                    return Projected(projector.key, None)
                db.execute("BEGIN IMMEDIATE")
                try:
                    position = finished(projector.catch_up())
                except Stopped as stopped:
                    db.rollback()
                    return Projected(projector.key, projector.position(db), str(stopped))
                db.commit()
                return Projected(projector.key, position, warning=logs.warning())
        except sqlite3.Error as error:
            raise HarnessError(f"{database}: {error}") from None


def own_database(path: Path) -> sqlite3.Connection:
    """Open a database that this function made, or make one. Any other file is left unopened."""
    path = path.resolve()
    in_home = (path.parent / "sessions").is_dir() and CODEX_DATABASE.fullmatch(path.name)
    if in_home or (path.exists() and not _is_ours(path)):
        raise HarnessError(f"{path} is not a database of rollcheck's own: name a new file")
    db = sqlite3.connect(path, timeout=LOCK_SECONDS, isolation_level=None)
    mark = f"PRAGMA application_id = {int.from_bytes(APPLICATION_ID)};"
    try:
        db.executescript(f"{SETTINGS} BEGIN IMMEDIATE; {mark} {SCHEMA} {INDEX} COMMIT;")
    except BaseException:
        db.close()
        raise
    return db


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.read(72)
    return not header or header[68:] == APPLICATION_ID
