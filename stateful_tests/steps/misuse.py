"""Input that a store must decline or read with care."""

from rollcheck.faults import damage, oddities
from rollcheck.faults.edits import edit_log
from rollcheck.model import calls
from rollcheck.model.codex.observations import LineRead
from rollcheck.model.observations import MisuseSeen
from rollcheck.model.step import Step, choice, step
from rollcheck.stateful_tests.operations import thread_choice
from rollcheck.stateful_tests.running.runner import Runner

LINES, BREAKS = list(oddities.LINES), list(oddities.BREAKS)
ABSENT = "00000000-0000-7000-8000-ffffffffffff"


@step("odd-line", needs="foreign-records decoder", fault=True, area="")
class OddLine(Step):
    """Show the reader some lines at the edge of the wire format, and append one."""

    thread: int = thread_choice()
    line: str = choice(LINES[0], rare=LINES[1:])

    def run(self, runner: Runner) -> bool:
        runner.strike()
        for each in oddities.LINES.values():
            runner.observer.see(LineRead(each.expected, runner.site.decode(each.encoded(7))))
        runner.verdict()
        odd = oddities.LINES[self.line]

        def edit(data: bytes) -> bytes:
            return damage.terminated(data) + odd.encoded(damage.next_ordinal(data)) + b"\n"

        return edit_log(runner, self.thread, edit, damaging=True, untold=True)


@step("misuse", needs="misuse", fault=True, area="")
class Misuse(Step):
    """Make calls that cannot be served, and resume a copy of a fork whose header is broken."""

    thread: int = thread_choice()
    header: str = choice(BREAKS[0], rare=BREAKS[1:])

    def run(self, runner: Runner) -> bool:
        thread = runner.thread(self.thread)
        if thread.behind or thread.damaged:
            return False
        ref, site = thread.ref, runner.site
        wrong: list[tuple[calls.Call, str]] = [
            (calls.Resume(ABSENT), ABSENT),
            (calls.RollBack(ref, 0 if thread.legacy else 1), "legacy"),
            (
                calls.Revert(ref, "absent"),
                "legacy" if thread.legacy else "absent has no recorded start",
            ),
        ]
        if not thread.legacy:
            wrong.append((calls.Fork(ref, "absent"), "absent has no recorded end"))
        runner.strike()
        for call, mention in wrong:
            runner.observer.see(MisuseSeen(site.call(call), mention))
        runner.verdict()

        def break_header(twin: Runner) -> None:
            copy = twin.site
            copy.call(calls.Resume(ref))
            if fork := copy.call(calls.Fork(ref)).thread:
                copy.stop("kill")
                (edit, mention), log = oddities.BREAKS[self.header], copy.logs(fork)[-1]
                copy.write_log(log.name, edit(log.data))
                twin.observer.see(MisuseSeen(copy.call(calls.Resume(fork)), mention))
                twin.verdict()

        if not thread.legacy:
            runner.copies.keep_clone(runner, break_header)
        return True
