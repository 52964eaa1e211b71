"""All that a step may ask for. The runner does it, tells the model, and checks what then shows.

A runner's faults never change: `under` gives another runner, which passes one more to each call.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from rollcheck.model.calls import Call, Fault, Outcome, Resume
from rollcheck.model.claims import Death, Policy
from rollcheck.model.conversation import Thread

Edit = Callable[[bytes], bytes | None]  # From a log's bytes to new ones, or None to leave it.


class Runner(ABC):
    @property
    @abstractmethod
    def capabilities(self) -> frozenset[str]: ...

    # Operations

    @abstractmethod
    def pick(self, age: int) -> Thread | None:
        """A thread by age, the newest being 0. It may not be loaded."""

    @abstractmethod
    def thread(self, age: int) -> Thread:
        """A loaded thread: resumed, or started if there is none. No fault strikes this."""

    @abstractmethod
    def renew(self, thread: Thread) -> None:
        """Have it count as the newest."""

    @abstractmethod
    def call(self, thread: Thread | None, call: Call) -> Outcome: ...

    @abstractmethod
    def converse(self, thread: Thread, **options: Any) -> Outcome:
        """Take a turn. The options are those of a `Script`."""

    def resume(self, thread: Thread) -> bool:
        """False if it did not load. If it cannot, and need not, it is forgotten."""
        return (
            self.call(thread, Resume(thread.ref, thread.archived)).status == "ok" and thread.loaded
        )

    @abstractmethod
    def stop(self, death: Death | None, unsynced: str = "lost") -> None:
        """End every process while it is idle, cleanly if `death` is None."""

    # Faults on calls

    @abstractmethod
    def under(self, fault: Fault) -> "Runner": ...

    @abstractmethod
    def spared(self) -> "Runner":
        """A runner with no fault, for the calls that only prepare an operation."""

    @abstractmethod
    def run(self, step: Any) -> None:
        """Run a nested step. None is a plain turn."""

    @property
    @abstractmethod
    def fired(self) -> bool:
        """Whether the last fault that it was put under has struck."""

    @abstractmethod
    def blame(self, fault: str) -> None:
        """A kind of fault has struck other than the step's own."""

    @abstractmethod
    def miss(self, why: str) -> None:
        """The step has not tested what it names, so a written scenario is listed as skipped."""

    # Other processes

    @abstractmethod
    def rival(self, thread: Thread) -> AbstractContextManager["Runner | None"]:
        """A second process that is to resume a loaded thread. None if nothing could be said."""

    @abstractmethod
    def hand_over(self, end: str) -> None:
        """A second process takes the calls from now on. This one `stays`, `exits` or `dies`."""

    # Surroundings

    @abstractmethod
    def set_clock(self, back: int, still: bool) -> None:
        """A program is restarted the first time."""

    @abstractmethod
    def set_block_size(self, size: int | None) -> None:
        """For the next process. None is the store's own."""

    # Closed files. Each returns whether there was something to change.

    @abstractmethod
    def edit(self, thread: Thread | None, edit: Edit, damaging: bool, untold: bool) -> bool:
        """Rewrite a thread's own rollout or, with none, each of the `line-logs`."""

    @abstractmethod
    def rewind_projection(self, steps: int) -> bool:
        """Kill the process, and put the projection back as it stood some steps ago."""

    @abstractmethod
    def delete_projection(self, ordinals: Policy | None = None) -> None:
        """Kill the process first. With `ordinals`, the next one runs under that policy."""

    # Further looks

    @abstractmethod
    def on_copy(self, check: Callable[["Runner"], object]) -> None:
        """`check` will get a runner on a copy of the storage, as a kill would leave it now."""

    @abstractmethod
    def read_pages(self, thread: Thread, size: int) -> bool:
        """Compare the listing with its pages, in both directions. Returns whether it could."""

    @abstractmethod
    def see_threads(self) -> None:
        """Check the list of threads, and that those which were deleted are gone."""

    @abstractmethod
    def read_back(self, thread: Thread) -> None:
        """Resume a closed thread and take a turn, and compare what shows with its log alone."""
