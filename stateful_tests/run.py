"""What every driver shares: the options of a run, its budget, its findings and its result."""

import gc
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from attrs import Factory, evolve, frozen

from rollcheck.model.errors import HarnessError
from rollcheck.model.invariants import INVARIANTS
from rollcheck.model.results import InvariantCount, Result
from rollcheck.model.step import SWEEP, Step
from rollcheck.reports.files import save_result
from rollcheck.stateful_tests.choosing.menu import Menu
from rollcheck.stateful_tests.choosing.novelty import Novelty
from rollcheck.stateful_tests.drivers import fixed as claims
from rollcheck.stateful_tests.running.checker import Judge
from rollcheck.stateful_tests.running.execution import Failure, execute_whole
from rollcheck.stateful_tests.triage import known
from rollcheck.stateful_tests.triage.grouping import SHRINK_SECONDS, Findings
from rollcheck.targets.base import Target

CORE = "resume-equals-live"
UNFINISHED = "had not finished"
SAVE_SECONDS = 10
GC_THRESHOLD = 20_000  # A check makes thousands of short-lived tuples, and hardly any cycles.


@frozen(kw_only=True)
class Options:
    seed: int = 0
    seconds: float | None = None  # Replaces the step budget.
    steps: int | None = None  # The budget. By default the target's own.
    faults: list[str] | None = None  # By default all that the target supports.
    invariants: list[str] | None = None  # By default all.
    out: Path | None = None
    known: Path | None = None  # A file of accepted failures.
    plugins: list[str] = Factory(list)
    env: list[str] = Factory(list)  # For the target's processes: each a NAME or NAME=VALUE.
    stop_at_first: bool = False
    shrink: bool = True


def require_lists(given: Mapping[str, object]) -> None:
    """A string would be taken for a list of its letters."""
    for name in ("faults", "invariants", "plugins", "env", "scenarios"):
        if isinstance(value := given.get(name), str | Path):
            raise HarnessError(f"`{name}` takes a list: write {name}=[{str(value)!r}]")


