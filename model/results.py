"""What a run found, as plain data that reports can render without running anything."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Literal

from attrs import Factory, define, frozen

from rollcheck.model.records import Json

RESULT_VERSION = 1
NO_FAULT = "none"  # Stands for a fault in `by_fault`.
FLAWS = {  # What a line's flaw is called in a cause, and what it means.
    "torn": ("torn line", "a record cut short"),
    "glued": ("glued line", "a record that starts inside another's line"),
    "encoding": ("invalid UTF-8", "as when a record is cut inside a character"),
    "bad": ("unknown line", "not a known record"),
    "copied": ("record written twice", "the same record as an earlier line"),
    "repeated": ("repeated ordinal", "its ordinal is already used"),
    "gap": ("skipped ordinal", "ordinals are missing before it"),
    "doubled": ("repeated ending", "ends a turn or item a second time"),
}


@frozen
class Moment:
    """One call of an execution or, with no answer, something that the harness did."""

    step: int | None  # Its index in the scenario. None during the closing recovery.
    call: str
    answer: str
    points: list[str] = Factory(list)  # A struck one ends in "!".
    thread: str = ""  # A key of `Evidence.threads`.
    sent: list[str] = Factory(list)  # The requests that made it up, in the store's own protocol.
    writes: list[str] = Factory(list)  # What it did to which files, in words.
    fault: str = ""  # What struck it, and where.
    shown: list[str] = Factory(list)  # The views that were seen in it, or before the next call.


@frozen
class LogLine:
    """A line of a file, or a row of a table."""

    offset: int
    ordinal: int | None
    kind: str  # Its type of record, or its table.
    flaw: str | None  # A key of `FLAWS`.
    text: str
    tokens: list[str] = Factory(list)
    moment: int | None = None  # The index in the timeline of the call that wrote its last byte.
    file: str = ""
    mark: str = ""  # What it has to do with the violation.


@frozen
class StoredFile:
    OWN: ClassVar = "the thread's own"

    name: str  # Its path in the store's folder.
    size: int
    role: str = ""  # What it is to the thread.
    marks: list[str] = Factory(list)  # What it has to do with the violation, beyond its lines.
    rows: list[LogLine] | None = None  # Of a database. A text's lines are in `Evidence.log`.


@frozen
class Sighting:
    """When a view was last seen."""

    moment: int  # An index in the timeline.
    during: bool  # In a request that the call made, so before the call's end.


@define
class Evidence:
    """What the execution that failed saw of the thread in which the violation showed."""

    timeline: list[Moment] = Factory(list)
    log: list[LogLine] = Factory(list)
    # Tokens by view: expected, live (before the last restart), resumed (since), log and projected.
    histories: dict[str, list[str]] = Factory(dict)
    stderr: str = ""
    sightings: dict[str, Sighting] = Factory(dict)  # By view.
    offset_projected: int | None = None  # How far into the log the stored projection had come.
    threads: dict[str, str] = Factory(dict)  # The store's id of each, by our name for it.
    thread: str = ""  # The one in which it showed.
    view: str = ""  # The one of `histories` that was wrong, if any.
    reasons: dict[str, str] = Factory(dict)  # Why each message was due, or was not, by token.
    files: list[StoredFile] = Factory(list)
    struck: list[int] | None = None  # The indexes of the steps whose faults took effect.


@frozen
class Route:
    """One way to a violation."""

    invariant: str
    faults: list[str]
    steps: list[Json]
    story: list[str]

    @property
    def struck(self) -> set[str]:
        """The faults of its own steps, and not those of the closing recovery."""
        return {step.get("step", "") for each in self.steps for step in nested(each)} & {
            *self.faults
        }


def nested(step: Any) -> Iterator[Json]:
    """A step as its scenario spells it, and those that it runs during."""
    while isinstance(step, dict):
        yield step
        step = step.get("during")


@define
class Violation:
    invariant: str
    rule: str
    scenario: str  # A path under the result's folder.
    steps: list[Json]
    story: list[str]  # The steps in short.
    faults: list[str]  # Those that had struck, the closing recovery's deaths included.
    expected: Any
    observed: Any
    also: list[str] = Factory(list)  # Other invariants that its scenario breaks.
    count: int = 1  # Scenarios that failed for this cause.
    replays: int = 0  # How often it was run again before being reported,
    recurred: int = 0  # and how many of those failed in the same way.
    cause: list[str] = Factory(list)  # The state that it needs. See `causes.Cause`.
    plugins: list[str] = Factory(list)  # What `--plugin` must load to replay it.
    evidence: Evidence = Factory(Evidence)
    env: list[str] = Factory(list)  # The variables that `--env` must pass to replay it.
    died: bool | None = None  # The process died or hung by itself. Not every result says.
    says: str = ""  # What went wrong, in a sentence.
    subjects: list[str] = Factory(list)  # The messages or threads at fault.
    told: list[str] = Factory(list)  # The steps in words.
    shows: list[str] = Factory(list)  # Its symptoms when it fails,
    shows_later: list[str] = Factory(list)  # and any others if it goes on.
    facts: list[str] = Factory(list)
    exact: bool = False
    shrunk: bool = False  # As far as it goes.
    routes: list[Route] = Factory(list)  # With other faults than its own.
    entry: str = ""  # The known failure that accepts it.

    @property
    def name(self) -> str:
        return name_of(self.invariant, self.story)

    @property
    def elusive(self) -> bool:
        return self.replays > 0 and not self.recurred

    @property
    def all_routes(self) -> list[Route]:
        return [Route(self.invariant, self.faults, self.steps, self.story), *self.routes]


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
    started: str = ""  # In UTC.
    rollcheck_version: str = ""
    target_name: str = ""  # As it names itself.
    target_about: str = ""  # Which of its own calls each operation makes.
    directory: str = ""  # Where it ran, if the names of the target or plugins depend on that.
    faults_left_out: list[str] = Factory(list)  # By the options.
    invariants_left_out: list[str] = Factory(list)
    version: int = RESULT_VERSION

    @property
    def verdict(self) -> Literal["held", "violated", "inconclusive"]:
        if self.violations or self.fixed:
            return "violated"
        return "inconclusive" if self.errors else "held"

    @property
    def faults_idle(self) -> list[str]:
        """Those that never took effect. One whose own step breaks an invariant is never counted."""
        routes = (route for each in (*self.violations, *self.known) for route in each.all_routes)
        failing = {name for route in routes for name in route.faults}
        return [name for name, count in self.faults.items() if not count and name not in failing]

    @property
    def exit_code(self) -> int:
        return {"held": 0, "violated": 1, "inconclusive": 2}[self.verdict]
