"""Catching Codex's three history tables up with one rollout."""

import sqlite3
from functools import partial

from rollcheck.impl.logs import Logs, Span, rollout_id
from rollcheck.impl.ports import Database
from rollcheck.impl.reducer import Change, Cursor, ItemChange, Stopped, TurnChange, reduce, snapshot
from rollcheck.model.claims import Policy
from rollcheck.model.codex.records import Position

SCHEMA = """
CREATE TABLE IF NOT EXISTS thread_history_projection_state (
    thread_id TEXT PRIMARY KEY,
    next_rollout_byte_offset INTEGER NOT NULL,
    next_rollout_ordinal INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS thread_turns (
    thread_id TEXT NOT NULL,
    turn_id TEXT NOT NULL,
    rollout_ordinal INTEGER NOT NULL,
    rollout_byte_offset INTEGER NOT NULL,
    rollout_end_ordinal INTEGER,
    rollout_end_byte_offset INTEGER,
    status TEXT NOT NULL,
    error_json TEXT,
    started_at INTEGER,
    completed_at INTEGER,
    duration_ms INTEGER,
    first_user_item_id TEXT,
    final_agent_item_id TEXT,
    PRIMARY KEY (thread_id, turn_id)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS thread_items (
    thread_id TEXT NOT NULL,
    turn_id TEXT NOT NULL,
    item_id TEXT NOT NULL,
    rollout_ordinal INTEGER NOT NULL,
    updated_at_ordinal INTEGER NOT NULL,
    created_at_ms INTEGER NOT NULL,
    item_type TEXT NOT NULL,
    item_json TEXT NOT NULL,
    PRIMARY KEY (thread_id, turn_id, item_id)
);
"""


def _item(extreme: str, condition: str) -> str:
    """SQLite takes a bare column from the row of a min or max, and needs no sorter for that."""
    return f"""(SELECT item_id FROM (SELECT item_id, {extreme}(rollout_ordinal) FROM thread_items
        WHERE thread_id = ?1 AND turn_id = ?2 AND {condition}))"""


_ANSWER = "item_type = 'agentMessage' AND json_extract(item_json, '$.phase')"
_RUNNING = "WHERE thread_id = ?1 AND turn_id = ?2 AND status = 'inProgress'"


class Projector:
    # Each turn event also picks the turn's summary from the items that are stored by then.
    upsert_turn = f"""
        INSERT INTO thread_turns VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11,
            {_item("min", "item_type = 'userMessage'")},
            coalesce(
                {_item("max", f"{_ANSWER} = 'final_answer'")},
                iif(?5 IS NULL, NULL, {_item("max", f"{_ANSWER} IS NULL")})))
        ON CONFLICT DO UPDATE SET
            rollout_end_ordinal = ?5, rollout_end_byte_offset = ?6, status = ?7, error_json = ?8,
            started_at = ?9, completed_at = ?10, duration_ms = ?11,
            first_user_item_id = coalesce(first_user_item_id, excluded.first_user_item_id),
            final_agent_item_id = coalesce(excluded.final_agent_item_id, final_agent_item_id)
        WHERE status = 'inProgress'"""
    upsert_item = """
        INSERT INTO thread_items VALUES (?1, ?2, ?3, ?4, ?4, ?5, ?6, ?7)
        ON CONFLICT DO UPDATE SET updated_at_ordinal = ?4, item_type = ?6, item_json = ?7"""
    set_first_user = (
        f"UPDATE thread_turns SET first_user_item_id = coalesce(first_user_item_id, ?3) {_RUNNING}"
    )
    set_final_agent = f"UPDATE thread_turns SET final_agent_item_id = ?3 {_RUNNING}"
    cursor = Cursor
    reduce = staticmethod(reduce)
    show = staticmethod(snapshot)

    def __init__(self, database: Database, logs: Logs, span: Span, policy: Policy) -> None:
        self.database, self.logs, self.policy = database, logs, policy
        self.name, self.key = span.name, rollout_id(span.name)
        self.origin = Position(0, span.first_ordinal)
        self.first_own: int = span.header.get("subagent_history_start_ordinal") or 0

    async def catch_up(self) -> Position:
        """Project every whole line. A projector that loses a race reads the position again."""
        while True:
            position = await self.advance(await self.database.query(self.position))
            if position is not None:
                return position

    async def advance(self, position: Position) -> Position | None:
        """Commit batch after batch from a position. None if another projector moved it first."""
        size = await self.logs.disk.size(self.name)
        if size < position.offset:
            raise Stopped(f"the log has {size} bytes, but {position.offset} were projected")
        if size > position.offset:
            await self.make_durable()
        cursor = self.cursor(self.policy, position)
        async for lines in self.logs.forwards(self.name, position.offset, size):
            changes = self.changes(cursor, lines)
            reached = Position(cursor.offset, cursor.ordinal)
            if reached != position and not await self.commit(position, changes, reached):
                return None
            position = reached
        return position

    async def make_durable(self) -> None:
        """No row may outlive its line, and the writer may not have synced that line yet."""
        await self.logs.sync(self.name)

    def changes(self, cursor: Cursor, lines: list[bytes]) -> list[Change]:
        found = []
        for line in lines:
            record, start = self.logs.decode(line), cursor.offset_read
            if cursor.admit(record, len(line) + 1) and cursor.ordinal > self.first_own:
                change = self.reduce(record, cursor.ordinal - 1, start, cursor.offset, self.show)
                if change:
                    found.append(change)
        return found

    async def commit(self, expected: Position, changes: list[Change], reached: Position) -> bool:
        return await self.database.transact(partial(self.store, expected, changes, reached))

    def store(
        self, expected: Position, changes: list[Change], reached: Position, db: sqlite3.Connection
    ) -> bool:
        if self.position(db) != expected:
            return False
        self.apply(changes, db)
        self.save(reached, db)
        return True

    def position(self, db: sqlite3.Connection) -> Position:
        query = "SELECT * FROM thread_history_projection_state WHERE thread_id = ?"
        row = db.execute(query, (self.key,)).fetchone()
        return Position(row[1], row[2]) if row else self.origin

    def save(self, position: Position, db: sqlite3.Connection) -> None:
        query = "REPLACE INTO thread_history_projection_state VALUES (?, ?, ?)"
        db.execute(query, (self.key, *position))

    def apply(self, changes: list[Change], db: sqlite3.Connection) -> None:
        for change in changes:
            if isinstance(change, TurnChange):
                db.execute(self.upsert_turn, (self.key, *change))
            else:
                db.execute(self.upsert_item, (self.key, *change[:-1]))
                self.summarise(change, db)

    def summarise(self, item: ItemChange, db: sqlite3.Connection) -> None:
        if item.item_type == "userMessage":
            db.execute(self.set_first_user, (self.key, item.turn_id, item.item_id))
        elif item.item_type == "agentMessage" and item.phase == "final_answer":
            db.execute(self.set_final_agent, (self.key, item.turn_id, item.item_id))
