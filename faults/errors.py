"""Faults that make a part of a call fail, and that the process lives through."""

from rollcheck.faults.storage.tears import CUTS
from rollcheck.model import phrases
from rollcheck.model.calls import Fault, Overlapping, Strike
from rollcheck.model.runner import Runner
from rollcheck.model.script import Mishap
from rollcheck.model.step import Step, choice, operation, point, step

IO_ERROR = "I/O error"
LASTING = "and at each later one"


def inject(runner: Runner, fault: Fault, during: Step | None) -> bool:
    """Run a step with one more fault on its calls. Returns whether the fault struck."""
    struck = runner.under(fault)
    struck.run(during)
    if isinstance(fault, Strike | Overlapping) and not struck.fired:
        runner.miss(f"never reached {fault.at or 'a point'}")
    return struck.fired


@step(
    "cancel",
    needs="cancel",
    fault=True,
    area="checkpoints",
    weight=2,
    cause="cancellation",
    words="cancel it",
)
class Cancel(Step):
    """Cancel the operation's task at an await point."""

    during: Step | None = operation()
    at: str = point()
    cut: str = choice(CUTS[0], rare=("whole",), needs="short-writes", words=phrases.CUTS)

    def run(self, runner: Runner) -> bool:
        return inject(runner, Strike("cancel", self.at, self.cut), self.during)


@step(
    "io-error",
    needs="io-errors",
    fault=True,
    area="checkpoints",
    weight=2,
    cause=IO_ERROR,
    words="give it an I/O error",
)
class IoError(Step):
    """Fail an await point. If `lasting`, every later one of its kind fails until the step ends."""

    during: Step | None = operation()
    at: str = point()
    lasting: bool = choice(False, True, words=LASTING)

    def run(self, runner: Runner) -> bool:
        return inject(runner, Strike("error", self.at, lasting=self.lasting), self.during)


@step(
    "short-write",
    needs="short-writes",
    fault=True,
    area="checkpoints",
    weight=2,
    cause=IO_ERROR,
    words="fill the disk",
)
class ShortWrite(Step):
    """Let an append land in part and fail, as on a full disk. The process lives on."""

    during: Step | None = operation()
    at: str = point("log.append")
    cut: str = choice("half", "before-newline", rare=("in-character", "whole"), words=phrases.CUTS)
    lasting: bool = choice(False, True, words=LASTING)

    def run(self, runner: Runner) -> bool:
        return inject(runner, Strike("error", self.at, self.cut, lasting=self.lasting), self.during)

    def milder(self) -> list[Step]:
        return [IoError(self.during, self.at, self.lasting)]


@step(
    "full-disk",
    needs="io-errors",
    fault=True,
    area="checkpoints",
    weight=2,
    cause=IO_ERROR,
    words="keep the disk full while it runs",
)
class FullDisk(Step):
    """Fail every commit of one operation, and every append once the log's last block is full."""

    during: Step | None = operation()
    room: int = choice(2, 0, rare=(5,), words="with room for {} appends")

    def run(self, runner: Runner) -> bool:
        full = runner.under(Strike("error", "db.commit", lasting=True))
        appends = Strike("error", f"log.append#{self.room + 1}", lasting=True)
        return inject(full, appends, self.during) or full.fired

    def milder(self) -> list[Step]:
        return [IoError(self.during, at, lasting=True) for at in ("log.append", "db.commit")]


@step(
    "summary-fails",
    needs="summary-errors",
    fault=True,
    area="checkpoints",
    cause="failed summary",
    words="fail its request for a summary",
)
class SummaryFails(Step):
    """The request for a summary fails."""

    during: Step | None = operation("compact", "turn")

    def run(self, runner: Runner) -> bool:
        return inject(runner, "summary-fails", self.during)


@step(
    "hook-stop",
    needs="hooks",
    fault=True,
    area="checkpoints",
    cause="stop by a hook",
    words="have a hook stop its compaction",
)
class HookStop(Step):
    """A hook stops the turn, before or after its compaction."""

    during: Step | None = operation("compact", "turn")
    hook: Mishap = choice("pre_compact", "post_compact")

    def run(self, runner: Runner) -> bool:
        return inject(runner, self.hook, self.during)
