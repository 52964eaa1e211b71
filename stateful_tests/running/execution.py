"""Running one scenario: the one loop over steps, for the machines and every driver."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any

from rollcheck.faults.deaths import Sweep
from rollcheck.faults.storage.base import Disturbed
from rollcheck.model.errors import HarnessError
from rollcheck.model.step import Step
from rollcheck.model.symptoms import Symptom
from rollcheck.model.threads import Threads
from rollcheck.stateful_tests.running.checker import Checker, Coverage, Violated
from rollcheck.stateful_tests.running.crashes import Select, check_copies
from rollcheck.stateful_tests.running.evidence import explaining
from rollcheck.stateful_tests.running.observer import Observer
from rollcheck.stateful_tests.running.recorder import Recorder
from rollcheck.stateful_tests.running.recovery import judged, recover
from rollcheck.stateful_tests.running.runner import StoreRunner
from rollcheck.stateful_tests.running.saved import SavedImage
from rollcheck.targets.base import Target, undisturbed
from rollcheck.targets.store import Store

Watch = Callable[["Execution", Step], None]  # Is called after each step.


class Execution:
    """It takes the store over. `run` and `finish` raise `Violated`, or perhaps `Disturbed`."""

    def __init__(
        self, store: Store, coverage: Coverage, select: Select = iter, record: bool = False
    ) -> None:
        self.select = select
        self.checker = Checker(coverage, Recorder(store) if record else None)
        self.runner = StoreRunner([store], Observer(Threads(store.claims), self.checker))
        self.over = False  # Nothing more can be judged.
        self.violated: Violated | None = None

    @property
    def store(self) -> Store:
        return self.runner.store

    @property
    def model(self) -> Threads:
        return self.runner.model

    def run(self, *steps: Step) -> None:
        for step in steps:
            self.checker.coverage.steps_run += 1
            if not self.over:
                self._run(step)

    def _run(self, step: Step) -> None:
        runner = self.runner
        self.checker.begin(step)
        runner.passed.clear()
        if "projection-file" in runner.capabilities:
            runner.observer.projections.append(self.store.files.save_projection())
        self.over = True  # Unless the step comes to its end.
        with self._explaining():
            whole = judged(runner, partial(runner.run, step))
            if self.store.storage.copies_beside:  # Otherwise they wait for the end.
                check_copies(runner, self.select)
        self.over = not whole

    def finish(self) -> None:
        """End the process, and run the recovery."""
        runner, model = self.runner, self.model
        self.checker.begin(None)
        went_on, self.over = not self.over, True
        with self._explaining():
            if went_on:
                # The next process's sync would save what a failed one has dropped.
                death = self.store.claims.survives[-1] if model.sync_failed else "kill"
                if any(thread.loaded for thread in model.followed):
                    runner.blame(death)
                runner.stop(death)
                recover(runner, model.followed[:], self.store.storage.image())
            check_copies(runner, self.select)

    def recover_from(self, saved: SavedImage, steps: list[Step]) -> None:
        """In place of all else, on a store that holds the image which these steps once left."""
        self.runner.observer.model = saved.model.copy()
        faults = (steps[-1].name if name == Sweep.name else name for name in saved.faults)
        self.checker.steps, self.checker.faults = steps, dict.fromkeys(faults, 0)
        self.store.storage.set_clock(saved.model.clock)
        self.checker.note("the steps passed this time; restore the image saved beside them")
        with self._explaining():
            self.runner.accept_logs(None)
            recover(self.runner, [t for t in self.model.followed if t.ref in saved.written])

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """Keeps a violation, once it is explained."""
        try:
            with explaining(self.runner):
                yield
        except Violated as violated:
            # The sweeps that passed add nothing.
            violated.steps = [s.during or s if isinstance(s, Sweep) else s for s in violated.steps]
            self.violated = violated
            raise

    def close(self) -> None:
        with closing(self.store):
            for other in self.runner.stores[1:]:
                other.stop("kill")
            self.checker.close()


def execute_once(
    target: Target,
    steps: Iterable[Step],
    coverage: Coverage | None = None,
    select: Select = iter,
    watch: Watch | None = None,
    record: bool = False,
) -> Violated | None:
    """The steps may be chosen as it goes. It may raise `Disturbed`.

    A target that does not repeat is always recorded, since its failure may never come again.
    """
    coverage, record = coverage or Coverage(target.claims), record or not target.repeatable
    with closing(Execution(target.open(), coverage, select, record)) as execution:
        with suppress(Violated):
            for step in steps:
                execution.run(step)
                if watch:
                    watch(execution, step)
            execution.finish()
        return execution.violated


def execute(target: Target, steps: Sequence[Step], *more: Any, **options: Any) -> Violated | None:
    """As `execute_once`, and again if the harness disturbed it."""
    return undisturbed(partial(execute_once, target, steps, *more, **options))


def recover_saved(
    target: Target, steps: list[Step], saved: SavedImage, coverage: Coverage
) -> Violated | None:
    store = target.restored(saved.image, saved.origin)
    with closing(Execution(store, coverage, record=True)) as execution, suppress(Violated):
        execution.recover_from(saved, steps)
    return execution.violated


def rehearse(target: Target, steps: Sequence[Step]) -> Execution:
    """Run them with no invariant and no recovery, to see what they do."""

    def attempt() -> Execution:
        with closing(Execution(target.open(), Coverage(target.claims, only=()))) as execution:
            execution.checker.goes_on = True
            execution.run(*steps)
        return execution

    return undisturbed(attempt)


def all_broken(target: Target, steps: list[Step], coverage: Coverage) -> dict[str, Symptom]:
    """The invariants that a scenario breaks if it goes on past each."""
    with closing(Execution(target.open(), coverage)) as execution:
        execution.checker.goes_on = True
        with suppress(HarnessError, Disturbed):  # A store that is broken may break the protocol.
            execution.run(*steps)
            execution.finish()
    return execution.checker.ever_broken
