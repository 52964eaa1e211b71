"""The observer's part for a store in Codex's format: its logs, rows and session."""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

from rollcheck.faults.damage import records_of
from rollcheck.faults.lines import Lines, header_of, seam
from rollcheck.faults.sketches import FIRST_TOKEN, SURROGATE
from rollcheck.impl.wire import is_boundary
from rollcheck.model.calls import Converse, Outcome, Resume, View
from rollcheck.model.claims import Policy
from rollcheck.model.codex.observations import LogGrew, LogSeen, RowsSeen, TurnSeen
from rollcheck.model.codex.records import BAD, TERMINALS, LogFile, Record
from rollcheck.model.codex.rollout import Rollout
from rollcheck.model.conversation import Thread
from rollcheck.model.observations import Called
from rollcheck.model.script import TOKEN, Script, tokens_of
from rollcheck.stateful_tests.running.checker import Checker
from rollcheck.stateful_tests.running.folds import Fold
from rollcheck.stateful_tests.running.installs import InstallObserver, Log
from rollcheck.targets.items import item_of
from rollcheck.targets.store import Declined, Store
from rollcheck.targets.tables import shown

PROBE = Script(FIRST_TOKEN - 1)


class Growth(NamedTuple):
    """Of a thread's own log, since the last look."""

    lineage: list[LogFile]
    before: Fold
    fold: Fold
    lines: Lines  # The new ones.


class RolloutObserver:
    def __init__(self, checker: Checker) -> None:
        self.checker = checker
        self.folds: dict[str, Fold] = {}  # By file, as last seen.
        self.installs = InstallObserver(checker)

    def lineage(self, store: Store, thread: Thread) -> list[LogFile]:
        """Empty unless its own log has a header."""
        lineage = store.files.lineage(thread.ref) if "rollout" in store.claims.capabilities else []
        return lineage if lineage and header_of(lineage[-1]).kind == "session_meta" else []

    def update(self, store: Store, thread: Thread) -> Growth | None:
        """By itself, it takes the log as it is: a crash or a fault changed it, not the store."""
        if not (lineage := self.lineage(store, thread)):
            return None
        growth = self._grown(lineage, store.claims.ordinals)
        self.folds[lineage[-1].name] = growth.fold
        return growth

    def _grown(self, lineage: list[LogFile], policy: Policy) -> Growth:
        own = lineage[-1]
        before = self.folds.get(own.name) or Fold.start(lineage, policy)
        if before.data == own.data:
            return Growth(lineage, before, before, [])
        if before.continues_as(own.data):
            return Growth(lineage, before, *before.extended(own.data))
        return Growth(lineage, before, Fold.start(lineage, policy).extended(own.data)[0], [])

    def stopped(self, store: Store, growth: Growth) -> bool:
        """Whether the policy stops the projection of any file that the thread is listed from."""
        parts = (growth.lineage[: count + 1] for count in range(len(growth.lineage)))
        folds = (self._grown(part, store.claims.ordinals).fold for part in parts)
        return any(fold.projection.stopped for fold in folds)

    def see_rows(self, store: Store, thread: Thread, growth: Growth) -> None:
        if "rows" in store.claims.capabilities:
            rows, fold = store.files.rows(growth.lineage[-1].name), growth.fold
            offset = rows.position.offset if rows.position else 0
            if len(fold.data) < offset <= store.storage.size(growth.lineage[-1].name):
                return  # A write that had failed has landed since the log was read.
            at_offset = fold.projection_at(offset)
            self.checker.check(RowsSeen(thread, rows, at_offset, fold.projection, len(fold.data)))

    def see_log(self, thread: Thread, growth: Growth, view: View | None, fresh: bool) -> None:
        _, before, fold, lines = growth
        if before is not fold:
            ordinals = before.last_ordinal, before.highest_ordinal
            glued = [line for line, record in lines if record.kind == BAD and seam(line)]
            self.checker.check(LogGrew(thread, before.data, fold.data, lines, *ordinals, glued))
        if not thread.behind:
            folded = fold.restored()
            same = view and view.inner and view.inner.state.history == folded.history
            tokens = tokens_of(view.items if view and same else map(item_of, folded.history))
            self.checker.check(LogSeen(thread, folded, tokens, view, fresh))

    def see_turn(
        self, called: Called, growth: Growth, earlier: View | None, view: View | None
    ) -> None:
        thread, call, outcome = called.thread, called.call, called.outcome
        if not (thread and isinstance(call, Converse) and outcome.status == "ok"):
            return
        if outcome.struck or call.script.mishap:
            return
        written = [record for _, record in growth.lines]
        before, after = earlier and earlier.inner, view and view.inner
        if before and after:
            states = before.state, after.state
        elif after or thread.untold or not _one_turn(growth, outcome.turn):
            return
        else:
            states = growth.before.restored(), growth.fold.restored()
        self.checker.check(TurnSeen(thread, call.script, outcome, before, after, written, states))

    def see_installs(self, store: Store, thread: Thread, outcome: Outcome) -> None:
        self.installs.see(thread, outcome, partial(self._log, store, thread))

    def _log(self, store: Store, thread: Thread) -> Log | None:
        if not (lineage := self.lineage(store, thread)):
            return None
        own = lineage[-1]
        fold = self.folds.get(own.name)
        if fold is None or not fold.continues_as(own.data):
            fold = Fold.start(lineage, store.claims.ordinals)
        return fold, own.data

    def read_back(self, store: Store, thread: Thread) -> None:
        """The model of the conversation has no part in this."""
        data = b"".join(log.data[: log.end] for log in store.files.lineage(thread.ref))
        records, compare = records_of(data.replace(SURROGATE, b"text")), self.checker.compare
        outcome = store.call(Resume(thread.ref))
        if outcome.status == "ok":
            outcome = store.call(Converse(thread.ref, PROBE))
        compare("thread-resumes", "ok", "ok" if outcome.requests else outcome.message)
        if not outcome.requests:
            return
        probe = f"u{PROBE.number}", f"a{PROBE.number}"
        sent = tokens_of(outcome.requests[0].view.items)
        compare("resume-equals-live", (*_history(records), probe[0]), sent)
        if thread.listed:
            listed: list[str] = []
            with suppress(Declined):
                listed = [token for turn in store.listing(thread.ref) for token in turn.tokens]
            compare("listing-as-told", sorted({*_listed(records), *probe}), sorted(listed))


def _one_turn(growth: Growth, turn: str | None) -> bool:
    """Whether the new lines hold nothing that a fault left of an earlier call."""
    ends = (record.payload for _, record in growth.lines if record.kind in TERMINALS)
    whole = growth.before.data[-1:] in (b"", b"\n")
    return bool(growth.lines) and whole and all(end.get("turn_id") == turn for end in ends)


def _history(records: list[Record]) -> list[str]:
    rollout = Rollout(records[0].payload, is_boundary)
    for record in records:
        rollout.feed(record)
    return list(dict.fromkeys(tokens_of(map(item_of, rollout.restored().history))))


def _listed(records: list[Record]) -> list[str]:
    """An item is listed under its turn, so it needs one."""
    events = ("task_started", *TERMINALS)
    turns = {record.payload.get("turn_id") for record in records if record.kind in events}
    items = (record.payload for record in records if record.kind == "item_completed")
    found = (TOKEN.match(shown(each["item"])[1]) for each in items if each["turn_id"] in turns)
    return [match[1] for match in found if match]
