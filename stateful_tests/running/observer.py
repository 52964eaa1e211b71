"""Reads a store's views of a thread, and has each checked. What passes narrows the model."""

from collections import deque

from rollcheck.model.calls import Call, Converse, ListedTurn, Resume, View
from rollcheck.model.conversation import Thread
from rollcheck.model.observations import Called, DeletedSeen, ListingSeen, ResumeSeen, ThreadsSeen
from rollcheck.model.retention import Tokens
from rollcheck.model.script import tokens_of
from rollcheck.model.threads import Threads
from rollcheck.stateful_tests.running.checker import Checker
from rollcheck.stateful_tests.running.rollouts import RolloutObserver
from rollcheck.targets.store import Declined, Store

TURNS_READ = 64  # More than any generated scenario has before its first fault.
PROJECTIONS_KEPT = 4


class Observer:
    """It remembers what a later view is to be compared with."""

    def __init__(self, model: Threads, checker: Checker) -> None:
        self.model, self.checker = model, checker
        self.rollouts = RolloutObserver(checker)
        self.views: dict[str, View] = {}  # The last live view of each thread that was all saved.
        self.listings: dict[str, list[ListedTurn]] = {}  # From before the projection was deleted.
        self.projections: deque[dict[str, bytes]] = deque(maxlen=PROJECTIONS_KEPT)  # By step.

    def twin(self) -> "Observer":
        twin = Observer(self.model.copy(), self.checker.twin())
        twin.rollouts.folds = self.rollouts.folds.copy()
        twin.views, twin.listings = self.views.copy(), self.listings.copy()
        return twin

    def forget(self, thread: Thread) -> None:
        """It has changed."""
        self.views.pop(thread.ref, None)
        self.listings.pop(thread.ref, None)

    def rewritten(self) -> None:
        """The logs, or the policy that they are read by, are no longer what they were."""
        self.rollouts.folds.clear()
        self.projections.clear()

    def look(self, store: Store, thread: Thread, called: Called, earlier: View | None) -> None:
        """After a call, at a loaded thread. `earlier` is its view from before."""
        fresh, due = thread.since not in ("turn", "compaction"), self._due(called.call)
        if not due and thread.since == "turn" and len(thread.live) == 1 and not thread.behind:
            return  # The next look sees all that this one would, but for the turn's own records.
        view = self._read(store, thread) if "live" in store.claims.capabilities else None
        if view and earlier and isinstance(called.call, Resume):
            self.checker.check(ResumeSeen(thread, earlier, view))
        growth = self.rollouts.update(store, thread)
        if thread.listed and due:
            if growth:
                self.rollouts.see_rows(store, thread, growth)
            self._see_listing(store, thread, bool(growth and self.rollouts.stopped(store, growth)))
        if growth:
            self.rollouts.see_log(thread, growth, view, fresh)
            if not thread.behind:
                self.checker.verdict()
                self.rollouts.see_turn(called, growth, earlier, view)

    def _read(self, store: Store, thread: Thread) -> View:
        view = store.history(thread.ref)
        self.checker.check(self.model.seen(thread, view, "read"))
        thread.show(view, "read")
        self.views.pop(thread.ref, None)
        if not thread.behind:
            self.views[thread.ref] = view
        return view

    def _due(self, call: Call) -> bool:
        """Reading it all after every turn would make a long lead-up to a fault cost its square."""
        turns = self.model.turns
        if turns <= TURNS_READ or self.checker.faults or not isinstance(call, Converse | Resume):
            return True
        return turns % (1 << turns.bit_length() - 3) == 0  # Four times while the thread doubles.

    def _see_listing(self, store: Store, thread: Thread, stopped: bool) -> None:
        listing, error = _listing(store, thread)
        if thread.current and (earlier := self.listings.pop(thread.ref, None)) is not None:
            self.checker.check(ListingSeen(thread, listing, stopped, "rebuild", earlier, error))
        self.checker.check(ListingSeen(thread, listing, stopped, "read", error=error))
        if not (stopped or error):
            thread.show_listing(listing)

    def see_threads(self, store: Store) -> None:
        model, capabilities, listed = self.model, store.claims.capabilities, []
        if "thread-list" in capabilities:
            listed = store.threads()
            unarchived = [thread for thread in model.within_reach if not thread.archived]
            archived = [t.ref for t in model.followed if t.put_away and not t.forfeit]
            self.checker.check(ThreadsSeen(unarchived, listed, model.older, archived))
        for ref in model.deleted:
            shown: Tokens = ()
            if store.call(Resume(ref)).status == "ok":
                live = "live" in capabilities
                shown = tokens_of(store.history(ref).items) if live else ("it resumes",)
            self.checker.check(DeletedSeen(ref in listed, shown))

    def keep_listings(self, store: Store) -> None:
        for thread in self.model.within_reach:
            if thread.loaded and thread.listed and thread.current and not thread.damaged:
                listing, error = _listing(store, thread)
                if not error:
                    self.listings[thread.ref] = listing

    def read_pages(self, store: Store, thread: Thread, size: int) -> bool:
        whole, error = first = _listing(store, thread)
        pagings = [_listing(store, thread, size, backwards) for backwards in (False, True)]
        # A write that had failed may have landed meanwhile.
        if error or (not thread.current and _listing(store, thread) != first):
            return False
        for paged, error in pagings:
            self.checker.check(ListingSeen(thread, paged, False, "pages", whole, error))
        return True


def _listing(
    store: Store, thread: Thread, size: int = 0, descending: bool = False
) -> tuple[list[ListedTurn], str]:
    """Or else the store's reason."""
    try:
        return store.listing(thread.ref, size, descending), ""
    except Declined as declined:
        return [], store.masked(str(declined)) or "it gave no reason"
