"""Names that stored scenarios and known-failure lists may hold, and that no longer do anything."""

from rollcheck.model.runner import Runner
from rollcheck.model.step import Argument, Step, step, thread_choice

RETIRED_INVARIANTS = ("failures-explained", "lines-read-by-the-rules", "misuse-declined")


class Retired(Step):
    def run(self, runner: Runner) -> bool:
        runner.miss(f"is the retired {self.name}")
        return False


@step("odd-line", fault=True, weight=0)
class OddLine(Retired):
    """Retired: it does nothing."""

    thread: int = thread_choice()
    line: str = Argument("text", ()).field("blank")


@step("misuse", fault=True, weight=0)
class Misuse(Retired):
    """Retired: it does nothing."""

    thread: int = thread_choice()
    header: str = Argument("text", ()).field("torn-header")
