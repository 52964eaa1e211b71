"""What the projection of one rollout must hold, as pure transitions and a shell that applies them.

The reference gets the same rows from SQL upserts. Nothing here knows about SQL.
"""

from collections.abc import Callable, Iterable
from copy import copy
from typing import Literal

from rollcheck.model.claims import Policy
from rollcheck.model.codex.records import (
    BAD,
    BLANK,
    IN_PROGRESS,
    TERMINALS,
    ItemRow,
    Position,
    Record,
    TurnRow,
    texts,
)
from rollcheck.model.records import Json

LineAction = Literal[
    "apply",  # Move past the line, take its ordinal and change rows.
    "consume",  # Move past the line and take its ordinal.
    "skip",  # Move past the line.
    "hold",  # Stay before the line until a later one is applied.
    "stop",
]


def verdict(policy: Policy, record: Record, expected: int, pending: int) -> LineAction:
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


def summary_of(items: Iterable[ItemRow], ended: bool) -> tuple[str | None, str | None]:
    """The ids of a turn's first prompt and last final answer.

    If the turn ended with no final answer, an answer that has no phase stands in.
    """
    ordered = sorted(items, key=lambda item: (item.ordinal, item.item_id))
    prompts = [item.item_id for item in ordered if item.item_type == "userMessage"]
    answers = [item for item in ordered if item.item_type == "agentMessage"]
    finals = [item.item_id for item in answers if item.phase == "final_answer"]
    if ended and not finals:
        finals = [item.item_id for item in answers if item.phase is None]
    return prompts[0] if prompts else None, finals[-1] if finals else None


def next_turn(
    row: TurnRow | None, record: Record, at: Position, end: int, items: Iterable[ItemRow] = ()
) -> TurnRow:
    """The row after a turn event on the line from `at.offset` to `end`, given the turn's items."""
    event, ended = record.payload, record.kind in TERMINALS
    row = row or TurnRow(event["turn_id"], at.ordinal, at.offset)
    if row.status != IN_PROGRESS:
        return row
    prompt, answer = summary_of(items, ended)
    row = row._replace(
        started_at=event.get("started_at"),
        first_user_item_id=prompt if row.first_user_item_id is None else row.first_user_item_id,
        final_agent_item_id=row.final_agent_item_id if answer is None else answer,
    )
    if not ended:
        return row
    row = row._replace(
        end_ordinal=at.ordinal,
        end_offset=end,
        completed_at=event.get("completed_at"),
        duration_ms=event.get("duration_ms"),
    )
    if record.kind == "turn_aborted":
        return row._replace(status="interrupted")
    if event.get("error") is not None:
        return row._replace(status="failed", error=event["error"]["message"])
    return row._replace(status="completed")


def next_item(row: ItemRow | None, record: Record, ordinal: int, text: str) -> ItemRow:
    """The row after an `item_completed`. A duplicate keeps its creation position and time."""
    event, item = record.payload, record.payload["item"]
    created = row.created_at_ms if row else event.get("started_at_ms")
    if created is None:
        assert record.time is not None
        created = round(record.time.timestamp() * 1000)
    return ItemRow(
        turn_id=event["turn_id"],
        item_id=item["id"],
        ordinal=row.ordinal if row else ordinal,
        updated_at_ordinal=ordinal,
        created_at_ms=created,
        item_type=item["type"][:1].lower() + item["type"][1:],
        phase=item.get("phase"),
        text=text,
    )


def summarised(turn: TurnRow, item: ItemRow) -> TurnRow:
    """The row after one of its items arrives."""
    if turn.status == IN_PROGRESS:
        if item.item_type == "userMessage" and turn.first_user_item_id is None:
            return turn._replace(first_user_item_id=item.item_id)
        if item.item_type == "agentMessage" and item.phase == "final_answer":
            return turn._replace(final_agent_item_id=item.item_id)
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
        other = copy(self)
        other.turns = self.turns.copy()
        other.items = {turn: items.copy() for turn, items in self.items.items()}
        return other

    def feed(self, record: Record, length: int) -> None:
        """Take the next line, whose `length` includes its newline."""
        start = self.offset_read
        self.offset_read = end = start + length
        if self.stopped:
            return
        action = verdict(self.policy, record, self.ordinal, self.pending)
        if action in ("apply", "consume"):
            ordinal = record.ordinal
            assert ordinal is not None
            self.offset, self.ordinal, self.pending = end, ordinal + 1, 0
            if action == "apply" and ordinal >= self.first_own:
                self.apply(record, ordinal, start, end)
        elif action == "skip":
            self.offset = end
        elif action == "hold":
            self.pending += record.kind != BLANK
        else:
            self.stopped = Position(start, self.ordinal)

    def apply(self, record: Record, ordinal: int, start: int, end: int) -> None:
        """Change the rows for a line that the policy has accepted."""
        turn_id = record.payload.get("turn_id")
        if turn_id is None:
            return
        if record.kind == "item_completed":
            items, item = self.items.setdefault(turn_id, {}), record.payload["item"]
            row = next_item(items.get(item["id"]), record, ordinal, self.describe(item))
            items[row.item_id] = row
            if turn_id in self.turns:
                self.turns[turn_id] = summarised(self.turns[turn_id], row)
        elif record.kind in ("task_started", *TERMINALS):
            at, held = Position(start, ordinal), self.items.get(turn_id, {}).values()
            self.turns[turn_id] = next_turn(self.turns.get(turn_id), record, at, end, held)
