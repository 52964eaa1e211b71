"""Faults in which something else works on the same thread."""

from rollcheck.faults.errors import inject
from rollcheck.model.calls import Overlapping, Projectors
from rollcheck.model.runner import Runner
from rollcheck.model.step import Step, choice, operation, point, step, thread_choice

SECOND = "second process"


@step(
    "race",
    needs="races",
    fault=True,
    area="projection",
    weight=2,
    cause="race of projectors",
    words="let other projectors race it",
)
class Race(Step):
    """Run more projectors beside an operation. Tasks take turns, for `first` and `then` awaits.

    After the reply the rivals catch up once more, or `stop` early and leave what they have lost.
    Codex is held before its commit number `first + then - 1`, while other processes project.
    """

    during: Step | None = operation()
    projectors: int = choice(1, rare=(2,))
    first: int = choice(1, 3, rare=(2, 4, 5, 6, 7, 9, 13))
    then: int = choice(1, 4, 4, rare=(2, 3, 5, 6, 7, 9, 13))
    stop: str = choice("caught-up", "at-once", rare=("after-round",), needs="commits")

    def run(self, runner: Runner) -> bool:
        rivals = Projectors(self.projectors, (self.first, self.then), self.stop)
        return inject(runner, rivals, self.during)


@step(
    "second-writer",
    needs="second-writer",
    fault=True,
    area="reconstruction",
    cause=SECOND,
    words="let a second process open the thread and, if it may, have each take a turn",
)
class SecondWriter(Step):
    """Another process tries twice to resume a loaded thread. If it may, each takes a turn."""

    thread: int = thread_choice()

    def run(self, runner: Runner) -> bool:
        thread = runner.thread(self.thread)
        with runner.rival(thread) as rival:
            if rival is None or not (rival.resume(thread) or rival.resume(thread)):
                return rival is not None
            rival.converse(thread)
        runner.converse(thread)
        runner.stop(None)
        return True


@step(
    "hand-over",
    needs="second-writer",
    fault=True,
    area="reconstruction",
    weight=2,
    cause=SECOND,
    words="go on in a second process",
)
class HandOver(Step):
    """A second process makes the calls from now on. One that runs already has lived on meanwhile.

    If the first `stays`, it keeps its threads, and later steps pick among the others.
    """

    first: str = choice("stays", "stays", "exits", rare=("dies",), words="after the first {}")

    def run(self, runner: Runner) -> None:
        runner.hand_over(self.first)


@step(
    "overlap",
    needs="second-writer",
    fault=True,
    area="reconstruction",
    weight=2,
    deadly=True,
    cause=SECOND,
    words="let a second process in while it is held",
)
class Overlap(Step):
    """Hold an operation at a point, while another process makes whole calls and exits.

    It tries to `resume` the same thread and, if it may, to take a `turn`, `compact` or `revert`.
    Or it does `start` one. The first goes on once the other is done or waits, and either may fail.
    """

    during: Step | None = operation("turn", "restart", "compact", "start", "fork", "revert")
    at: str = point()
    other: str = choice("turn", "resume", "start", rare=("compact", "revert"), words="to {}")

    def run(self, runner: Runner) -> bool:
        return inject(runner, Overlapping(self.at, self.other), self.during)


@step(
    "overtaken",
    needs="concurrent-compaction",
    fault=True,
    area="checkpoints",
    cause=SECOND,
    words="compact, and let a second process take a turn while the summary is awaited",
)
class Overtaken(Step):
    """Another process takes a turn while a compaction waits for its summary.

    The summary cannot cover that turn, so the store must keep the turn after it, or give up.
    """

    thread: int = thread_choice()

    def run(self, runner: Runner) -> bool:
        thread = runner.thread(self.thread)
        if not thread.saved or not all(state.history for state in thread.live):
            return False
        held = runner.under(Overlapping("model.summarise", "turn"))
        held.converse(thread, prompt=None)
        return held.fired
