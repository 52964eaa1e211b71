"""The Hypothesis state machines: for checkpoints, reconstruction, projection, and all at once.

A rule runs one step. Each call that the step makes is checked at once against the model, so a rule
fails as soon as a view of the store is wrong. The invariants then look at what no call shows, and
the teardown kills the store and recovers it. A failure reads like this:

    state = ProjectionMachine()
    state.first_turn(ordinals=None)
    state.duplicate_task_complete(back=0, thread=0)
    state.resume_equals_live()
    state.teardown()

A precondition asks only what the target declares and which steps have run, never what the store
answered. A real program does not repeat exactly, and Hypothesis needs its draws to.
"""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, ClassVar, Protocol

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from rollcheck.faults.deaths import Crash, PowerLoss, Sweep
from rollcheck.faults.edits import DeleteProjection, Duplicate, OrdinalGap, TornTail
from rollcheck.faults.errors import Cancel, IoError
from rollcheck.faults.rivals import Race
from rollcheck.faults.storage.base import Disturbed
from rollcheck.faults.storage.durability import UNSYNCED
from rollcheck.faults.storage.tears import CUTS
from rollcheck.model.claims import Policy
from rollcheck.model.step import Step
from rollcheck.stateful_tests.choosing.menu import Menu
from rollcheck.stateful_tests.choosing.strategies import Await, awaits, operations, steps, values
from rollcheck.stateful_tests.operations import (
    Compact,
    Fork,
    Inspect,
    Restart,
    Revert,
    Start,
    Turn,
)
from rollcheck.stateful_tests.running.checker import Violated

SETTINGS = settings(
    deadline=None,
    stateful_step_count=10,
    report_multiple_bugs=False,
    phases=[Phase.reuse, Phase.generate, Phase.shrink],
    suppress_health_check=list(HealthCheck),
)
threads = st.integers(0, 2)  # By age: 0 is the newest.
places = st.integers(0, 5)  # How far back among the lines of its kind.
bursts = st.integers(1, 13)  # Awaits for which a task runs before the next has its turn.


class Executing(Protocol):
    """What a machine needs of an `Execution`."""

    def run(self, step: Step, /) -> None: ...
    def finish(self) -> None: ...
    def close(self) -> None: ...


@contextmanager
def _briefly() -> Iterator[None]:
    """A violation needs no traceback of the harness. What the harness disturbs proves nothing."""
    try:
        with suppress(Disturbed):
            yield
    except Violated as violated:
        raise AssertionError(str(violated)) from None


def can(kind: type[Step], after_turns: int = 0) -> Callable[["StoreMachine"], bool]:
    """The target takes this kind of step, and there is something for it to act on."""
    return lambda self: kind in self.menu.kinds and self.turns_taken >= after_turns


class StoreMachine(RuleBasedStateMachine):
    """Turns, restarts and crashes, which every machine has."""

    area: ClassVar[str | None]  # Other steps that name it become rules too. None takes all.
    # From `for_target`:
    menu: ClassVar[Menu]
    new_execution: ClassVar[Callable[[], Executing]]

    def __init__(self) -> None:
        super().__init__()
        self.execution = type(self).new_execution()
        self.turns_taken = 0  # In the newest thread.

    def take_step(self, step: Step) -> None:
        self.turns_taken += any(isinstance(each, Turn) for each in step.chain())
        with _briefly():
            self.execution.run(step)

    @initialize(ordinals=values(DeleteProjection, "ordinals"))
    def first_turn(self, ordinals: Policy | None) -> None:
        """So that there is something to lose. The store may run under another ordinal policy."""
        if ordinals:
            self.take_step(DeleteProjection(ordinals))
        self.take_step(Turn())

    @rule(turn=steps(Turn))
    def turn(self, turn: Turn) -> None:
        self.take_step(turn)

    @precondition(can(Restart, after_turns=1))
    @rule(thread=threads)
    def restart(self, thread: int) -> None:
        self.take_step(Restart(thread))

    @precondition(can(Crash))
    @rule(where=awaits(Crash), cut=st.sampled_from(CUTS))
    def crash(self, where: Await, cut: str) -> None:
        self.take_step(Crash(where.during, where.at, cut))

    @precondition(can(Sweep))
    @rule(during=operations(Sweep))
    def crash_sweep(self, during: Step) -> None:
        """A crash at each await of one operation, each recovered from on its own copy."""
        self.take_step(Sweep(during))

    @precondition(can(Inspect, after_turns=1))
    @invariant()
    def resume_equals_live(self) -> None:
        """A process that started now, on a copy of the storage, would have the same history."""
        self.take_step(Inspect())

    def teardown(self) -> None:
        with closing(self.execution), _briefly():
            self.execution.finish()


