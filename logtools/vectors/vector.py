"""A vector: a log that the reference wrote, and what the model says that it holds."""

import hashlib
from contextlib import closing
from typing import NamedTuple, get_args

import orjson

from rollcheck.faults.lines import header_of
from rollcheck.logtools.vectors.cases import CASES
from rollcheck.model.claims import Policy
from rollcheck.model.codex.records import LogFile, Rows
from rollcheck.model.records import Json
from rollcheck.stateful_tests.running.checker import Coverage
from rollcheck.stateful_tests.running.execution import Execution
from rollcheck.stateful_tests.running.folds import Fold
from rollcheck.targets.reference import ReferenceTarget

POLICIES: tuple[Policy, ...] = get_args(Policy)
FIELDS = {
    "reconstruct": ("history", "window_number", "reference_context", "world_state"),
    "project": ("position", "turns", "items"),
}
POSITION_COLUMNS = ("next_rollout_byte_offset", "next_rollout_ordinal")
TURN_COLUMNS = (
    *("turn_id", "rollout_ordinal", "rollout_byte_offset", "rollout_end_ordinal"),
    *("rollout_end_byte_offset", "status", "error_message", "started_at", "completed_at"),
    *("duration_ms", "first_user_item_id", "final_agent_item_id"),
)
ITEM_COLUMNS = (
    *("turn_id", "item_id", "rollout_ordinal", "updated_at_ordinal", "created_at_ms"),
    *("item_type", "phase", "text"),
)


class Vector(NamedTuple):
    name: str
    about: str
    lineage: list[LogFile]  # Oldest first, so the last is the log to read.
    reconstruction: Json
    projections: dict[Policy, Json]  # Empty for a legacy log, which has no projection.
    codex: dict[str, list[str]]  # For each release that it was checked against, what differs.

    @property
    def digest(self) -> str:
        expected = orjson.dumps([self.reconstruction, self.projections])
        logs = b"".join(log.data for log in self.lineage)
        return hashlib.sha256(logs + expected).hexdigest()[:16]


def build(name: str) -> Vector:
    target = ReferenceTarget("reference")
    with closing(Execution(target.open(), Coverage(target.claims))) as execution:
        execution.run(*CASES[name].steps)
        lineage = execution.store.files.lineage(execution.model.followed[-1].ref)
    paginated = header_of(lineage[-1]).payload["history_mode"] == "paginated"
    projections = {policy: projection(lineage, policy) for policy in POLICIES if paginated}
    return Vector(name, CASES[name].about, lineage, reconstruction(lineage), projections, {})


def fold(lineage: list[LogFile], policy: Policy) -> Fold:
    return Fold.start(lineage, policy).extended(lineage[-1].data)[0]


def reconstruction(lineage: list[LogFile]) -> Json:
    restored = fold(lineage, "strict").restored()
    return {
        "history": restored.history,
        "window_number": restored.window.number,
        "reference_context": restored.reference,
        "world_state": restored.world,
    }


def projection(lineage: list[LogFile], policy: Policy) -> Json:
    """If it `stops`, the rest is as far as it can have got."""
    found = fold(lineage, policy).projection
    return {"stops": bool(found.stopped), **tables(Rows(found.position, found.turns, found.items))}


def tables(rows: Rows) -> Json:
    """Under Codex's column names, each table in the order of creation."""
    turns = sorted(rows.turns.values(), key=lambda row: row.ordinal)
    items = [row for of_turn in rows.items.values() for row in of_turn.values()]
    items.sort(key=lambda row: row.ordinal)
    return {
        "position": rows.position and dict(zip(POSITION_COLUMNS, rows.position, strict=True)),
        "turns": [dict(zip(TURN_COLUMNS, row, strict=True)) for row in turns],
        "items": [dict(zip(ITEM_COLUMNS, row, strict=True)) for row in items],
    }
