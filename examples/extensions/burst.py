"""A step: several turns in a row, to reach long histories sooner."""

from rollcheck.extend import Runner, Step, choice, step, thread_choice


@step("burst")
class Burst(Step):
    """Take several plain turns."""

    thread: int = thread_choice()
    turns: int = choice(2, rare=(5,))

    def run(self, runner: Runner) -> None:
        for _ in range(self.turns):
            runner.converse(runner.thread(self.thread))