class CheckpointMachine(StoreMachine):
    """A compaction is installed whole or not at all, whatever cuts it short."""

    area: ClassVar[str | None] = "checkpoints"

    @precondition(can(Compact, after_turns=1))
    @rule(thread=threads)
    def compact(self, thread: int) -> None:
        self.take_step(Compact(thread))

    @precondition(lambda self: "auto-compaction" in self.menu.capabilities)
    @rule(thread=threads, overflow=st.sampled_from(["tool", "answer"]))
    def overflow_the_window(self, thread: int, overflow: str) -> None:
        """It then compacts by itself: in mid-turn after a tool, or else before the next turn."""
        self.take_step(Turn(thread, overflow=overflow))

    @precondition(can(Cancel))
    @rule(where=awaits(Cancel))
    def cancel(self, where: Await) -> None:
        self.take_step(Cancel(where.during, where.at))

    @precondition(can(IoError))
    @rule(where=awaits(IoError), lasting=st.booleans())
    def io_error(self, where: Await, lasting: bool) -> None:
        self.take_step(IoError(where.during, where.at, lasting))


class ReconstructionMachine(StoreMachine):
    """A resume rebuilds the history from the log, through forks, reverts and damage."""

    area: ClassVar[str | None] = "reconstruction"

    @rule(legacy=values(Start, "legacy"))
    def start(self, legacy: bool) -> None:
        self.take_step(Start(legacy))
        self.turns_taken = 0

    @precondition(can(Fork, after_turns=1))
    @rule(thread=threads, drop=values(Fork, "drop"), subagent=values(Fork, "subagent"))
    def fork(self, thread: int, drop: int, subagent: bool) -> None:
        self.take_step(Fork(thread, drop, subagent))

    @precondition(can(Revert, after_turns=1))
    @rule(thread=threads, turns=st.integers(1, 3))
    def revert(self, thread: int, turns: int) -> None:
        self.take_step(Revert(thread, turns))

    @precondition(can(TornTail, after_turns=1))
    @rule(thread=threads, cut=st.sampled_from(["half", "in-character", "before-newline", "zeros"]))
    def torn_tail(self, thread: int, cut: str) -> None:
        self.take_step(TornTail(thread, cut))

    @precondition(can(PowerLoss))
    @rule(where=awaits(PowerLoss), cut=st.sampled_from(CUTS), unsynced=st.sampled_from(UNSYNCED))
    def power_loss(self, where: Await, cut: str, unsynced: str) -> None:
        self.take_step(PowerLoss(where.during, where.at, cut, unsynced))


class ProjectionMachine(StoreMachine):
    """The tables follow the log, through lines that come twice and projectors that race."""

    area: ClassVar[str | None] = "projection"

    @precondition(can(Duplicate, after_turns=1))
    @rule(thread=threads, back=places)
    def duplicate_task_complete(self, thread: int, back: int) -> None:
        self.take_step(Duplicate(thread, "task_complete", back))

    @precondition(can(Duplicate, after_turns=1))
    @rule(thread=threads, back=places)
    def duplicate_item_completed(self, thread: int, back: int) -> None:
        self.take_step(Duplicate(thread, "item_completed", back))

    @precondition(can(OrdinalGap, after_turns=1))
    @rule(thread=threads, gap=st.integers(1, 3), bad_lines=st.integers(0, 2))
    def ordinal_gap(self, thread: int, gap: int, bad_lines: int) -> None:
        self.take_step(OrdinalGap(thread, gap, bad_lines))

    @precondition(can(Race))
    @rule(during=operations(Race), projectors=st.integers(1, 2), first=bursts, then=bursts)
    def race(self, during: Step, projectors: int, first: int, then: int) -> None:
        self.take_step(Race(during, projectors, first, then))


class InterleavedMachine(CheckpointMachine, ReconstructionMachine, ProjectionMachine):
    """Every rule of the other three."""

    area = None


MACHINES = CheckpointMachine, ReconstructionMachine, ProjectionMachine, InterleavedMachine


def for_target(
    machine: type[StoreMachine], menu: Menu, new_execution: Callable[[], Executing]
) -> type[StoreMachine]:
    """It gains a rule for each other step of its area, so that a plugin's step is one too."""
    members: dict[str, Any] = {"menu": menu, "new_execution": new_execution}
    for kind in menu.kinds:
        name = kind.name.replace("-", "_")
        if machine.area in (None, *kind.area) and not hasattr(machine, name):
            members[name] = rule(step=steps(kind))(_running(name))
    return type(machine.__name__, (machine,), members)


def _running(name: str) -> Callable[[StoreMachine, Step], None]:
    def run(self: StoreMachine, step: Step) -> None:
        self.take_step(step)

    run.__name__ = name  # As Hypothesis prints it.
    return run