class Run:
    """`progress` is told the share done and a status after each scenario."""

    def __init__(
        self,
        command: str,
        spec: str,
        target: Target,
        options: Options,
        progress: Callable[[float, str], None] | None = None,
        shard: str = "",
    ) -> None:
        for name in options.invariants or ():
            if name not in INVARIANTS:
                raise HarnessError(f"unknown invariant {name!r}: see `rollcheck list invariants`")
        self.target, self.options, self.progress = target, options, progress
        self.menu = Menu(target, options.faults)
        self.judge = Judge(target.claims, options.invariants)
        self.result = Result(command, spec, target.claims.version, options.seed, shard=shard)
        self.result.limits = list(target.limits)
        self.findings = Findings(
            target, self.result, options.out, options.invariants, options.plugins, options.env
        )
        self.steps_free = 0  # Those of saved scenarios, which the budget does not pay for.
        self.seconds_free = 0.0  # Likewise of the fixed ones.
        self.images = Novelty(options.seed, 0)  # For the fixed ones.
        self.share: float | None = None  # Set by a driver that has no budget.
        self.values: set[tuple[str, str, object]] = set()  # Each step's arguments, as they came.
        self.saver: Callable[[], None] = lambda: None
        self.started, self.cpu_started = time.monotonic(), self.cpu_time()
        self.saved_at = self.started
        if options.known:
            self.accept_known(options.known)

    def cpu_time(self) -> float:
        return time.process_time() + self.target.cpu_seconds

    def accept_known(self, path: Path) -> None:
        runnable = []
        for entry in known.load(path):
            if missing := self.menu.missing(entry.steps):
                self.result.skipped.append(f"known failure {entry}: needs {', '.join(missing)}")
            elif entry.invariant in (self.options.invariants or [entry.invariant]):
                runnable.append(entry)
        self.findings.accept(runnable)

    @contextmanager
    def saving(self, folders: Sequence[Path], who: str = "the run") -> Iterator[None]:
        """Keep result files up to date, so that a kill loses no finding and passes for no pass."""

        def save(*errors: str) -> None:
            result = self.finish()
            for folder in folders:
                try:
                    save_result(evolve(result, errors=[*result.errors, *errors]), folder)
                except OSError as error:
                    self.findings.report_error(f"cannot save the result: {error.strerror}")

        self.saver = partial(save, f"{who} {UNFINISHED}")
        self.saver()
        thresholds = gc.get_threshold()
        gc.set_threshold(GC_THRESHOLD)
        try:
            yield
        except BaseException as error:
            self.findings.report_error(f"{who} ended early: {str(error) or 'interrupted'}")
            raise
        finally:
            gc.set_threshold(*thresholds)
            save()

    @property
    def used(self) -> float:
        """The share of the budget that is spent."""
        if self.share is not None:
            return self.share
        if self.options.seconds is not None:
            spent_seconds = time.monotonic() - self.started - self.seconds_free
            return spent_seconds / max(self.options.seconds, 1e-9)
        spent = self.result.steps - self.steps_free
        return spent / (self.options.steps or self.target.steps_budget)

    @property
    def over(self) -> bool:
        return self.used >= 1 or self.stopped

    @property
    def stopped(self) -> bool:
        return self.options.stop_at_first and bool(self.result.violations)

    def test_claims(self, only_untested: bool = False) -> None:
        """Run the fixed scenarios, outside the budget. A claim that stays untested is an error."""
        started, due = time.monotonic(), list(claims.due(self.menu))
        tested = {"", *(claim for claim, steps in due if claims.exercised(self.judge, steps))}
        for claim, steps in due:
            if self.stopped:
                return
            if not (self.menu.missing(steps) or (only_untested and claim in tested)):
                sweeps = sum(step.name == SWEEP for step in steps)
                self.images.credit = sweeps * self.target.images_budget
                failure = execute_whole(self.target, steps, self.judge, select=self.images.select)
                self.steps_free += len(steps)
                self.note(steps, failure)
                if failure or claims.exercised(self.judge, steps):
                    tested.add(claim)
        self.seconds_free += time.monotonic() - started
        for claim, steps in dict(due).items():
            # A fault that was asked for by name has an error of its own if it is not supported.
            if claim not in tested and not (self.options.faults and self.menu.missing(steps)):
                self.findings.report_error(claims.untested(claim, steps, self.menu, self.judge))

    def note(self, steps: Sequence[Step], failure: Failure | None, minimal: bool = False) -> None:
        """Account for one finished scenario."""
        self.result.scenarios += 1
        self.result.steps += len(steps)
        for step in (nested for each in steps for nested in each.chain()):
            self.values.update(
                (step.name, *pair) for pair in step.changed().items() if pair[0] != "during"
            )
        found = len(self.result.violations)
        if failure:
            # A few findings must not use up a short run.
            share = max((self.options.seconds or math.inf) / 10, SHRINK_SECONDS / 4)
            shrinking = self.options.shrink and not minimal
            self.findings.add(failure, min(share, SHRINK_SECONDS) if shrinking else 0)
        if len(self.result.violations) > found or time.monotonic() > self.saved_at + SAVE_SECONDS:
            self.saver()
            self.saved_at = time.monotonic()
        if self.progress:
            done = f"{self.result.scenarios:,} scenarios, {self.judge.crash_states:,} crash states"
            self.progress(self.used, f"{done}, {len(self.result.violations)} violations")

    def finish(self) -> Result:
        """Bring the result up to date. It can be called more than once."""
        result, judge, capabilities = self.result, self.judge, self.target.claims.capabilities
        result.seconds = round(time.monotonic() - self.started, 3)
        result.cpu_seconds = round(self.cpu_time() - self.cpu_started, 3)
        result.crash_states = judge.crash_states
        result.faults = {
            kind.name: judge.steps[kind.name] for kind in self.menu.kinds if kind.fault
        }
        result.faults_unsupported = self.menu.unsupported
        result.points = dict(sorted(judge.points.items()))
        result.unreached = self.unreached()
        result.invariants = {
            name: InvariantCount(
                invariant.rule,
                judge.invariants[name],
                sorted(invariant.needs - capabilities),
                judge.faults_under(name),
            )
            for name, invariant in sorted(INVARIANTS.items())
        }
        return result

    def unreached(self) -> list[str]:
        values = [
            f"{kind.name}({name}={value})"
            for kind in self.menu.kinds
            for name, _, argument in self.menu.offered(kind)
            if argument.kind == "choice"
            for value in dict.fromkeys([*argument.common, *argument.rare])
            if value != argument.common[0] and (kind.name, name, value) not in self.values
        ]
        struck = {key.partition(" ")[2] for key in self.judge.points}
        return values + sorted(f"a fault at {point}" for point in self.menu.points_known() - struck)


def require_core(result: Result, options: Options) -> Result:
    """A run must not pass without the core promise, or without a fault that it was told to use."""
    if result.violations or result.errors:
        return result
    core = options.invariants or [CORE]
    counts = [result.invariants[name].checks for name in core if name in result.invariants]
    if not any(counts):
        result.errors.append(f"the run never checked {' or '.join(core)}")
    # A fault whose own step breaks an invariant never gets as far as being counted.
    failing = {name for each in result.known for name in each.faults}
    for name in dict.fromkeys(options.faults or ()):
        if name in result.faults_unsupported:
            result.errors.append(f"the fault {name} was asked for, but is not supported here")
        elif not result.faults.get(name) and name not in failing:
            result.errors.append(f"the fault {name} was asked for, but never took effect")
    return result
