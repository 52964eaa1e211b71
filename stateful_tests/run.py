"""What every driver shares: the options of a run, its budget, its findings and its result."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

from attrs import frozen

from rollcheck.model.errors import HarnessError
from rollcheck.model.invariants import INVARIANTS
from rollcheck.model.results import InvariantCount, Result
from rollcheck.stateful_tests.execution import Failure
from rollcheck.stateful_tests.findings import SHRINK_SECONDS, Findings
from rollcheck.stateful_tests.judge import Judge
from rollcheck.stateful_tests.menu import Menu
from rollcheck.stateful_tests.step import Step
from rollcheck.stateful_tests.targets.base import Target

CORE = "resume-equals-live"


@frozen(kw_only=True)
class Options:
    seed: int = 0
    seconds: float | None = None  # Replaces the step budget.
    steps: int | None = None  # The budget. By default the target's own.
    faults: list[str] | None = None  # By default all that the target supports.
    invariants: list[str] | None = None  # By default all.
    out: Path | None = None
    stop_at_first: bool = False
    shrink: bool = True


class Run:
    """`progress` is told the share done and a status after each scenario."""

    def __init__(
        self,
        command: str,
        spec: str,
        target: Target,
        options: Options,
        progress: Callable[[float, str], None] | None = None,
    ) -> None:
        for name in options.invariants or ():
            if name not in INVARIANTS:
                raise HarnessError(f"unknown invariant {name!r}: see `rollcheck list invariants`")
        self.target, self.options, self.progress = target, options, progress
        self.menu = Menu(target, options.faults)
        self.judge = Judge(target.profile, options.invariants)
        self.findings = Findings(target, options.out, options.invariants)
        self.result = Result(command, spec, target.profile.version, options.seed)
        self.result.violations, self.result.errors = self.findings.violations, self.findings.errors
        self.started, self.cpu_started = time.monotonic(), time.process_time()

    @property
    def used(self) -> float:
        """The share of the budget that is spent."""
        if self.options.seconds is not None:
            return (time.monotonic() - self.started) / max(self.options.seconds, 1e-9)
        return self.result.steps / (self.options.steps or self.target.steps_budget)

    @property
    def over(self) -> bool:
        return self.used >= 1 or (self.options.stop_at_first and bool(self.result.violations))

    def note(self, steps: Sequence[Step], failure: Failure | None) -> None:
        """Account for one finished scenario."""
        self.result.scenarios += 1
        self.result.steps += len(steps)
        if failure:
            self.findings.add(failure, SHRINK_SECONDS if self.options.shrink else 0)
        if self.progress:
            done = f"{self.result.scenarios:,} scenarios, {self.judge.crash_states:,} crash states"
            self.progress(self.used, f"{done}, {len(self.result.violations)} violations")

    def finish(self) -> Result:
        """Bring the result up to date. It can be called more than once."""
        result, judge, features = self.result, self.judge, self.target.profile.features
        result.seconds = round(time.monotonic() - self.started, 3)
        result.cpu_seconds = round(time.process_time() - self.cpu_started, 3)
        result.crash_states = judge.crash_states
        result.faults = {
            kind.name: judge.steps[kind.name] for kind in self.menu.kinds if kind.fault
        }
        result.faults_unsupported = self.menu.unsupported
        result.points = dict(sorted(judge.points.items()))
        result.invariants = {
            name: InvariantCount(
                invariant.rule,
                judge.invariants[name],
                sorted(invariant.needs - features),
                {fault: n for (each, fault), n in sorted(judge.by_fault.items()) if each == name},
            )
            for name, invariant in sorted(INVARIANTS.items())
        }
        return result

    def conclude(self) -> Result:
        """A run that never checked the core promise has shown nothing, and must not pass."""
        result = self.finish()
        core = self.options.invariants or [CORE]
        if not result.violations and not any(self.judge.invariants[name] for name in core):
            result.errors.append(f"the run never checked {' or '.join(core)}")
        return result
