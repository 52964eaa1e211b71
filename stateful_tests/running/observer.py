"""Reads a site's views of a thread and turns them into observations for the judge."""

from collections.abc import Iterator
from contextlib import contextmanager

from rollcheck.faults.lines import Lines, header_of, seam, whole_lines
from rollcheck.model.calls import ListedTurn, Outcome, View
from rollcheck.model.codex.observations import (
    InstallSeen,
    LogFile,
    LogGrew,
    LogSeen,
    RowsSeen,
    TurnSeen,
)
from rollcheck.model.codex.records import BAD, Record
from rollcheck.model.conversation import Thread, may_list
from rollcheck.model.copying import copy
from rollcheck.model.observations import Called, HistorySeen, ListingSeen, ResumeSeen
from rollcheck.model.results import Breach
from rollcheck.model.script import TOKEN, Script, tokens_of, told_cwd
from rollcheck.stateful_tests.running.checker import Judge
from rollcheck.stateful_tests.running.evidence import Recorder
from rollcheck.stateful_tests.running.folds import Fold, Folds
from rollcheck.targets.base import Site
from rollcheck.targets.rollouts import item_of


class Observer:
    def __init__(self, site: Site, judge: Judge) -> None:
        self.site, self.judge, self.capabilities = site, judge, site.claims.capabilities
        self.breaches: list[Breach] = []
        self.checked: list[str] = []  # The invariant of each comparison made.
        self.folds = Folds()
        self.texts: dict[str, str] = {}
        self.views: dict[str, View] = {}  # The last live view of each thread that was all saved.
        self.listings: dict[str, list[ListedTurn]] = {}  # From before the projection was deleted.
        self.new_lines: Lines = []  # At the last look.
        self.judging = self.looking = True
        self.recorder: Recorder | None = None
        self.step: int | None = None

    def twin(self, site: Site) -> "Observer":
        twin = copy(self)
        twin.site, twin.breaches, twin.checked, twin.folds = site, [], [], self.folds.copy()
        twin.listings = self.listings.copy()
        twin.texts, twin.views = self.texts.copy(), self.views.copy()
        return twin

    @contextmanager
    def unjudged(self) -> Iterator[None]:
        """For requests that are judged where they were really made."""
        self.judging = False
        yield
        self.judging = True

    @contextmanager
    def glancing(self) -> Iterator[None]:
        """Leave the stored views to the next look."""
        self.looking = False
        yield
        self.looking = True

    def see(self, observation: object) -> None:
        if self.judging:
            self.breaches += self.judge.breaches(observation, self.checked)

    def note(self, what: str) -> None:
        if self.recorder:
            self.recorder.note(self.step, what)

    def expect(self, script: Script, outcome: Outcome) -> None:
        self.texts |= script.texts
        for request in outcome.requests:
            if found := TOKEN.match(request.summary):
                self.texts[found[1]] = request.summary

    def forget_view(self, thread: Thread) -> None:
        self.views.pop(thread.ref, None)
        self.listings.pop(thread.ref, None)

    def accept_log(self, thread: Thread) -> None:
        """Take the log as it is: a crash or a fault changed it, not the target."""
        if lineage := self.lineage(thread):
            self.folds.update(lineage, self.site.claims.ordinals)

    def lineage(self, thread: Thread) -> list[LogFile]:
        lineage = self.site.logs(thread.ref) if "rollout" in self.capabilities else []
        return lineage if lineage and header_of(lineage[-1]).kind == "session_meta" else []

    def see_call(self, called: Called) -> None:
        if self.recorder:
            self.recorder.call(self.step, called)
        self.see(called)

    def see_requests(self, thread: Thread, script: Script, outcome: Outcome) -> None:
        """Apply a turn to the model, and judge what the model was sent on the way."""
        self.expect(script, outcome)
        for request in thread.converse(script, outcome):
            if request.kind == "turn" or thread.claims.summarises_all:
                self.see_history(thread, request.view, request.kind, script)
        if not outcome.death:
            self.see_installs(thread, outcome)

    def see_history(
        self, thread: Thread, view: View, source: str, script: Script | None = None
    ) -> None:
        tokens = tokens_of(view.items)
        cwd = told_cwd(view.items) if source == "turn" else None
        self.see(HistorySeen(thread, view, tokens, source, self.texts, script, cwd))
        if self.recorder:
            self.recorder.history(thread, tokens, source)
        # Whether it is excused or was just reported, the model can say no more about it.
        thread.untold |= self.judging and tokens not in thread.histories(tokens)
        thread.observe(tokens, cwd)

    def see_installs(self, thread: Thread, outcome: Outcome) -> None:
        before, mid_turn = None, False
        for event in outcome.events if outcome.status == "ok" else ():
            mid_turn |= event.name == "request:turn"
            if event.name == "item_started":
                before = event.inner
            elif event.name == "item_completed" and before and event.inner:
                written = None
                if outcome.saved:
                    written = self.checkpoint_of(thread, event.inner.state.window.current)
                self.see(InstallSeen(before, event.inner, mid_turn, outcome.turn, written))

    def see_turn(self, thread: Thread, script: Script, outcome: Outcome, before: View) -> None:
        """Call it after the look that follows the turn."""
        after = self.views.get(thread.ref)
        if before.inner and after and after.inner and not (outcome.struck or script.mishap):
            written = [record for _, record in self.new_lines]
            self.see(TurnSeen(thread, script, outcome, before.inner, after.inner, written))

    def checkpoint_of(self, thread: Thread, window_id: str | None) -> list[Record]:
        """The whole records from a window's checkpoint on."""
        data = self.site.logs(thread.ref)[-1].data
        lines = whole_lines(data[data.rfind(b"\n", 0, data.find(str(window_id).encode())) + 1 :])
        records = [record for _, record in lines if record.payload]
        found = (i for i, r in enumerate(records) if r.payload.get("window_id") == window_id)
        return records[next(found, len(records)) :]

    def read(self, thread: Thread, resumed: bool = False) -> View | None:
        """The live history, if the target can show it."""
        if "live" not in self.capabilities:
            return None
        view, earlier = self.site.history(thread.ref), self.views.pop(thread.ref, None)
        self.see_history(thread, view, "read")
        if resumed and earlier:
            self.see(ResumeSeen(thread, earlier, view))
        if not thread.behind:
            self.views[thread.ref] = view
        return view

    def look(self, thread: Thread, resumed: bool = False, projected: bool = True) -> None:
        """Compare the views of a loaded thread with the model and with each other."""
        if not self.looking:
            return
        fresh = thread.since not in ("turn", "compaction")
        view = self.read(thread, resumed)
        lineage = self.lineage(thread)
        if not lineage:
            return self.see_listing(thread, stopped=False) if projected else None
        policy = self.site.claims.ordinals
        before, fold, lines = self.folds.update(lineage, policy)
        self.new_lines = lines
        if thread.listed and projected:
            if "rows" in self.capabilities:
                self.see_rows(thread, lineage[-1].name, fold)
            self.see_listing(thread, self.folds.stopped(lineage, policy))
        if before is not fold:
            ordinals = before.last_ordinal, before.highest_ordinal
            glued = [line for line, record in lines if record.kind == BAD and seam(line)]
            self.see(LogGrew(thread, before.data, fold.data, lines, *ordinals, glued))
        if not thread.behind:
            folded = fold.restored()
            same = view and view.inner and view.inner.state.history == folded.history
            tokens = tokens_of(view.items if view and same else map(item_of, folded.history))
            self.see(LogSeen(thread, folded, tokens, view, fresh))

    def see_rows(self, thread: Thread, name: str, fold: Fold) -> None:
        rows = self.site.rows(name)
        if self.recorder:
            self.recorder.rows(name, rows)
        at_offset = fold.projection_at(rows.position.offset if rows.position else 0)
        self.see(RowsSeen(thread, rows, at_offset, fold.projection, len(fold.data)))

    def see_listing(self, thread: Thread, stopped: bool) -> None:
        if not thread.listed:
            return
        listing = self.site.listing(thread.ref)
        if thread.current and (earlier := self.listings.pop(thread.ref, None)) is not None:
            self.see(ListingSeen(thread, listing, stopped, "rebuild", earlier))
        self.see(ListingSeen(thread, listing, stopped, "read"))
        if self.recorder:
            self.recorder.listing(thread, listing)
        if thread.current and not stopped:
            thread.narrow(lambda state: may_list(state.turns, listing))
