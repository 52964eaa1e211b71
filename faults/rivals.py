"""Two processes on one thread."""

from rollcheck.model import calls
from rollcheck.model.observations import Called
from rollcheck.model.step import Step, step
from rollcheck.stateful_tests.operations import thread_choice
from rollcheck.stateful_tests.running.runner import Runner


@step("second-writer", needs="second-writer", fault=True, area="reconstruction")
class SecondWriter(Step):
    """Another process resumes a loaded thread. If it may, each of the two then takes a turn."""

    thread: int = thread_choice()

    def run(self, runner: Runner) -> bool:
        thread = runner.thread(self.thread)
        if not thread.established or thread.behind or runner.site.may_exit:
            return False
        first, rival = runner.site, runner.site.rival()
        runner.strike()
        try:
            resume = calls.Resume(thread.ref)
            outcome = rival.call(resume)
            runner.observer.see_call(Called(thread, resume, outcome, rival=True))
            runner.verdict()
            if outcome.status != "ok":
                return True
            runner.site = runner.observer.site = rival
            runner.converse(thread)
        finally:
            runner.site = runner.observer.site = first
            rival.stop(None)
        # The first process need not see the other's turn until it resumes.
        with runner.observer.unjudged(), runner.observer.glancing():
            runner.converse(thread)
        thread.since = "second-writer"
        runner.stop(None)
        return True
