"""Faults in which something else works on the same thread."""

from rollcheck.faults.errors import inject
from rollcheck.model.calls import Projectors
from rollcheck.model.runner import Runner
from rollcheck.model.step import Step, choice, operation, step, thread_choice


@step("race", needs="races", fault=True, area="projection", weight=2)
class Race(Step):
    """Run more projectors beside an operation. Tasks take turns, for `first` and `then` awaits."""

    during: Step | None = operation()
    projectors: int = choice(1, rare=(2,))
    first: int = choice(1, 3, rare=(2, 4, 5, 6, 7, 9, 13))
    then: int = choice(1, 4, 4, rare=(2, 3, 5, 6, 7, 9, 13))

    def run(self, runner: Runner) -> bool:
        return inject(runner, Projectors(self.projectors, (self.first, self.then)), self.during)


@step("second-writer", needs="second-writer", fault=True, area="reconstruction")
class SecondWriter(Step):
    """Another process resumes a loaded thread. If it may, each of the two then takes a turn."""

    thread: int = thread_choice()

    def run(self, runner: Runner) -> bool:
        thread = runner.thread(self.thread)
        with runner.rival(thread) as rival:
            if rival is None or not rival.resume(thread):
                return rival is not None
            rival.converse(thread)
        runner.converse(thread)
        runner.stop(None)
        return True


@step("overtaken", needs="concurrent-compaction", fault=True, area="checkpoints")
class Overtaken(Step):
    """Another process takes a turn while a compaction waits for its summary.

    The summary cannot cover that turn, so the store must keep the turn after it, or give up.
    """

    thread: int = thread_choice()

    def run(self, runner: Runner) -> bool:
        thread = runner.thread(self.thread)
        if not thread.saved or not all(state.history for state in thread.live):
            return False
        overtaken = runner.overtake(thread)
        runner.stop("kill")
        return overtaken
