"""A disk that fills up, and later has room again."""

from rollcheck.model.calls import Strike
from rollcheck.stateful_tests.runner import Runner
from rollcheck.stateful_tests.step import Step, operation, step
from rollcheck.stateful_tests.steps.strikes import inject


@step("full-disk", needs="io-errors", fault=True, area="checkpoints projection", weight=2)
class FullDisk(Step):
    """Fail every append and every commit of one operation."""

    during: Step | None = operation()

    def run(self, runner: Runner) -> bool:
        commits = Strike("error", "db.commit", lasting=True)
        runner.injections.append(commits)
        try:
            fired = inject(runner, Strike("error", "log.append", lasting=True), self.during)
        finally:
            runner.injections.pop()
        fired |= commits in runner.fired
        runner.fired.discard(commits)
        return fired
