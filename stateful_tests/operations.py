"""What users do. Each is a step, and those that are `strikable` can meet a fault."""

import re

from attrs import evolve

from rollcheck.model import calls
from rollcheck.model.conversation import Thread
from rollcheck.model.runner import Runner
from rollcheck.model.script import CONTENTS, CWDS, LONG, LONG_CWD, Ending
from rollcheck.model.step import Step, choice, operation, step, thread_choice

ODD_CONTENTS = [content for content in CONTENTS if content not in ("plain", *LONG)]
MESSAGES = ["cjk", "repeated", *ODD_CONTENTS]  # Two are favoured.
ODD_SUMMARIES = [each for each in ODD_CONTENTS if each not in ("repeated", "number", "empty")]
LONG_TEXT = "long text"
# What texts have in common, each with a pattern and the plainest class that has it.
FEATURES = {
    "non-ASCII text": (r"[^\0-\x7f]", "cjk"),
    "line breaks": (r"\n", "outer-spaces"),
    "quotes": (r'"', "quotes"),
    LONG_TEXT: (r"(?s).{200}", ""),
}
OVERFLOWS = {"tool": "which compacts part-way", "answer": "which fills the context window"}
DIRECTORY = dict.fromkeys(CWDS, ("change of directory",))
COMPACTION = dict.fromkeys(OVERFLOWS, ("compaction",))


def _features(content: str) -> list[str]:
    return [name for name, (text, _) in FEATURES.items() if re.search(text, CONTENTS[content])]


TEXTS = {each: [*_features(each), f"{each} text"] for each in ODD_CONTENTS}
TEXTS |= {each: _features(each) for each in ("cjk", "emoji")}
TEXT_FACTS = {fact for facts in TEXTS.values() for fact in facts}


def _plainer(content: str) -> list[str]:
    """So that a bug which many classes of text bring out is shrunk to one of them."""
    found = [FEATURES[name][1] for name in _features(content)]
    return [] if content in found else list(filter(None, found))


def _text(words: str, rare: list[str]) -> str:
    return choice("plain", rare=rare, needs="content:{}", alike=TEXTS, words=words)


def read_cold(runner: Runner, thread: Thread) -> None:
    """Resume it, and have its history shown: by a request, if there is no other way."""
    if runner.resume(thread) and "live" not in runner.capabilities:
        runner.converse(thread)


def _taken(outcome: calls.Outcome) -> bool:
    return outcome.status == "ok" or outcome.struck


@step("start", area="reconstruction", cause="", words="start a thread")
class Start(Step):
    """Start a thread, which becomes thread 0. If `remote`, the model's provider compacts it."""

    legacy: bool = choice(False, True, needs="legacy", words="in legacy history mode")
    remote: bool = choice(
        False, True, needs="remote-compaction", words="which the provider compacts"
    )

    def run(self, runner: Runner) -> None:
        runner.call(None, calls.Start(self.legacy, self.remote))


@step("turn", weight=8, cause="", words="take a turn")
class Turn(Step):
    """Send a message and let the model answer, after any tool calls.

    With `overflow`, the model reports usage past the limit: with a `tool` call, for a mid-turn
    compaction, or with its `answer`, for one before the next turn.
    """

    thread: int = thread_choice()
    prompt: str = _text("with {} text as the prompt", MESSAGES)
    answer: str = _text("with {} text as the answer", MESSAGES)
    tools: int = choice(0, rare=(1, 2), needs="tools", words="with {} tool call(s)")
    overflow: str | None = choice(
        None,
        None,
        "tool",
        rare=("answer",),
        needs="auto-compaction",
        alike=COMPACTION,
        words=OVERFLOWS,
    )
    ending: Ending = choice(
        "completed", rare=("interrupted", "failed"), needs="endings", words="which ends as {}"
    )
    cwd: str | None = choice(
        None, rare=CWDS, needs="settings", alike=DIRECTORY, words="in the directory {}"
    )
    floats: bool = choice(
        False, rare=(True,), needs="rate-limits", words="with a float in its rate limits"
    )
    phase: str | None = choice(None, rare=("final_answer", "commentary"), needs="phases")
    image: bool = choice(False, rare=(True,), needs="content:image", words="with an image")
    reasoning: bool = choice(False, rare=(True,), needs="reasoning", words="with reasoning")
    odd: str | None = choice(None, rare=("numeric-ids", "reused-ids"), needs="content:metadata")

    def run(self, runner: Runner) -> bool:
        options = self.changed()
        return _taken(runner.converse(runner.thread(options.pop("thread", 0)), **options))

    def shape(self) -> Step:
        overflow = self.overflow if self.overflow == "tool" else None
        return Turn(tools=min(self.tools, 1), overflow=overflow, cwd=self.cwd and CWDS[0])

    def milder(self) -> list[Step]:
        prompts = [evolve(self, prompt=each) for each in _plainer(self.prompt)]
        answers = [evolve(self, answer=each) for each in _plainer(self.answer)]
        long = LONG_TEXT in (*_features(self.prompt), *_features(self.answer))
        return [*prompts, *answers, *[LongTurn(self.thread, answer="100-kb")] * long]


