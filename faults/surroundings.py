"""Steps that change what a store runs under, for the rest of a scenario."""

from functools import partial

from rollcheck.faults.errors import inject
from rollcheck.model.calls import Interlude
from rollcheck.model.runner import Runner
from rollcheck.model.step import Step, choice, step

# More than a day, so that the date changes too.
SECONDS_BACK = 90_000


# Bulky, since a program that runs under libfaketime cannot be forked and so starts slowly.
@step(
    "clock",
    needs="clock",
    fault=True,
    area="reconstruction",
    bulky=True,
    cause="change of the clock",
    words="change the clock",
)
class SetClock(Step):
    """The wall clock steps back by 25 hours or stands still: now, or in the middle of a turn."""

    how: str = choice("back", "still", words="so that it stands {}")
    mid_turn: bool = choice(False, rare=(True,), needs="model", words="in the middle of a turn")

    def run(self, runner: Runner) -> bool:
        change = partial(runner.set_clock, SECONDS_BACK * (self.how == "back"), self.how == "still")
        if self.mid_turn:
            runner.set_clock(0, still=False)
            return inject(runner, Interlude("model.respond", change), None)
        change()
        return True


@step(
    "block-size",
    needs="block-size",
    area="",
    strikable=False,
    words="have logs read in blocks of another size",
)
class BlockSize(Step):
    """Have logs read in blocks of the store's `own` size, or of so many bytes. Else it is 4096."""

    size: str = choice("own", rare=("4096", "512", "97"))

    def run(self, runner: Runner) -> None:
        runner.set_block_size(None if self.size == "own" else int(self.size))
