"""What a run found, as plain data that reports can render without running anything."""

from collections.abc import Iterable
from typing import Any, Literal

from attrs import Factory, define, frozen

from rollcheck.model.records import Json

RESULT_VERSION = 1
NO_FAULT = "none"  # Stands for a fault in `by_fault`.


@frozen
class Moment:
    """One call of a replay."""

    step: int | None  # Its index in the scenario. None during the closing recovery.
    call: str
    answer: str
    points: list[str] = Factory(list)  # A struck one ends in "!".


@frozen
class LogLine:
    offset: int
    ordinal: int | None
    kind: str
    flaw: str | None  # torn, glued, bad, repeated, gap or doubled
    text: str
    tokens: list[str] = Factory(list)
    moment: int | None = None  # The index in the timeline of the call that wrote its last byte.


@frozen
class Sighting:
    """When a view was last seen."""

    moment: int  # An index in the timeline.
    during: bool  # In a request that the call made, so before the call's end.


@define
class Evidence:
    """What a replay saw of the thread in which the violation showed."""

    timeline: list[Moment] = Factory(list)
    log: list[LogLine] = Factory(list)
    # Tokens by view: live (before the last restart), resumed (since) and projected.
    histories: dict[str, list[str]] = Factory(dict)
    stderr: str = ""
    sightings: dict[str, Sighting] = Factory(dict)  # By view.
    offset_projected: int | None = None  # How far into the log the stored projection had come.


@define
class Violation:
    invariant: str
    rule: str
    scenario: str  # A path under the result's folder.
    steps: list[Json]
    story: list[str]  # The steps in words.
    faults: list[str]  # Those that had struck, the closing recovery's deaths included.
    expected: Any
    observed: Any
    also: list[str] = Factory(list)  # Other invariants that its scenario breaks.
    count: int = 1  # Scenarios that failed for this cause.
    replays: int = 0  # How often it was run again before being reported,
    recurred: int = 0  # and how many of those failed in the same way.
    cause: list[str] = Factory(list)  # What the scenario does beyond plain turns and restarts.
    plugins: list[str] = Factory(list)  # What `--plugin` must load to replay it.
    evidence: Evidence = Factory(Evidence)
    env: list[str] = Factory(list)  # The variables that `--env` must pass to replay it.
    died: bool | None = None  # The process died or hung by itself. Not every result says.

    @property
    def name(self) -> str:
        return name_of(self.invariant, self.story)


def name_of(invariant: str, story: Iterable[str]) -> str:
    """As `Result.fixed` names a known failure."""
    return f"{invariant} after {'; '.join(story) or 'no step'}"


@frozen
class InvariantCount:
    rule: str
    checks: int
    missing: list[str]  # Capabilities that the target would need for it.
    by_fault: dict[str, int]  # Scenarios in which it held after each fault, or before any.


@define
class Result:
    command: str
    target: str  # As the command line names it.
    target_version: str = ""
    seed: int = 0
    seconds: float = 0
    cpu_seconds: float = 0
    scenarios: int = 0
    steps: int = 0
    crash_states: int = 0
    invariants: dict[str, InvariantCount] = Factory(dict)
    faults: dict[str, int] = Factory(dict)  # How often each enabled kind took effect.
    faults_unsupported: list[str] = Factory(list)
    points: dict[str, int] = Factory(dict)  # Strikes, by effect and await point.
    skipped: list[str] = Factory(list)  # Saved scenarios that the target cannot run, and why.
    violations: list[Violation] = Factory(list)
    errors: list[str] = Factory(list)  # The harness's own failures. Never the target's.
    progress: list[tuple[float, int]] = Factory(list)  # A campaign's behaviours over seconds.
    states: list[int] = Factory(list)  # Of an exhaustive search: new states at each depth.
    unreached: list[str] = Factory(list)  # Argument values and strikes that no scenario had.
    known: list[Violation] = Factory(list)  # Those that a known-failures file accepts.
    fixed: list[str] = Factory(list)  # Scenarios of known failures that now pass.
    shard: str = ""  # As "2/4", if this is one of several shards of a campaign.
    limits: list[str] = Factory(list)  # What the machine did not allow, and what would grant it.
    version: int = RESULT_VERSION

    @property
    def verdict(self) -> Literal["held", "violated", "inconclusive"]:
        if self.violations or self.fixed:
            return "violated"
        return "inconclusive" if self.errors else "held"

    @property
    def faults_idle(self) -> list[str]:
        """Those that never took effect. One whose own step breaks an invariant is never counted."""
        failing = {name for each in (*self.violations, *self.known) for name in each.faults}
        return [name for name, count in self.faults.items() if not count and name not in failing]

    @property
    def exit_code(self) -> int:
        return {"held": 0, "violated": 1, "inconclusive": 2}[self.verdict]
