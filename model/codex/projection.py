"""What the projection of one rollout must hold, as pure transitions and a shell that applies them.

The reference gets the same rows from SQL upserts. Nothing here knows about SQL.
"""

from collections.abc import Callable, Iterable
from copy import copy
from typing import Literal, NamedTuple

from rollcheck.model.claims import Policy
from rollcheck.model.codex.records import (
    BAD,
    BLANK,
    IN_PROGRESS,
    ItemRow,
    Position,
    Record,
    TurnRow,
    texts,
)
from rollcheck.model.records import Json

Verdict = Literal[
    "apply",  # Move past the line, take its ordinal and change rows.
    "consume",  # Move past the line and take its ordinal.
    "skip",  # Move past the line.
    "hold",  # Stay before the line until a later one is applied.
    "stop",
]


def verdict(policy: Policy, record: Record, expected: int, pending: int) -> Verdict:
    """What a policy does with a line, given the bad lines that are `pending` before it."""
    ordinal, bad = record.ordinal, record.kind == BAD
    if record.kind == BLANK:
        return "hold" if pending else "skip"
    if policy == "strict":
        if bad and ordinal is None:
            return "skip"
        if ordinal != expected or (record.time is None and not bad):
            return "stop"
        return "consume" if bad else "apply"
    undated = (
        record.time is None
        and record.kind == "item_completed"
        and record.payload.get("started_at_ms") is None
    )
    if policy == "tolerant":
        if bad or ordinal is None or ordinal < expected:
            return "skip"
        return "consume" if undated else "apply"
    if ordinal is None:
        return "hold" if bad else "stop"
    if ordinal < expected or (not bad and ordinal > expected + pending):
        return "stop"
    return "hold" if bad or undated else "apply"


class Summary(NamedTuple):
    """The items of a turn that could summarise it, each as (creation ordinal, id)."""

    user: tuple[int, str] | None = None
    final: tuple[int, str] | None = None
    unphased: tuple[int, str] | None = None


NO_ITEMS = Summary()


def summary_of(items: Iterable[ItemRow]) -> Summary:
    user = final = unphased = None
    for item in items:
        mark = item.ordinal, item.item_id
        if item.item_type == "userMessage":
            user = min(user or mark, mark)
        elif item.item_type == "agentMessage" and item.phase == "final_answer":
            final = max(final or mark, mark)
        elif item.item_type == "agentMessage" and item.phase is None:
            unphased = max(unphased or mark, mark)
    return Summary(user, final, unphased)


def next_turn(
    row: TurnRow | None, record: Record, at: Position, end: int, summary: Summary
) -> TurnRow:
    """The row after a turn event on the line that spans `at.offset` to `end`."""
    if row is not None and row.status != IN_PROGRESS:
        return row
    event = record.payload
    terminal = record.kind != "task_started"
    error = event.get("error") if record.kind == "task_complete" else None
    if record.kind == "task_complete":
        status = "completed" if error is None else "failed"
    else:
        status = "interrupted" if terminal else IN_PROGRESS
    user, final = (row.first_user_item_id, row.final_agent_item_id) if row else (None, None)
    if user is None and summary.user:
        user = summary.user[1]
    answer = summary.final or (summary.unphased if terminal else None)
    return TurnRow(
        event["turn_id"],
        row.ordinal if row else at.ordinal,
        row.offset if row else at.offset,
        at.ordinal if terminal else None,
        end if terminal else None,
        status,
        None if error is None else error["message"],
        event.get("started_at"),
        event.get("completed_at") if terminal else None,
        event.get("duration_ms") if terminal else None,
        user,
        answer[1] if answer else final,
    )


def next_item(row: ItemRow | None, record: Record, ordinal: int, text: str) -> ItemRow:
    """The row after an `item_completed`. A duplicate keeps its creation position and time."""
    event, item = record.payload, record.payload["item"]
    created: int | None
    if row is not None:
        position, created = row.ordinal, row.created_at_ms
    else:
        position, created = ordinal, event.get("started_at_ms")
        if created is None:
            assert record.time is not None
            created = round(record.time.timestamp() * 1000)
    kind = item["type"][:1].lower() + item["type"][1:]
    phase = item.get("phase")
    return ItemRow(event["turn_id"], item["id"], position, ordinal, created, kind, phase, text)


def summarised(turn: TurnRow, item: ItemRow) -> TurnRow:
    """The row after one of its items arrives."""
    if turn.status == IN_PROGRESS:
        if item.item_type == "userMessage" and turn.first_user_item_id is None:
            return TurnRow(*turn[:10], item.item_id, turn.final_agent_item_id)
        if item.item_type == "agentMessage" and item.phase == "final_answer":
            return TurnRow(*turn[:11], item.item_id)
    return turn


def shown_text(item: Json) -> str:
    return "".join(texts(item))


class Projection:
    """Feed it the whole lines of one file, in order. `describe` may digest an item's content."""

    def __init__(
        self, header: Json, policy: Policy, describe: Callable[[Json], str] = shown_text
    ) -> None:
        self.policy = policy
        self.describe = describe
        self.first_own: int = header.get("subagent_history_start_ordinal") or 0
        base = header.get("history_base") or {}
        self.offset, self.ordinal = 0, base.get("end_ordinal_exclusive", 0)
        self.pending = 0
        self.offset_read = 0
        self.stopped: Position | None = None  # The line that stopped it, and the ordinal due.
        self.turns: dict[str, TurnRow] = {}
        self.items: dict[str, dict[str, ItemRow]] = {}  # By turn id, then item id.

    @property
    def position(self) -> Position:
        return Position(self.offset, self.ordinal)

    def copy(self) -> "Projection":
        twin = copy(self)
        twin.turns = self.turns.copy()
        twin.items = {turn: items.copy() for turn, items in self.items.items()}
        return twin

    def feed(self, record: Record, length: int) -> None:
        """Take the next line, whose `length` includes its newline."""
        start = self.offset_read
        self.offset_read = end = start + length
        if self.stopped:
            return
        found = verdict(self.policy, record, self.ordinal, self.pending)
        if found in ("apply", "consume"):
            ordinal = record.ordinal
            assert ordinal is not None
            self.offset, self.ordinal, self.pending = end, ordinal + 1, 0
            if found == "apply" and ordinal >= self.first_own:
                self.apply(record, ordinal, start, end)
        elif found == "skip":
            self.offset = end
        elif found == "hold":
            self.pending += record.kind != BLANK
        else:
            self.stopped = Position(start, self.ordinal)

    def apply(self, record: Record, ordinal: int, start: int, end: int) -> None:
        """Change the rows for a line that the policy has accepted."""
        kind = record.kind
        if kind == "item_completed":
            turn_id, item = record.payload["turn_id"], record.payload["item"]
            items = self.items.setdefault(turn_id, {})
            row = next_item(items.get(item["id"]), record, ordinal, self.describe(item))
            items[row.item_id] = row
            if turn_id in self.turns:
                self.turns[turn_id] = summarised(self.turns[turn_id], row)
        elif kind in ("task_started", "task_complete", "turn_aborted"):
            turn_id = record.payload.get("turn_id")
            if turn_id is not None:
                held = self.items.get(turn_id)
                summary = summary_of(held.values()) if held else NO_ITEMS
                at = Position(start, ordinal)
                self.turns[turn_id] = next_turn(self.turns.get(turn_id), record, at, end, summary)