@step(
    "long-turn",
    area="checkpoints",
    strikable=False,
    bulky=True,
    cause=LONG_TEXT,
    words="take a turn with a very long message",
)
class LongTurn(Step):
    """Send a message or get an answer of up to 100 kB, and perhaps compact it.

    A compaction keeps 80,000 bytes of prompts: `at-budget` fills that, and `over-budget` passes it.
    """

    thread: int = thread_choice()
    prompt: str = choice(LONG[0], rare=(*LONG[1:], "plain"), incidental=True)
    overflow: str | None = choice(
        None, "tool", needs="auto-compaction", alike=COMPACTION, words=OVERFLOWS
    )
    answer: str = choice("plain", rare=("100-kb",), incidental=True)
    odd: str | None = choice(
        None, rare=("long-output", "many-calls", "long-cwd"), needs="content:metadata"
    )

    def run(self, runner: Runner) -> bool:
        options = {"prompt": self.prompt, "answer": self.answer, "overflow": self.overflow}
        thread, cwd = runner.thread(self.thread), LONG_CWD if self.odd == "long-cwd" else None
        return _taken(runner.converse(thread, odd=self.odd, cwd=cwd, **options))

    def milder(self) -> list[Step]:
        return [Turn(self.thread, each, each) for each in ("cjk", "outer-spaces")]


@step(
    "compact",
    area="checkpoints reconstruction",
    weight=2,
    cause="compaction",
    words="compact the thread (after one turn, if it has none)",
)
class Compact(Step):
    """Ask for a compaction."""

    thread: int = thread_choice()
    summary: str = _text("with {} text in the summary", ODD_SUMMARIES)

    def run(self, runner: Runner) -> bool:
        thread = runner.thread(self.thread)
        if not all(state.history for state in thread.live):
            runner.spared().converse(thread)
        outcome = runner.converse(thread, prompt=None, answer=self.summary)
        return _taken(outcome) and bool(outcome.requests)

    def milder(self) -> list[Step]:
        return [evolve(self, summary=each) for each in _plainer(self.summary)]


@step("repeat", area="", strikable=False, bulky=True, cause="", words="repeat that")
class Repeat(Step):
    """Run an operation many times. One that is no turn has a plain turn before it each time."""

    during: Step | None = operation("turn", "compact", "fork", "start", "revert")
    times: int = choice(2, 6, rare=(3, 11), words="{} times in all")

    def round(self) -> list[Step]:
        during = self.during or Turn()
        return [during] if isinstance(during, Turn | LongTurn) else [Turn(), during]

    def run(self, runner: Runner) -> None:
        for each in self.round() * self.times:
            runner.run(each)

    def length_unrolled(self) -> int:
        return self.times * sum(each.length_unrolled() for each in self.round())


@step(
    "go-back",
    area="reconstruction",
    weight=2,
    strikable=False,
    cause="",
    words="open an older thread",
)
class GoBack(Step):
    """Open an older thread, which becomes thread 0."""

    thread: int = choice(1, 1, rare=(2, 3))

    def run(self, runner: Runner) -> bool:
        if runner.pick(self.thread) is runner.pick(0):
            return False
        runner.renew(runner.thread(self.thread))
        return True


@step("delete", needs="delete", area="reconstruction", words="delete a thread")
class Delete(Step):
    """Delete a thread, by default the one before the newest, which may be its fork."""

    thread: int = choice(1, 0, rare=(2,))

    def run(self, runner: Runner) -> bool:
        thread = runner.thread(self.thread)
        if not (thread.established and _taken(runner.call(thread, calls.Delete(thread.ref)))):
            return False
        runner.see_threads()
        return True


@step("archive", needs="archive", area="reconstruction", words="archive a thread")
class Archive(Step):
    """Archive a thread. The next step that needs it brings it back."""

    thread: int = choice(1, 0, rare=(2,))

    def run(self, runner: Runner) -> bool:
        thread = runner.thread(self.thread)
        return thread.established and _taken(runner.call(thread, calls.Archive(thread.ref)))


