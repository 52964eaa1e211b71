"""Contracts that the reference's reverse scan equals the model's forward fold.

Paths multiply with each record, so one contract takes whole turns, for what a rollback does
across them, and another single records, for what happens inside a turn.
"""

from collections.abc import AsyncIterator, Iterable
from typing import Literal

from rollcheck.faults.mutants import resuming as mutants
from rollcheck.impl.ports import finished
from rollcheck.impl.reconstruction import Reconstruction
from rollcheck.impl.store import Store
from rollcheck.impl.wire import is_boundary
from rollcheck.model.codex.records import Record, message
from rollcheck.model.codex.rollout import Rollout
from rollcheck.proofs.declaring import Mutant, contract

HEADER = {"history_mode": "legacy"}


def scan_equals_fold(records: list[Record]) -> bool:
    async def batches() -> AsyncIterator[Iterable[Record]]:
        yield records[::-1]

    fold = Rollout(HEADER, is_boundary)
    for record in records:
        fold.feed(record)
    return finished(Store.reconstruction_type(HEADER).scan(batches())) == fold.restored()


def event(kind: str, **payload: object) -> Record:
    return Record(kind, None, payload)


def prompt(text: str) -> Record:
    return Record("response_item", None, message("user", text), boundary=True)


def checkpoint(text: str, number: int) -> Record:
    replacement = [message("user", text)]
    return event("compacted", message=text, replacement_history=replacement, window_number=number)


Move = tuple[Literal["turn", "compacting-turn", "compaction", "rollback"], int]


def move(kind: str, number: int, name: str) -> list[Record]:
    if kind == "rollback":
        return [event("thread_rolled_back", num_turns=number)]
    records = [event("task_started", turn_id=name)]
    if kind != "compaction":
        records.append(prompt(name))
    if kind != "turn":
        records.append(checkpoint(f"summary {name}", number))
    if kind != "compaction":
        records.append(event("turn_context", turn_id=name))
    return [*records, event("token_count", info={"total": number})]


@contract(
    "a turn, then 3 turns, compactions or rollbacks; any positive counts and window numbers",
    Mutant(Store, "reconstruction_type", mutants.OldestCheckpointWins),
    Mutant(Store, "reconstruction_type", mutants.DiscardedCheckpointEndsReplay),
    Mutant(Store, "reconstruction_type", mutants.RollbackCountsEveryTurn),
)
def scan_equals_fold_across_turns(a: Move, b: Move, c: Move) -> bool:
    """Scanning back to the newest surviving checkpoint restores what folding every record does.

    pre: a[1] > 0 and b[1] > 0 and c[1] > 0
    post: _
    """
    return scan_equals_fold(move("turn", 0, "0") + move(*a, "a") + move(*b, "b") + move(*c, "c"))


class StopsAtAnyCheckpoint(Reconstruction):
    """The scan stops at the checkpoint, before it knows whether a user began that turn."""

    def bounded(self) -> bool:
        return self.base is not None and self.tokens is not None


Piece = Literal["checkpoint", "legacy-checkpoint", "world", "patch", "context", "next-turn"]


def piece(kind: Piece, number: int, name: str) -> Record:
    if kind == "checkpoint":
        return checkpoint(name, number)
    if kind == "legacy-checkpoint":
        return event("compacted", message=name)
    if kind == "context":
        return event("turn_context", cwd=name)
    if kind == "next-turn":
        return event("task_started", turn_id=name)
    return event("world_state", full=kind == "world", state={name: number})


@contract(
    "a prompt, then 3 checkpoints, world states, contexts or turn starts; any numbers",
    Mutant(Store, "reconstruction_type", StopsAtAnyCheckpoint),
    Mutant(Store, "reconstruction_type", mutants.ReferenceSurvivesCheckpoint),
    Mutant(Store, "reconstruction_type", mutants.PatchesIgnored),
)
def scan_equals_fold_within_turn(a: Piece, b: Piece, c: Piece, n: tuple[int, int, int]) -> bool:
    """Scan and fold agree on history, window and baselines, in whatever order these were written.

    post: _
    """
    pieces = [piece(a, n[0], "a"), piece(b, n[1], "b"), piece(c, n[2], "c")]
    return scan_equals_fold([prompt("0"), *pieces, event("token_count", info={"total": 1})])
