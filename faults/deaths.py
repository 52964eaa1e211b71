"""Faults that strike while an operation runs. They nest, for two faults in one call."""

from typing import Any

from attrs import evolve

from rollcheck.faults.storage.durability import UNSYNCED
from rollcheck.faults.storage.tears import CUTS
from rollcheck.model.calls import END, Contest, Injection, Strike, met
from rollcheck.model.script import Mishap
from rollcheck.model.step import SWEEP, Step, choice, operation, point, step
from rollcheck.stateful_tests.operations import Compact, Turn
from rollcheck.stateful_tests.running.runner import Runner


def inject(runner: Runner, injection: Injection, during: Step | None) -> bool:
    """Run a step with a fault on its call. Returns whether the fault fired."""
    runner.injections.append(injection)
    try:
        runner.run_nested(during or Turn())
    finally:
        runner.injections.pop()
    fired = injection in runner.fired
    runner.fired.discard(injection)
    if isinstance(injection, Strike) and not fired:
        runner.missed = injection.at
    return fired


def die(runner: Runner, strike: Strike, during: Step | None) -> bool:
    """With no point, the death follows the reply. So it does if the call never reaches its point.

    Returns whether it struck as written.
    """
    if (during or strike.at) and inject(runner, evolve(strike, at=strike.at or END), during):
        return True
    runner.stop(strike.death, strike.unsynced)
    runner.strike(strike.effect)
    return not (during or strike.at)


def cut_choice() -> str:
    """How much of the write lands, if the point is an append."""
    return choice(CUTS[0], CUTS[1], rare=CUTS[2:])


@step("kill", fault=True)
class Kill(Step):
    """SIGKILL the process while it is idle."""

    def run(self, runner: Runner) -> None:
        runner.stop("kill")


@step("crash", needs="crash-points", fault=True, weight=3)
class Crash(Step):
    """SIGKILL the process at an await point."""

    during: Step | None = operation()
    at: str = point()
    cut: str = cut_choice()

    def run(self, runner: Runner) -> bool:
        return die(runner, Strike("kill", self.at, self.cut), self.during)


@step("power-loss", needs="power-loss", fault=True, area="reconstruction projection", weight=2)
class PowerLoss(Step):
    """Cut the power at an await point. What was not synced is lost, kept in part, or zeroed."""

    during: Step | None = operation()
    at: str = point()
    cut: str = cut_choice()
    unsynced: str = choice(UNSYNCED[0], rare=UNSYNCED[1:])

    def run(self, runner: Runner) -> bool:
        strike = Strike("power-loss", self.at, self.cut, self.unsynced)
        return die(runner, strike, self.during)

    def milder(self) -> list[Step]:
        return [Crash(self.during, self.at, self.cut)]


@step(SWEEP, needs="images", fault=True)
class Sweep(Step):
    """Run an operation once, and check every image that a kill or power loss in it could leave."""

    during: Step | None = operation()

    def run(self, runner: Runner) -> bool:
        """It counts only once an image has been checked."""
        runner.sweeping = True
        try:
            runner.run_nested(self.during or Turn())
        finally:
            runner.sweeping = False
        return False

    def narrowed(self, strike: Strike) -> Step:
        """The single crash that leaves one of the images."""
        during = self.during or Turn()
        if strike.effect == "power-loss":
            return PowerLoss(during, strike.at, strike.cut, strike.unsynced)
        return Crash(during, strike.at, strike.cut)


@step("cancel", needs="cancel", fault=True, area="checkpoints", weight=2)
class Cancel(Step):
    """Cancel the operation's task at an await point."""

    during: Step | None = operation()
    at: str = point()
    cut: str = choice(CUTS[0], rare=("whole",), needs="short-writes")

    def run(self, runner: Runner) -> bool:
        return inject(runner, Strike("cancel", self.at, self.cut), self.during)


@step("io-error", needs="io-errors", fault=True, area="checkpoints projection", weight=2)
class IoError(Step):
    """Fail an await point. If `lasting`, every later one of its kind fails until the call ends."""

    during: Step | None = operation()
    at: str = point()
    lasting: bool = choice(False, True)

    def run(self, runner: Runner) -> bool:
        return inject(runner, Strike("error", self.at, lasting=self.lasting), self.during)


@step("short-write", needs="short-writes", fault=True, area="checkpoints reconstruction", weight=2)
class ShortWrite(Step):
    """Let an append land in part and fail, as on a full disk. The process lives on."""

    during: Step | None = operation()
    at: str = point("log.append")
    cut: str = choice("half", "before-newline", rare=("in-character", "whole"))
    lasting: bool = choice(False, True)

    def run(self, runner: Runner) -> bool:
        return inject(runner, Strike("error", self.at, self.cut, lasting=self.lasting), self.during)

    def milder(self) -> list[Step]:
        return [IoError(self.during, self.at, self.lasting)]


@step("race", needs="races", fault=True, area="projection", weight=2)
class Race(Step):
    """Run more projectors beside an operation. Tasks take turns, for `first` and `then` awaits."""

    during: Step | None = operation()
    projectors: int = choice(1, rare=(2,))
    first: int = choice(1, 3, rare=(2, 4, 5, 6, 7, 9, 13))
    then: int = choice(1, 4, 4, rare=(2, 3, 5, 6, 7, 9, 13))

    def run(self, runner: Runner) -> bool:
        return inject(runner, Contest(self.projectors, (self.first, self.then)), self.during)


def stumble(runner: Runner, mishap: Mishap, during: Any) -> bool:
    """Run a step with something wrong around its compaction. Returns whether it got that far."""
    during = during or Turn()
    if isinstance(during, Turn) and "auto-compaction" in runner.capabilities:
        during = evolve(during, overflow=during.overflow or "tool")
    runner.mishap, runner.outcome = mishap, None
    try:
        runner.run_nested(during)
    finally:
        runner.mishap = None
    return runner.outcome is not None and met(mishap, runner.outcome)


@step("summary-fails", needs="summary-errors", fault=True, area="checkpoints")
class SummaryFails(Step):
    """The request for a summary fails."""

    during: Step | None = operation("compact", "turn")

    def run(self, runner: Runner) -> bool:
        return stumble(runner, "summary-fails", self.during)

    def milder(self) -> list[Step]:
        return [Compact()]


@step("hook-stop", needs="hooks", fault=True, area="checkpoints")
class HookStop(Step):
    """A hook stops the turn, before or after its compaction."""

    during: Step | None = operation("compact", "turn")
    hook: Mishap = choice("pre_compact", "post_compact")

    def run(self, runner: Runner) -> bool:
        return stumble(runner, self.hook, self.during)

    def milder(self) -> list[Step]:
        return [Compact()]
