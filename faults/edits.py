"""Faults that change closed files. Each kills the process first."""

from rollcheck.faults import damage, foreign
from rollcheck.faults.storage.tears import torn
from rollcheck.model.claims import Policy
from rollcheck.model.runner import Edit, Runner
from rollcheck.model.step import Step, choice, step, thread_choice

REBUILT = "rebuilt projection"


def edit_log(
    runner: Runner, back: int, edit: Edit, damaging: bool = False, untold: bool = False
) -> bool:
    """Rewrite a thread's own log, unless `edit` returns None. Returns whether it did.

    Without `rollout` nothing says which file is whose, so each of the `line-logs` is edited.
    `damaging`: no crash can cause this, so a projection may stop where its policy says.
    `untold`: the edit changes the conversation, so only the log can say what is right.
    """
    thread = runner.pick(back)
    if thread is None or not thread.established:
        return False
    runner.stop("kill")
    return runner.edit(thread if "rollout" in runner.capabilities else None, edit, damaging, untold)


@step(
    "torn-line",
    needs="line-logs",
    fault=True,
    area="reconstruction",
    weight=2,
    cause="",
    words="kill the process, and leave the start of one more line in each log",
)
class TornLine(Step):
    """Kill the process, and leave the start of one more line at the end of each log."""

    cut: str = choice("half", "in-character")

    def run(self, runner: Runner) -> bool:
        def edit(data: bytes) -> bytes | None:
            last = data[data.rfind(b"\n", 0, -1) + 1 :]  # It stands for the next line.
            return data + torn(last, self.cut) if data.endswith(b"\n") else None

        runner.stop("kill")
        return runner.edit(None, edit, damaging=False, untold=False)


@step(
    "torn-tail",
    needs="rollout",
    fault=True,
    area="reconstruction",
    weight=2,
    cause="",
    words="kill the process, and leave part of one more record in the log",
)
class TornTail(Step):
    """Leave part of one more record at the end of the log."""

    thread: int = thread_choice()
    cut: str = choice("half", "in-character", "before-newline", "zeros")

    def run(self, runner: Runner) -> bool:
        return edit_log(runner, self.thread, lambda data: damage.with_torn_tail(data, self.cut))


@step(
    "duplicate",
    needs="rollout",
    fault=True,
    area="projection",
    weight=3,
    cause="duplicated record",
    words="kill the process, and append an event to the log again",
)
class Duplicate(Step):
    """Append a terminal or item event again: the newest, or one further `back`."""

    thread: int = thread_choice()
    event: str = choice("task_complete", "item_completed", "turn_aborted")
    back: int = choice(0, 1, rare=(2, 3, 5))
    repeated: bool = choice(False, True, words="under its old ordinal")

    def run(self, runner: Runner) -> bool:
        def edit(data: bytes) -> bytes | None:
            return damage.with_duplicate(data, self.event, self.back, self.repeated)

        return edit_log(runner, self.thread, edit, damaging=self.repeated)


@step(
    "junk-line",
    needs="rollout",
    fault=True,
    area="reconstruction",
    cause="foreign line",
    words="kill the process, and append a line that is no known record",
)
class JunkLine(Step):
    """Append a line that is no record, or a record from a newer release."""

    thread: int = thread_choice()
    junk: str = choice(
        "garbage", "unknown-record", rare=("unknown-event", "blank", "array"), needs="newer-records"
    )

    def run(self, runner: Runner) -> bool:
        return edit_log(runner, self.thread, lambda data: damage.with_junk(data, self.junk))


@step(
    "ordinal-gap",
    needs="rollout",
    fault=True,
    area="projection",
    cause="gap in the ordinals",
    words="kill the process, and append a record that skips ordinals",
)
class OrdinalGap(Step):
    """Append a record that skips ordinals, after bad lines that may explain some of them."""

    thread: int = thread_choice()
    gap: int = choice(1, 2, rare=(3,))
    bad_lines: int = choice(0, 1, rare=(2,))

    def run(self, runner: Runner) -> bool:
        def edit(data: bytes) -> bytes:
            for _ in range(self.bad_lines):
                data = damage.with_junk(data, "garbage")
            return damage.appended(data, *damage.METADATA, gap=self.gap)

        return edit_log(runner, self.thread, edit, damaging=True)


@step(
    "garble",
    needs="rollout projection-file",
    fault=True,
    area="projection",
    cause=REBUILT,
    words="kill the process, overwrite a record in the log, and delete the projection",
)
class Garble(Step):
    """Overwrite a usage record in the middle of the log, and delete the projection."""

    thread: int = thread_choice()
    back: int = choice(0, rare=(1, 2))

    def run(self, runner: Runner) -> bool:
        done = edit_log(runner, self.thread, lambda d: damage.garbled(d, self.back), damaging=True)
        if done:
            runner.delete_projection()
        return done

    def milder(self) -> list[Step]:
        return [DeleteProjection()]


# In no focused machine: after it, only the log can say what is right.
@step(
    "foreign-turn",
    needs="foreign-records",
    fault=True,
    area="",
    weight=4,
    cause="foreign turn",
    words="kill the process, and append a turn as another release would write it",
)
class ForeignTurn(Step):
    """Append a turn as another release or agent would write it, from a few unusual records."""

    thread: int = thread_choice()
    first: str = choice("legacy-checkpoint", "prompt", rare=tuple(foreign.PIECES))
    second: str = choice("prompt", rare=tuple(foreign.PIECES))
    third: str = choice("nothing", rare=tuple(foreign.PIECES))

    def run(self, runner: Runner) -> bool:
        def edit(data: bytes) -> bytes:
            return foreign.with_turn(data, (self.first, self.second, self.third))

        return edit_log(runner, self.thread, edit, untold=True)


@step(
    "stale-projection",
    needs="projection-file",
    fault=True,
    area="projection",
    cause=REBUILT,
    words="kill the process, and put back an older projection",
)
class StaleProjection(Step):
    """Put back the projection as it stood some steps ago."""

    back: int = choice(1, rare=(2, 3))

    def run(self, runner: Runner) -> bool:
        return runner.rewind_projection(self.back)

    def milder(self) -> list[Step]:
        return [DeleteProjection()]


@step(
    "delete-projection",
    needs="projection-file",
    fault=True,
    area="projection",
    cause=REBUILT,
    words="kill the process, and delete the projection",
)
class DeleteProjection(Step):
    """Delete the projection. With `ordinals`, the next process runs under that policy."""

    ordinals: Policy | None = choice(
        None, rare=("deferred", "tolerant", "strict"), needs="ordinal-policies"
    )

    def run(self, runner: Runner) -> None:
        runner.delete_projection(self.ordinals)
