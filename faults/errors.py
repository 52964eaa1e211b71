"""A disk that fills up, and later has room again."""

from rollcheck.faults.deaths import inject
from rollcheck.model.calls import Strike
from rollcheck.model.step import Step, choice, operation, step
from rollcheck.stateful_tests.running.runner import Runner


@step("full-disk", needs="io-errors", fault=True, area="checkpoints projection", weight=2)
class FullDisk(Step):
    """Fail every commit of one operation, and every append once the log's last block is full."""

    during: Step | None = operation()
    room: int = choice(2, 0, rare=(5,))  # How many appends still fit.

    def run(self, runner: Runner) -> bool:
        commits = Strike("error", "db.commit", lasting=True)
        runner.injections.append(commits)
        try:
            appends = Strike("error", f"log.append#{self.room + 1}", lasting=True)
            fired = inject(runner, appends, self.during)
        finally:
            runner.injections.pop()
        fired |= commits in runner.fired
        runner.fired.discard(commits)
        return fired
