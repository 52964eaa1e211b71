"""Finds the checkpoints that a call installed, from its events, its requests and its log."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from rollcheck.faults.lines import whole_lines
from rollcheck.model.calls import Outcome, Request
from rollcheck.model.codex.observations import CheckpointSeen, Inner, InstallSeen
from rollcheck.model.codex.records import TERMINALS, Record, Restored
from rollcheck.model.conversation import Thread
from rollcheck.model.records import Json
from rollcheck.stateful_tests.running.checker import Checker
from rollcheck.stateful_tests.running.folds import Fold
from rollcheck.targets.items import item_of

# The first of these after a checkpoint is no part of its install.
AFTERWARDS = ("item_completed", "context_compacted", "response_item", "compacted", *TERMINALS)
Log = tuple[Fold, bytes]  # Its fold from before a call, and its bytes after.


class Compaction(NamedTuple):
    """One that came to its completion event."""

    before: Inner | None
    after: Inner | None
    mid_turn: bool
    asked: Request
    following: Request | None  # The call's next request.


class InstallObserver:
    def __init__(self, checker: Checker) -> None:
        self.checker = checker
        self.unsent: dict[str, Json] = {}  # The checkpoint that ended each thread's last call.

    def see(self, thread: Thread, outcome: Outcome, read: Callable[[], Log | None]) -> None:
        unsent = self.unsent.pop(thread.ref, None)
        if outcome.status != "ok" or outcome.death:
            return
        if unsent is not None and outcome.requests:
            self._see_sent(unsent, outcome.requests[0])
        for compaction in _compactions(outcome):
            # A fault can lose or double a record with no warning. The log's own rules say so.
            sound = outcome.saved and (compaction.after or not outcome.struck)
            self._see_install(thread, outcome, compaction, read() if sound else None)

    def _see_install(
        self, thread: Thread, outcome: Outcome, compaction: Compaction, log: Log | None
    ) -> None:
        before, after, mid_turn, asked, following = compaction
        records, logged = _logged(log, asked.summary) if log else (None, None)
        if records is not None:
            checkpoint = records[0].payload if records else {}
            if after:
                self.checker.check(CheckpointSeen(checkpoint, state=after.state))
            if following:
                self._see_sent(checkpoint, following)
            else:
                self.unsent[thread.ref] = checkpoint
        shown = after or asked.sent
        self.checker.check(
            InstallSeen(
                *(before, after, mid_turn, outcome.turn, records, thread, asked.summary),
                logged=None if thread.untold else logged,
                instructions=shown.instructions if shown else None,
            )
        )

    def _see_sent(self, checkpoint: Json, request: Request) -> None:
        items = tuple(map(item_of, checkpoint.get("replacement_history") or ()))
        self.checker.check(CheckpointSeen(checkpoint, items, request.view, request.sent))


def _compactions(outcome: Outcome) -> Iterator[Compaction]:
    before, made = None, 0
    for event in outcome.events:
        made += event.name.startswith("request:")
        if event.name == "item_started":
            before = event.inner
        elif event.name == "item_completed" and made:
            *earlier, asked = outcome.requests[:made]
            mid_turn = any(request.kind == "turn" for request in earlier)
            following = next(iter(outcome.requests[made:]), None)
            yield Compaction(before, event.inner, mid_turn, asked, following)


def _logged(log: Log, summary: str) -> tuple[list[Record], tuple[Restored, Restored] | None]:
    """The records from this summary's checkpoint on, and the log's fold around its install."""
    fold, data = log
    records = [record for _, record in whole_lines(data[fold.projection.offset_read :])]
    records = [record for record in records if record.payload or record.kind in AFTERWARDS]
    start = next((i for i, record in enumerate(records) if _installs(record, summary)), None)
    if start is None:
        return [], None
    rollout = fold.rollout.copy()
    for record in records[:start]:
        rollout.feed(record)
    before = rollout.restored()
    rollout.feed(records[start])
    for record in records[start + 1 :]:
        if record.kind in AFTERWARDS:
            break
        rollout.feed(record)
    return records[start:], (before, rollout.restored())


def _installs(record: Record, summary: str) -> bool:
    if record.kind != "compacted":
        return False
    history = record.payload.get("replacement_history") or ()
    token = summary.partition(" ")[0]
    return any(token in item_of(item).text for item in reversed(history))
