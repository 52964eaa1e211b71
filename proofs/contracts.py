"""Contracts over the model's transitions. Each follows the mutants that it must refute.

Numbers stay symbolic, so they are unbounded. Texts are constants, since no rule here reads them.
"""

from datetime import UTC, datetime
from typing import Any, Literal

from rollcheck.model.claims import Policy
from rollcheck.model.codex import projection, rollout
from rollcheck.model.codex.projection import (
    LineAction,
    Projection,
    next_item,
    next_turn,
    summarised,
    verdict,
)
from rollcheck.model.codex.records import (
    BAD,
    BLANK,
    IN_PROGRESS,
    ItemRow,
    Position,
    Record,
    TurnRow,
    Window,
    message,
)
from rollcheck.model.codex.rollout import Baselines, HistoryItem, after_checkpoint, rolled_back
from rollcheck.model.records import Json
from rollcheck.proofs.declaring import Mutant, contract

TIME = datetime(2027, 1, 1, tzinfo=UTC)
STARTED = {"turn_id": "t"}
COMPLETED = {"turn_id": "t", "item": {"type": "UserMessage", "id": "i", "content": []}}

# Every class of line that a policy tells apart. An undated item has no valid time at all.
LineClass = Literal["good", "bad", "blank", "untimed", "undated-item"]
TurnEvent = Literal["task_started", "task_complete", "turn_aborted"]
Finished = Literal["completed", "failed", "interrupted"]


def line(kind: LineClass, ordinal: int | None) -> Record:
    if kind == "blank":
        return Record(BLANK, None, {})
    if kind == "bad":
        return Record(BAD, ordinal, {})
    if kind == "undated-item":
        return Record("item_completed", ordinal, COMPLETED)
    return Record("task_started", ordinal, STARTED, TIME if kind == "good" else None)


def turn_event(kind: TurnEvent, failed: bool, time: int) -> Record:
    times = {"started_at": time, "completed_at": time + 1, "duration_ms": time + 2}
    error = {"message": "e"} if failed else None
    return Record(kind, None, {"turn_id": "t", "error": error, **times}, TIME)


def item_row(kind: str, phase: str | None, ordinal: int) -> ItemRow:
    event = {"turn_id": "t", "item": {"type": kind, "id": f"{kind} {phase}", "phase": phase}}
    return next_item(None, Record("item_completed", ordinal, event, TIME), ordinal, "")


SUMMARISING = [
    item_row("UserMessage", None, 0),
    item_row("AgentMessage", "final_answer", 1),
    item_row("AgentMessage", None, 2),
]


# Turns and items


def reopening(row: TurnRow | None, *rest: Any) -> TurnRow:
    """A turn event rewrites a finished turn."""
    return next_turn(row and row._replace(status=IN_PROGRESS), *rest)


def late_summary(turn: TurnRow, item: ItemRow) -> TurnRow:
    """An item that arrives after the end still becomes the turn's summary."""
    return summarised(turn._replace(status=IN_PROGRESS), item)._replace(status=turn.status)


@contract(
    "any positions and times; every status and turn event",
    Mutant(projection, "next_turn", reopening),
    Mutant(projection, "summarised", late_summary),
)
def terminal_once(
    status: Finished,
    start: Position,
    stop: Position,
    kind: TurnEvent,
    failed: bool,
    at: Position,
    end: int,
    user: bool,
) -> bool:
    """No later turn event or item changes the row of a finished turn.

    post: _
    """
    row = TurnRow("t", start.ordinal, start.offset, stop.ordinal, stop.offset, status)
    item = item_row("UserMessage" if user else "AgentMessage", "final_answer", at.ordinal)
    after_event = projection.next_turn(row, turn_event(kind, failed, end), at, end, SUMMARISING)
    return after_event == row and projection.summarised(row, item) == row


def restarting(row: TurnRow | None, *rest: Any) -> TurnRow:
    """Each turn event gives a running turn a new start."""
    return next_turn(None, *rest)


@contract("any positions and times; every turn event", Mutant(projection, "next_turn", restarting))
def turn_keeps_start(
    start: Position, kind: TurnEvent, failed: bool, at: Position, end: int
) -> bool:
    """A running turn keeps its start, and has an end exactly when a terminal event finishes it.

    post: _
    """
    before = TurnRow("t", start.ordinal, start.offset)
    row = projection.next_turn(before, turn_event(kind, failed, end), at, end)
    running = kind == "task_started"
    return (
        Position(row.offset, row.ordinal) == start
        and (row.status == IN_PROGRESS) == running
        and (row.end_ordinal, row.end_offset) == ((None, None) if running else (at.ordinal, end))
    )


def moving(row: ItemRow | None, *rest: Any) -> ItemRow:
    """A duplicate is stored as a new item."""
    return next_item(None, *rest)


def ignoring(row: ItemRow | None, *rest: Any) -> ItemRow:
    """A duplicate does not update the snapshot."""
    return row or next_item(None, *rest)


@contract(
    "any ordinals and start times",
    Mutant(projection, "next_item", moving),
    Mutant(projection, "next_item", ignoring),
)
def item_upsert_idempotent(
    ordinal: int, started: int | None, later: int, restarted: int | None
) -> bool:
    """A duplicate item keeps its place and time and replaces the snapshot; twice is as once.

    post: _
    """
    original = Record("item_completed", ordinal, {**COMPLETED, "started_at_ms": started}, TIME)
    duplicate = Record("item_completed", later, {**COMPLETED, "started_at_ms": restarted}, TIME)
    first = projection.next_item(None, original, ordinal, "old")
    second = projection.next_item(first, duplicate, later, "new")
    return (
        projection.next_item(first, original, ordinal, "old") == first
        and second == first._replace(updated_at_ordinal=later, text="new")
        and projection.next_item(second, duplicate, later, "new") == second
    )


