"""Faults that end the process."""

from attrs import evolve

from rollcheck.faults.errors import inject
from rollcheck.faults.storage.durability import UNSYNCED
from rollcheck.faults.storage.tears import CUTS
from rollcheck.model import phrases
from rollcheck.model.calls import END, EveryCrash, Strike
from rollcheck.model.runner import Runner
from rollcheck.model.step import Step, choice, operation, point, step


def die(runner: Runner, strike: Strike, during: Step | None) -> bool:
    """With no point, the death follows the reply. So it does if the call never reaches its point.

    Returns whether it struck as written.
    """
    if (during or strike.at) and inject(runner, evolve(strike, at=strike.at or END), during):
        return True
    runner.stop(strike.death, strike.unsynced)
    runner.blame(strike.effect)
    return not (during or strike.at)


def cut_choice() -> str:
    """How much of the write lands, if the point is an append."""
    return choice(CUTS[0], CUTS[1], rare=CUTS[2:], words=phrases.CUTS)


@step("kill", fault=True, area="reconstruction", cause="", words="kill the idle process")
class Kill(Step):
    """SIGKILL the process while it is idle."""

    def run(self, runner: Runner) -> None:
        runner.stop("kill")


@step(
    "crash",
    needs="crash-points",
    fault=True,
    weight=3,
    deadly=True,
    cause="",
    words="kill the process",
)
class Crash(Step):
    """SIGKILL the process at an await point."""

    during: Step | None = operation()
    at: str = point()
    cut: str = cut_choice()

    def run(self, runner: Runner) -> bool:
        return die(runner, Strike("kill", self.at, self.cut), self.during)


@step(
    "power-loss",
    needs="power-loss",
    fault=True,
    area="reconstruction",
    weight=2,
    deadly=True,
    cause="power cut",
    words="cut the power",
)
class PowerLoss(Step):
    """Cut the power at an await point. What was not synced is lost, kept in part, or zeroed."""

    during: Step | None = operation()
    at: str = point()
    cut: str = cut_choice()
    unsynced: str = choice(UNSYNCED[0], rare=UNSYNCED[1:], words=phrases.UNSYNCED)

    def run(self, runner: Runner) -> bool:
        strike = Strike("power-loss", self.at, self.cut, self.unsynced)
        return die(runner, strike, self.during)

    def milder(self) -> list[Step]:
        return [Crash(self.during, self.at, self.cut)]


@step(
    "crash-sweep",
    needs="images",
    fault=True,
    deadly=True,
    cause="",
    words="try a crash at each of its points",
)
class Sweep(Step):
    """Run an operation once, and check every image that a kill or power loss in it could leave."""

    during: Step | None = operation()

    def run(self, runner: Runner) -> bool:
        """It counts only once an image has been checked."""
        inject(runner, EveryCrash(), self.during)
        return False

    def narrowed(self, strike: Strike) -> Step:
        """The single crash that leaves one of the images."""
        if strike.effect == "power-loss":
            return PowerLoss(self.during, strike.at, strike.cut, strike.unsynced)
        return Crash(self.during, strike.at, strike.cut)
