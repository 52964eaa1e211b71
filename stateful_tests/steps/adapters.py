"""Faults for stores behind the adapter protocol, whatever the format of their files."""

from typing import TYPE_CHECKING, cast

from rollcheck.faults.storage.tears import torn
from rollcheck.model.calls import Converse, Outcome, Resume
from rollcheck.model.script import Script, tokens_of
from rollcheck.model.step import Step, choice, step
from rollcheck.stateful_tests.operations import thread_choice
from rollcheck.stateful_tests.running.runner import Runner

if TYPE_CHECKING:
    from rollcheck.targets.protocol.store import AdapterSite


@step("torn-line", needs="line-logs", fault=True, area="reconstruction", weight=2)
class TornLine(Step):
    """Kill the process, and leave the start of one more line at the end of each log."""

    cut: str = choice("half", "in-character")

    def run(self, runner: Runner) -> bool:
        runner.stop("kill")
        done = False
        for path in runner.site.line_logs():
            data = path.read_bytes()
            if data.endswith(b"\n"):  # The last line again stands for the next one.
                path.write_bytes(data + torn(data[data.rfind(b"\n", 0, -1) + 1 :], self.cut))
                done = True
        runner.observer.note("tear the logs")
        return done


@step("overtaken", needs="concurrent-compaction", fault=True, area="checkpoints")
class Overtaken(Step):
    """Another process takes a turn while a compaction waits for its summary.

    The summary cannot cover that turn, so the store must keep the turn after it, or give up.
    """

    thread: int = thread_choice()

    def run(self, runner: Runner) -> bool:
        thread, site = runner.thread(self.thread), cast("AdapterSite", runner.site)
        if not thread.established or thread.behind or not all(s.history for s in thread.live):
            return False
        runner.turns += 2
        compaction, turn = Script(runner.turns - 1, prompt=None), Script(runner.turns)
        overtaking: list[Outcome] = []
        rival = site.rival()

        def overtake() -> None:
            if not overtaking and rival.call(Resume(thread.ref)).status == "ok":
                overtaking.append(rival.call(Converse(thread.ref, turn)))

        site.meanwhile = overtake
        try:
            outcome = site.call(Converse(thread.ref, compaction))
        finally:
            site.meanwhile = None
            rival.stop(None)
        runner.observer.note("compact, with a second writer's turn before the summary")
        runner.observer.forget_view(thread)
        order = [(compaction, outcome), *((turn, answer) for answer in overtaking)]
        if any(f"u{turn.number}" in tokens_of(each.view.items) for each in outcome.requests):
            order.reverse()  # It noticed the turn, and asked again.
        for script, answer in order:
            abandoned = thread.live if script is compaction else []
            runner.observer.expect(script, answer)
            list(thread.converse(script, answer))
            thread.live = thread.live + abandoned
        if any(answer.status == "ok" and answer.saved for answer in overtaking):
            thread.acknowledge()
        thread.since = "second-writer"
        runner.stop("kill")
        return bool(overtaking)