@step("restart", cause="", words="exit, and resume the thread in a new process")
class Restart(Step):
    """Exit cleanly, then resume a thread in a new process."""

    thread: int = thread_choice()

    def run(self, runner: Runner) -> bool:
        runner.stop(None)
        thread = runner.pick(self.thread)
        return thread is not None and runner.resume(thread)


@step("exit", weight=0, words="exit")
class Exit(Step):
    """Exit cleanly, as a call that a fault can strike."""

    def run(self, runner: Runner) -> None:
        runner.thread(0)
        runner.call(None, calls.Exit())
        runner.stop("kill")


@step("fork", needs="fork", area="reconstruction", words="fork the thread")
class Fork(Step):
    """Fork a thread, without its last `drop` turns. The fork becomes thread 0."""

    thread: int = thread_choice()
    drop: int = choice(0, rare=(1, 2), needs="fork-at-turn", words="without its last {} turn(s)")
    subagent: bool = choice(False, rare=(True,), needs="subagents", words="as a subagent")

    def run(self, runner: Runner) -> bool:
        thread = runner.thread(self.thread)
        ended = thread.ended_turns()
        if not ended:
            return False
        subagent = self.subagent and not thread.legacy
        through = None
        if self.drop and not (thread.legacy or subagent):
            through = ended[max(len(ended) - 1 - self.drop, 0)]
        runner.call(thread, calls.Fork(thread.ref, through, subagent))
        return True

    def milder(self) -> list[Step]:
        return [Start()]


@step("revert", needs="undo", area="reconstruction", weight=2, words="undo the last turn")
class Revert(Step):
    """Remove a thread's last turns: by revert or, in a legacy thread, by rollback."""

    thread: int = thread_choice()
    turns: int = choice(1, 1, rare=(2, 3), words="{} turns in all")

    def run(self, runner: Runner) -> bool:
        thread = runner.thread(self.thread)
        ended = thread.ended_turns()
        if thread.legacy:
            prompted = all(any(turn.user for turn in state.turns) for state in thread.live)
            if not prompted or "rollback" not in runner.capabilities:
                return False
            runner.call(thread, calls.RollBack(thread.ref, self.turns))
        elif not ended or "revert" not in runner.capabilities:
            return False
        else:
            runner.call(thread, calls.Revert(thread.ref, ended[max(len(ended) - self.turns, 0)]))
        return True

    def milder(self) -> list[Step]:
        """Both leave a thread that goes on from part of an older one."""
        return [Fork(self.thread)]


@step(
    "absent-turn",
    needs="rollout revert fork-at-turn",
    area="",
    strikable=False,
    words="revert at a turn that the thread no longer holds",
)
class AbsentTurn(Step):
    """Revert or `fork` at a turn that an earlier revert or fork left behind. It must be refused."""

    thread: int = thread_choice()
    fork: bool = choice(False, True)

    def run(self, runner: Runner) -> bool:
        thread = runner.thread(self.thread)
        if (turn := thread.absent_turn()) is None:
            return False
        call = calls.Fork(thread.ref, turn) if self.fork else calls.Revert(thread.ref, turn)
        runner.call(thread, calls.Misdirected(thread.ref, call))
        return True


@step(
    "inspect",
    needs="clone",
    area="",
    strikable=False,
    cause="",
    words="copy the storage, and resume the thread from the copy",
)
class Inspect(Step):
    """Copy the storage while the process goes on, and resume a thread from the copy."""

    thread: int = thread_choice()

    def run(self, runner: Runner) -> bool:
        def check(copy: Runner) -> None:
            if thread := copy.pick(self.thread):
                read_cold(copy, thread)

        if runner.pick(self.thread) is None:
            return False
        runner.on_copy(check)
        return True


@step(
    "page",
    needs="listing paging",
    area="projection",
    strikable=False,
    words="read the listing in small pages",
)
class Page(Step):
    """Read a thread's listing in small pages, forwards and backwards."""

    thread: int = thread_choice()
    size: int = choice(1, rare=(2, 3))

    def run(self, runner: Runner) -> bool:
        thread = runner.thread(self.thread)
        return thread.listed and runner.read_pages(thread, self.size)


@step(
    "read-back",
    needs="rollout",
    weight=0,
    strikable=False,
    words="resume the thread, and take a turn",
)
class ReadBack(Step):
    """Resume the newest thread and run a turn: each message in its log must show exactly once."""

    def run(self, runner: Runner) -> bool:
        thread = runner.pick(0)
        if thread is None or not thread.established:
            return False
        runner.stop("kill")
        runner.read_back(thread)
        return True
