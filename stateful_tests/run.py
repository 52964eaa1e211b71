"""One command on one target: its options, its budget, and the result that it builds."""

import gc
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from attrs import Factory, evolve, frozen

from rollcheck.faults.retired import RETIRED_INVARIANTS
from rollcheck.model.errors import HarnessError
from rollcheck.model.invariants import INVARIANTS
from rollcheck.model.results import InvariantCount, Result
from rollcheck.model.step import STEPS, Step
from rollcheck.reports.files import save_result
from rollcheck.stateful_tests.choosing.effort import effort_for
from rollcheck.stateful_tests.choosing.menu import Menu, fault_kinds, require_faults
from rollcheck.stateful_tests.running.checker import Coverage, Violated
from rollcheck.stateful_tests.running.execution import execute
from rollcheck.stateful_tests.triage import known
from rollcheck.stateful_tests.triage.grouping import SHRINK_SECONDS, Triage
from rollcheck.stateful_tests.triage.witness import Witness
from rollcheck.targets.base import Target

CORE = "resume-equals-live"
LISTS = ("faults", "invariants", "skip_faults", "skip_invariants")
SAVE_SECONDS = 10
GC_THRESHOLD = 20_000  # A check makes thousands of short-lived tuples, and hardly any cycles.


@frozen(kw_only=True)
class Options:
    seed: int = 0
    seconds: float | None = None  # Replaces the step budget.
    steps: int | None = None  # The budget. By default the target's own.
    faults: list[str] | None = None  # By default all that the target supports.
    invariants: list[str] | None = None  # By default all.
    skip_faults: list[str] = Factory(list)
    skip_invariants: list[str] = Factory(list)
    out: Path | None = None
    known: Path | None = None  # A file of accepted failures.
    plugins: list[str] = Factory(list)
    env: list[str] = Factory(list)  # For the target's processes: each a NAME or NAME=VALUE.
    stop_at_first: bool = False
    shrink: bool = True

    @property
    def faults_asked(self) -> list[str] | None:
        return _without(self.faults, self.skip_faults, fault_kinds())

    @property
    def invariants_asked(self) -> list[str] | None:
        return _without(self.invariants, self.skip_invariants, list(INVARIANTS))


def _without(named: list[str] | None, skipped: list[str], every: list[str]) -> list[str] | None:
    """None stands for every one."""
    if not skipped:
        return named
    return [name for name in (every if named is None else named) if name not in skipped]


