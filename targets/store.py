"""One running instance of an implementation: at most one process at a time, on one storage.

A subclass says how to start the process and how to make a call. Everything about faults is here
and in the storage. Each view goes with a capability, and is never read without it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from copy import copy
from functools import partial
from typing import Self, TypeVar

from attrs import evolve

from rollcheck.faults.storage.base import Process, Storage
from rollcheck.faults.storage.images import Image
from rollcheck.faults.storage.points import Points
from rollcheck.model.calls import (
    Call,
    Converse,
    Exit,
    ListedTurn,
    Misdirected,
    Outcome,
    Strike,
    View,
)
from rollcheck.model.claims import Claims, Death
from rollcheck.targets.child import Gone, Hung, Tail
from rollcheck.targets.environment import masked
from rollcheck.targets.files import Files
from rollcheck.targets.player import Player

T = TypeVar("T")
PAGES_MAX = 10_000


def paged(page: Callable[[str | None], tuple[list[T], str | None]]) -> list[T]:
    """All that the pages hold, up to one whose cursor has come before."""
    found: list[T] = []
    cursor, seen = None, set[str | None]()
    while cursor not in seen and len(seen) < PAGES_MAX:
        seen.add(cursor)
        more, cursor = page(cursor)
        found += more
    return found


class Declined(Exception):
    """The store answered with an error."""

    def __init__(self, message: str, refused: bool) -> None:
        super().__init__(message)
        self.refused = refused  # It has changed nothing.


class ReadFailed(Exception):
    """A view could not be read. No fault is active between calls, so the store is at fault."""

    def __init__(self, message: str, died: bool) -> None:
        super().__init__(f"{'died' if died else 'error'}: {message}")
        self.died = died


class Exited(Exception):
    """A read found that the process had exited, as it may once it has met an I/O error."""


class Store(ABC):
    effects: Sequence[str] = ()  # What a strike can do, short of a death, to a request for us.
    padding = ""  # Of the stand-in model's summaries.
    page_size = 100

    def __init__(self, claims: Claims, files: Files, secrets: Mapping[str, str]) -> None:
        self.claims, self.files, self.secrets = claims, files, secrets
        self.process: Process | None = None
        self.may_exit = False  # The process has met an I/O error.
        self.errors = Tail()  # Shared with the other processes of its scenario.
        self.player = Player(None, self.reach)

    @property
    def storage(self) -> Storage:
        return self.files.storage

    # What a subclass provides

    @abstractmethod
    def launch(self) -> Process: ...

    @abstractmethod
    def greet(self) -> None:
        """Make the new process ready for calls."""

    @abstractmethod
    def perform(self, call: Call) -> Outcome:
        """Have `player` answer what the process asks. Let `Declined` and `Gone` pass."""

    def history(self, thread: str) -> View:
        """live"""
        raise NotImplementedError

    def page(
        self, thread: str, size: int, descending: bool, cursor: str | None
    ) -> tuple[list[ListedTurn], str | None]:
        """listing: some turns, and the cursor of any more."""
        raise NotImplementedError

    def threads(self) -> list[str]:
        """thread-list"""
        raise NotImplementedError

    def fingerprint(self) -> Hashable:
        """fingerprint: equal for stores that will behave alike from now on."""
        raise NotImplementedError

    # What a subclass uses

    def connect(self) -> Process:
        if self.process is None:
            with self.storage.starting():
                self.process = self.launch()
                self.storage.processes.append(self.process)
                self.greet()
        return self.process

    def reach(self, point: str) -> Strike | None:
        """The process waits for the harness here, as at `model.respond`."""
        self.storage.pause(point)
        points = self.storage.points
        strike = None if points.death else points.reach(point, self.effects)
        if points.death:
            raise Gone("it was killed")
        return strike

    @contextmanager
    def reading(self, view: str, failures: tuple[type[Exception], ...]) -> Iterator[None]:
        interruptions = self.storage.interruptions
        try:
            yield
        except failures as error:
            if self.may_exit and type(error) is Gone:
                raise Exited from None
            self.storage.require_undisturbed(interruptions)
            message = self.masked(f"in `{view}`: {error}")
            raise ReadFailed(message, died=isinstance(error, Gone)) from None

    def masked(self, text: str) -> str:
        return text and masked(text.replace(str(self.storage.path), "$STORE"), self.secrets)

    # What the runner uses

    def call(self, call: Call, points: Points | None = None) -> Outcome:
        """Start a process if none runs. After a `died` outcome storage is as the crash left it.

        A death at `END` follows the reply at once, and leaves the outcome as it was.
        """
        points, storage, may_exit = points or Points(), self.storage, self.may_exit
        script = call.script if isinstance(call, Converse) else None
        self.player = player = Player(script, self.reach, self.padding)
        interruptions = storage.interruptions
        with storage.striking(points):
            outcome, hung = self._answer(call)
            if outcome.status != "died":
                storage.replied()
            storage.settle(died=outcome.status == "died")
            if strike := storage.death():
                outcome = outcome if points.ended else Outcome("died")
                outcome = outcome._replace(death=strike.death)
                self.stop(strike.death, strike.unsynced)
            elif outcome.status == "died":
                self.stop("kill")
        self.player = Player(None, self.reach)
        # A program may exit on an I/O error, even after its reply. It may not hang.
        struck = points.struck or (may_exit and outcome.status == "died")
        self.may_exit |= points.failed and self.process is not None
        if not (struck or (outcome.status == "ok" and outcome.saved)):
            storage.require_undisturbed(interruptions)
        return outcome._replace(
            requests=tuple(player.requests),
            events=tuple(player.events),
            message=self.masked(outcome.message),
            struck=struck and not (hung and points.death is None),
            points=points.shown(),
            files=points.files,
            fell=points.fell,
            sent=player.sent,
        )

    def call_beside(self, call: Call) -> Outcome:
        """In the interlude of another process's call. Anything but a hang counts as struck."""
        script = call.script if isinstance(call, Converse) else None
        self.player = player = Player(script, lambda point: None, self.padding)
        outcome, hung = self._answer(call)
        return outcome._replace(
            requests=tuple(player.requests),
            message=self.masked(outcome.message),
            struck=not hung,
            sent=player.sent,
        )

    def _answer(self, call: Call) -> tuple[Outcome, bool]:
        """Also whether the process hung."""
        try:
            process = self.connect()
            if isinstance(call, Exit):
                process.exit()
            call = call.call if isinstance(call, Misdirected) else call
            outcome = Outcome("ok") if isinstance(call, Exit) else self.perform(call)
        except Declined as declined:
            outcome = Outcome("refused" if declined.refused else "error", message=str(declined))
        except Gone as gone:
            return Outcome("died", message=str(gone)), isinstance(gone, Hung)
        return outcome, False

    def listing(self, thread: str, size: int = 0, descending: bool = False) -> list[ListedTurn]:
        """Oldest first, however it was paged."""
        turns = paged(partial(self.page, thread, size or self.page_size, descending))
        return turns[::-1] if descending else turns

    def stderr(self) -> str:
        """The end of it."""
        return self.masked(str(self.errors))

    def stop(self, death: Death | None, unsynced: str = "lost") -> bool:
        """End the process, cleanly if `death` is None. True if it exited with everything saved."""
        process, self.process, self.may_exit = self.process, None, False
        try:
            saved = process is not None and death is None and process.exit()
        finally:
            if process:
                self.storage.kill(process)
        if death == "power-loss":
            self.storage.power_off(unsynced)
        return saved

    def close(self) -> None:
        with closing(self.storage):
            self.stop("kill")

    def on(self, storage: Storage) -> Self:
        """Another instance, with no process yet. Stop it, but never close it."""
        other = copy(self)
        other.files = evolve(self.files, storage=storage)
        other.process, other.may_exit = None, False
        other.player = Player(None, other.reach)
        return other

    def replace(self, image: Image) -> None:
        """Put an image back, if opening another has taken the place of its storage."""
        with self.opened(image):
            pass

    @contextmanager
    def opened(self, image: Image) -> Iterator[Self]:
        """Another instance, on an image of this one's storage."""
        if not self.storage.copies_beside:
            self.stop("kill")
        with self.storage.opened(image) as storage:
            other = self.on(storage)
            try:
                yield other
            finally:
                other.stop("kill")
