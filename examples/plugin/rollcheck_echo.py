"""A fault: a file-syncing tool appends the model's last answer a second time."""

from rollcheck.extend import Runner, Step, damage, edit_log, step, thread_choice


@step("echo", needs="rollout", fault=True)
class Echo(Step):
    """Append the last answer again, under a fresh ordinal."""

    thread: int = thread_choice()

    def run(self, runner: Runner) -> bool:
        def edit(data: bytes) -> bytes | None:
            answers = [r for r in damage.records_of(data) if r.payload.get("role") == "assistant"]
            return damage.appended(data, "response_item", answers[-1].payload) if answers else None

        return edit_log(runner, self.thread, edit)