# Ordinal policies


def any_gap(policy: Policy, record: Record, expected: int, pending: int) -> LineAction:
    """Ordinals need only rise."""
    return verdict(policy, record, max(expected, record.ordinal or 0), pending)


@contract("any ordinals; every class of line", Mutant(projection, "verdict", any_gap))
def strict_policy(kind: LineClass, ordinal: int | None, expected: int) -> bool:
    """Strict takes only the ordinal that is due, passes over junk with none, and else stops.

    post: _
    """
    found = projection.verdict("strict", line(kind, ordinal), expected, 0)
    if kind == "blank" or (kind == "bad" and ordinal is None):
        return found == "skip"
    if ordinal == expected and kind in ("good", "bad"):
        return found == ("apply" if kind == "good" else "consume")
    return found == "stop"


def one_excuses_all(policy: Policy, record: Record, expected: int, pending: int) -> LineAction:
    """One bad line excuses a gap of any size."""
    return verdict(policy, record, expected, pending and 2**64)


@contract(
    "any ordinals and number of bad lines; every class of line",
    Mutant(projection, "verdict", one_excuses_all),
)
def deferred_policy(kind: LineClass, ordinal: int | None, expected: int, pending: int) -> bool:
    """Deferred lets each bad line explain one missing ordinal, and never moves past it unexplained.

    pre: pending >= 0
    post: _
    """
    found = projection.verdict("deferred", line(kind, ordinal), expected, pending)
    if kind == "blank":
        return found == ("hold" if pending else "skip")
    if kind == "bad":
        repeated = ordinal is not None and ordinal < expected
        return found == ("stop" if repeated else "hold")
    if ordinal is not None and 0 <= ordinal - expected <= pending:
        return found == ("hold" if kind == "undated-item" else "apply")
    return found == "stop"


def repeat_applied(policy: Policy, record: Record, expected: int, pending: int) -> LineAction:
    """The ordinal that was just taken is taken again."""
    return verdict(policy, record, expected - 1, pending)


@contract("any ordinals; every class of line", Mutant(projection, "verdict", repeat_applied))
def tolerant_policy(kind: LineClass, ordinal: int | None, expected: int) -> bool:
    """Tolerant never stops or waits, accepts any gap, and takes no ordinal twice.

    post: _
    """
    found = projection.verdict("tolerant", line(kind, ordinal), expected, 0)
    if kind in ("blank", "bad") or ordinal is None or ordinal < expected:
        return found == "skip"
    return found == ("consume" if kind == "undated-item" else "apply")


class OwnFromTheStart(Projection):
    """A subagent's inherited records are projected as its own."""

    def __init__(self, header: Json, policy: Policy) -> None:
        super().__init__({**header, "subagent_history_start_ordinal": 0}, policy)


@contract("any ordinals and line length", Mutant(projection, "Projection", OwnFromTheStart))
def inherited_records_make_no_rows(
    policy: Policy, ordinal: int, first_own: int, length: int
) -> bool:
    """A record moves the position, and makes a row exactly if it is the subagent's own.

    pre: ordinal >= 0 and length > 0
    post: _
    """
    base = {"end_ordinal_exclusive": ordinal}
    header = {"history_base": base, "subagent_history_start_ordinal": first_own}
    state = projection.Projection(header, policy)
    state.feed(line("good", ordinal), length)
    return state.position == (length, ordinal + 1) and bool(state.turns) == (ordinal >= first_own)


# History


def baselines_kept(before: Baselines, checkpoint: Json) -> Baselines:
    """A checkpoint keeps the world state from before it."""
    return after_checkpoint(before, checkpoint)._replace(world=before.world)


@contract("any window numbers", Mutant(rollout, "after_checkpoint", baselines_kept))
def checkpoint_clears_baselines(old: int, count: int, new: int | None, legacy: bool) -> bool:
    """Every checkpoint clears both baselines, and sets the window exactly if it has a number.

    post: _
    """
    before = Baselines(Window(old), count, reference={"cwd": "/a"}, world={"a": 1})
    checkpoint: Json = {"window_number": new, "replacement_history": None if legacy else []}
    after = rollout.after_checkpoint(before, checkpoint)
    window = Window(old if new is None else new)
    return (after.reference, after.world, after.window) == (None, None, window)


def one_too_many(history: list[HistoryItem], turns: int) -> list[HistoryItem]:
    """A rollback of three turns or more removes one more."""
    return rolled_back(history, turns + (turns >= 3))


@contract("4 items; any count", Mutant(rollout, "rolled_back", one_too_many))
def rollback_keeps_older_turns(prompts: tuple[bool, bool, bool, bool], turns: int) -> bool:
    """A rollback removes exactly that many user turns from the end, or all, and nothing else.

    pre: turns >= 0
    post: _
    """
    history = [
        HistoryItem(message("user" if prompt else "assistant", str(n)), boundary=bool(prompt))
        for n, prompt in enumerate(prompts)
    ]
    kept = rollout.rolled_back(history, turns)
    gone = history[len(kept) :]
    counts = [sum(entry.boundary for entry in part) for part in (history, gone)]
    whole_turns = not gone or gone[0].boundary
    return kept + gone == history and whole_turns and counts[1] == min(turns, counts[0])
