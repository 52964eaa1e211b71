"""What users do."""

from functools import partial

from rollcheck.model import calls
from rollcheck.model.conversation import State
from rollcheck.model.observations import ListingSeen
from rollcheck.model.script import CONTENTS, DEFAULT_CWD, LONG, Ending
from rollcheck.model.step import Step, choice, step
from rollcheck.stateful_tests.running.recovery import read_cold
from rollcheck.stateful_tests.running.runner import Runner

CWDS = ("/work/b", DEFAULT_CWD)
ODD_CONTENTS = [content for content in CONTENTS if content not in ("plain", *LONG)]


def thread_choice() -> int:
    """A thread by age: 0 is the newest."""
    return choice(0, 0, 0, rare=(1, 2))


def _taken(outcome: calls.Outcome) -> bool:
    return outcome.status == "ok" or outcome.struck


@step("start", area="reconstruction projection")
class Start(Step):
    """Start a thread, which becomes thread 0."""

    legacy: bool = choice(False, True, needs="legacy")

    def run(self, runner: Runner) -> None:
        runner.start(self.legacy)


@step("turn", weight=8)
class Turn(Step):
    """Send a message and let the model answer, after any tool calls.

    With `overflow`, the model reports usage past the limit: with a `tool` call, for a mid-turn
    compaction, or with its `answer`, for one before the next turn.
    """

    thread: int = thread_choice()
    prompt: str = choice("plain", rare=["cjk", *ODD_CONTENTS], needs="content:{}")
    answer: str = choice("plain", rare=["cjk", *ODD_CONTENTS], needs="content:{}")
    tools: int = choice(0, rare=(1, 2), needs="tools")
    overflow: str | None = choice(None, None, "tool", rare=("answer",), needs="auto-compaction")
    ending: Ending = choice("completed", rare=("interrupted", "failed"), needs="endings")
    cwd: str | None = choice(None, rare=CWDS, needs="settings")
    floats: bool = choice(False, rare=(True,), needs="rate-limits")
    phase: str | None = choice(None, rare=("final_answer", "commentary"), needs="phases")

    def run(self, runner: Runner) -> bool:
        options = self.changed()
        return _taken(runner.converse(runner.thread(options.pop("thread", 0)), **options))

    def shape(self) -> Step:
        overflow = self.overflow if self.overflow == "tool" else None
        return Turn(tools=min(self.tools, 1), overflow=overflow, cwd=self.cwd and CWDS[0])


@step("long-turn", needs="content:over-budget", area="checkpoints")
class LongTurn(Step):
    """Send a message that fills or passes what a compaction keeps, and perhaps compact it."""

    thread: int = thread_choice()
    prompt: str = choice(LONG[0], rare=LONG[1:], needs="content:{}")
    overflow: str | None = choice(None, "tool", needs="auto-compaction")

    def run(self, runner: Runner) -> bool:
        thread = runner.thread(self.thread)
        return _taken(runner.converse(thread, prompt=self.prompt, overflow=self.overflow))

    def requires_itself(self) -> frozenset[str]:
        return super().requires_itself() - self.needs | {f"content:{self.prompt}"}


@step("compact", area="checkpoints reconstruction", weight=2)
class Compact(Step):
    """Ask for a compaction."""

    thread: int = thread_choice()

    def run(self, runner: Runner) -> bool:
        thread = runner.thread(self.thread)
        if not all(state.history for state in thread.live):
            with runner.shielded():
                runner.converse(thread)
        return _taken(outcome := runner.converse(thread, prompt=None)) and bool(outcome.requests)


@step("restart")
class Restart(Step):
    """Exit cleanly, then resume a thread in a new process."""

    thread: int = thread_choice()

    def run(self, runner: Runner) -> bool:
        runner.stop(None)
        thread = runner.pick(self.thread)
        return thread is not None and runner.resume(thread)


@step("exit", weight=0)
class Exit(Step):
    """Exit cleanly, as a call that a fault can strike."""

    def run(self, runner: Runner) -> None:
        runner.thread(0)
        runner.perform(None, calls.Exit(), lambda *_: None)
        runner.stop("kill")


@step("fork", needs="fork", area="reconstruction projection")
class Fork(Step):
    """Fork a thread, without its last `drop` turns. The fork becomes thread 0."""

    thread: int = thread_choice()
    drop: int = choice(0, rare=(1, 2), needs="fork-at-turn")
    subagent: bool = choice(False, rare=(True,), needs="subagents")

    def run(self, runner: Runner) -> bool:
        thread = runner.thread(self.thread)
        ended = thread.ended_turns()
        if not ended:
            return False
        subagent = self.subagent and not thread.legacy
        through = None
        if self.drop and not (thread.legacy or subagent):
            through = ended[max(len(ended) - 1 - self.drop, 0)]

        def inherited(state: State) -> State:
            if subagent:
                return state._replace(turns=())
            if through is None:
                return state
            # A store may give the fork today's setting, or the one at the fork point.
            return state.before(state.place(through) + 1)._replace(cwds=CWDS)

        runner.fork(thread, calls.Fork(thread.ref, through, subagent), inherited)
        return True


@step("revert", needs="undo", area="reconstruction projection", weight=2)
class Revert(Step):
    """Remove a thread's last turns: by revert or, in a legacy thread, by rollback."""

    thread: int = thread_choice()
    turns: int = choice(1, 1, rare=(2, 3))

    def run(self, runner: Runner) -> bool:
        thread = runner.thread(self.thread)
        ended = thread.ended_turns()
        if thread.legacy:
            prompted = all(any(turn.user for turn in state.turns) for state in thread.live)
            if not prompted or "rollback" not in runner.capabilities:
                return False
            call = calls.RollBack(thread.ref, self.turns)
            runner.undo(thread, call, lambda state: state.rolled_back(self.turns))
        elif not ended or "revert" not in runner.capabilities:
            return False
        else:
            before = ended[max(len(ended) - self.turns, 0)]
            revert = calls.Revert(thread.ref, before)
            runner.undo(thread, revert, lambda state: state.before(state.place(before)))
        return True


@step("inspect", needs="clone", area="checkpoints reconstruction")
class Inspect(Step):
    """Copy the storage while the process goes on, and resume a thread from the copy."""

    thread: int = thread_choice()

    def run(self, runner: Runner) -> bool:
        if not runner.threads:
            return False
        place = -1 - self.thread % len(runner.threads)
        runner.copies.keep_clone(runner, lambda twin: read_cold(twin, twin.threads[place]))
        return True


@step("page", needs="listing paging", area="projection")
class Page(Step):
    """Read a thread's listing in small pages, forwards and backwards."""

    thread: int = thread_choice()
    size: int = choice(1, rare=(2, 3))

    def run(self, runner: Runner) -> bool:
        thread = runner.thread(self.thread)
        if not thread.listed:
            return False
        listing = partial(runner.site.listing, thread.ref)
        whole, pagings = listing(), [listing(self.size, backwards) for backwards in (False, True)]
        if not thread.current and listing() != whole:  # A write that had failed landed meanwhile.
            return False
        for paged in pagings:
            runner.observer.see(ListingSeen(thread, paged, False, "pages", whole))
        runner.verdict()
        return True
