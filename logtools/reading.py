"""`reconstruct` and `project`: the reference store, pointed at one stored log."""

import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import orjson

from rollcheck.impl.files import SqliteDatabase
from rollcheck.impl.logs import Span
from rollcheck.impl.ports import StoreError, T, finished
from rollcheck.impl.projector import SCHEMA, Projector
from rollcheck.impl.reconstruction import Reconstruction
from rollcheck.impl.reducer import Change, Cursor, Stopped, TurnChange, reduce, snapshot
from rollcheck.logtools.disk import PastLimit
from rollcheck.logtools.items import ClientFormat, unknown_item
from rollcheck.logtools.stored import StoredLogs, key_of
from rollcheck.model.claims import Policy
from rollcheck.model.codex import releases
from rollcheck.model.codex.records import Position, Record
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


@contextmanager
def reading(log: Path) -> Iterator[StoredLogs]:
    try:
        with closing(StoredLogs(log)) as logs:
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


class OnePass(SqliteDatabase):
    """The database port inside one open transaction, so a pass that stops commits nothing."""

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

    logs: StoredLogs

    def __init__(self, database: OnePass, logs: StoredLogs, span: Span, policy: Policy) -> None:
        super().__init__(database, logs, span, policy)
        self.key = key_of(span)
        release = releases.writer_of(span.header)
        client = ClientFormat(release)
        self.show, self.show_error = client.item, client.error
        if release < releases.DATED:
            self.reduce = _reduce_dating_by_line

    def changes(self, cursor: Cursor, lines: list[bytes]) -> list[Change]:
        try:
            found = super().changes(cursor, lines)
        except (orjson.JSONEncodeError, RecursionError):
            raise PastLimit(f"{self.logs.place()} is refused, as {TOO_DEEP}") from None
        for place, change in enumerate(found):
            if isinstance(change, TurnChange) and change.error_json:
                shown = self.show_error(orjson.loads(change.error_json))
                found[place] = change._replace(error_json=orjson.dumps(shown).decode())
        return found


class Projected(NamedTuple):
    key: str
    position: Position | None  # None for a legacy log, which has no projection.
    stopped: str = ""
    warning: str = ""


def project(log: Path, database: Path, policy: Policy) -> Projected:
    with reading(log) as logs:
        span = logs.span(str(log))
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