def require_lists(given: Mapping[str, object]) -> None:
    """A string would be taken for a list of its letters."""
    for name in (*LISTS, "plugins", "env", "scenarios"):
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
        for name in (*(options.invariants or ()), *options.skip_invariants):
            if name not in INVARIANTS:
                raise HarnessError(f"unknown invariant {name!r}: see `rollcheck list invariants`")
        self.target, self.options, self.progress = target, options, progress
        require_faults(options.skip_faults)
        self.menu = Menu(target, options.faults_asked)
        self.command, self.spec, self.shard = command, spec, shard
        self.effort = effort_for(target.step_seconds)
        self.coverage = Coverage(target.claims, options.invariants_asked)
        self.witness = Witness(target, self.coverage, options.out, options.plugins, options.env)
        self.triage = Triage(self.witness)
        if command != "replay":
            self.coverage.tolerates = self.triage.tolerates
        self.scenarios = self.steps = 0
        self.steps_free = 0  # Of fixed and saved scenarios, which the budget does not pay for.
        self.seconds_free = 0.0  # Likewise of the fixed ones.
        self.share: float | None = None  # Set by a driver that has no budget.
        # For the fields of the result:
        self.skipped: list[str] = []
        self.errors: list[str] = []
        self.behaviours: list[tuple[float, int]] = []
        self.states: list[int] = []
        self.saver: Callable[[], None] = lambda: None
        self.started, self.cpu_started = time.monotonic(), self.cpu_time()
        self.saved_at = self.started
        self.date = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime())
        entries = known.load(options.known) if options.known else []
        self.triage.accept(list(filter(self._takes, entries)), replay=command != "replay")

    def _takes(self, entry: known.Known) -> bool:
        if entry.invariant in RETIRED_INVARIANTS:
            self.triage.skipped.append(f"known failure {entry}: its invariant is retired")
        elif missing := self.menu.missing(entry.steps):
            self.triage.skipped.append(f"known failure {entry}: needs {', '.join(missing)}")
        else:
            return True
        return False

    def cpu_time(self) -> float:
        return time.process_time() + self.target.cpu_seconds

    @contextmanager
    def saving(
        self, folders: Sequence[Path], who: str = "the run", fate: str = "had not finished"
    ) -> Iterator[None]:
        """Keep result files up to date, so that a kill loses no finding and passes for no pass."""

        def save(*errors: str) -> None:
            result = self.result()
            for folder in folders:
                try:
                    save_result(evolve(result, errors=[*result.errors, *errors]), folder)
                except OSError as error:
                    self.errors.append(f"cannot save the result: {error.strerror}")

        self.saver = partial(save, f"{who} {fate}")
        self.saver()
        thresholds = gc.get_threshold()
        gc.set_threshold(GC_THRESHOLD)
        try:
            yield
        except BaseException as error:
            self.errors.append(f"{who} ended early: {str(error) or 'interrupted'}")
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
        spent = self.steps - self.steps_free
        return spent / (self.options.steps or self.target.steps_budget)

    @property
    def over(self) -> bool:
        return self.used >= 1 or self.stopped

    @property
    def stopped(self) -> bool:
        return self.options.stop_at_first and bool(self.triage.violations)

    def play(self, steps: list[Step], free: bool = False, **options: Any) -> bool:
        """Run and account for one written scenario. Returns whether it held."""
        violated = execute(self.target, steps, self.coverage, **options)
        self.steps_free += len(steps) * free
        self.note(steps, violated)
        return violated is None

    def note(self, steps: Sequence[Step], violated: Violated | None) -> None:
        """Account for one finished scenario."""
        self.scenarios += 1
        self.steps += len(steps)
        found = len(self.triage.violations)
        if violated:
            # A few violations must not use up a short run.
            share = max((self.options.seconds or math.inf) / 10, SHRINK_SECONDS / 4)
            self.triage.add(violated, min(share, SHRINK_SECONDS) if self.options.shrink else 0)
        if len(self.triage.violations) > found or time.monotonic() > self.saved_at + SAVE_SECONDS:
            self.saver()
            self.saved_at = time.monotonic()
        if self.progress:
            done = f"{self.scenarios:,} scenarios, {self.coverage.crash_states:,} crash states"
            self.progress(self.used, f"{done}, {len(self.triage.violations)} violations")

    def result(self) -> Result:
        """As things stand."""
        coverage, triage, claims = self.coverage, self.triage, self.target.claims
        return Result(
            self.command,
            self.spec,
            claims.version,
            self.options.seed,
            seconds=round(time.monotonic() - self.started, 3),
            cpu_seconds=round(self.cpu_time() - self.cpu_started, 3),
            scenarios=self.scenarios,
            steps=self.steps,
            crash_states=coverage.crash_states,
            invariants={
                name: InvariantCount(
                    invariant.rule,
                    coverage.invariants[name],
                    sorted(invariant.needs - claims.capabilities),
                    coverage.faults_under(name),
                )
                for name, invariant in sorted(INVARIANTS.items())
            },
            faults={kind.name: coverage.steps[kind.name] for kind in self.menu.kinds if kind.fault},
            faults_unsupported=self.menu.unsupported,
            points=dict(sorted(coverage.points.items())),
            skipped=triage.skipped + self.skipped,
            violations=triage.violations,
            errors=list(dict.fromkeys(self.witness.errors + self.errors)),
            progress=self.behaviours,
            states=self.states,
            unreached=self._unreached(),
            known=triage.known,
            fixed=triage.fixed,
            shard=self.shard,
            limits=list(self.target.limits),
            started=self.date,
            rollcheck_version=rollcheck_version(),
            target_name=claims.name,
            target_about=claims.about,
            directory=os.getcwd() if _relative(self.spec, self.options.plugins) else "",
            faults_left_out=[name for name in fault_kinds() if self._left_out(name)],
            invariants_left_out=[name for name in sorted(INVARIANTS) if not coverage.asks(name)],
        )

    def _left_out(self, fault: str) -> bool:
        asked, kind = self.menu.faults, STEPS[fault]
        usable = kind.weight > 0 and kind.needs <= self.menu.capabilities
        return usable and asked is not None and fault not in asked

    def _unreached(self) -> list[str]:
        values = [
            f"{kind.name}({name}={value})"
            for kind in self.menu.kinds
            for name, argument in self.menu.offered(kind).items()
            if argument.kind == "choice"
            for value in argument.values[1:]
            if (kind.name, name, value) not in self.coverage.reached
        ]
        points = self.menu.points_known() - self.coverage.reached
        return values + sorted(f"a fault at {point}" for point in points)


@cache
def rollcheck_version() -> str:
    return version("rollcheck")


def _relative(spec: str, plugins: list[str]) -> bool:
    """Whether these names mean something else in another working directory."""
    kind, _, argument = spec.partition(":")
    built_in = kind in ("reference", "mutant", "served") or spec in ("codex", "openai-agents")
    named = plugins if built_in else [argument, *plugins]
    return not all(os.path.isabs(each) and os.path.exists(each) for each in named)


def unchecked(result: Result, options: Options) -> Iterator[str]:
    """Errors: no run passes without the core promise, or a fault that it was told to use."""
    if result.violations or result.errors:
        return
    asked = options.invariants_asked
    core = [CORE] if not asked or (CORE in asked and not options.invariants) else asked
    if not any(result.invariants[name].checks for name in core if name in result.invariants):
        yield f"the run never checked {' or '.join(core)}"
    for name in dict.fromkeys(options.faults or ()):
        if name in options.skip_faults:
            continue
        if name in result.faults_unsupported:
            yield f"the fault {name} was asked for, but is not supported here"
        elif name not in result.faults or name in result.faults_idle:
            yield f"the fault {name} was asked for, but never took effect"
