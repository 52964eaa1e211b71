"""The steps of a case that `audit --case` cuts from a real log. No driver generates them."""

import attrs

from rollcheck.faults import sketches
from rollcheck.faults.damage import records_of
from rollcheck.faults.edits import edit_log
from rollcheck.impl.wire import is_boundary
from rollcheck.model import calls
from rollcheck.model.codex.records import Record
from rollcheck.model.codex.rollout import Rollout
from rollcheck.model.results import Breach
from rollcheck.model.script import TOKEN, Script, tokens_of
from rollcheck.model.step import Step, choice, step
from rollcheck.stateful_tests.running.runner import Runner
from rollcheck.targets.rollouts import item_of, shown

PROBE = Script(sketches.FIRST_TOKEN - 1)


@step("log-line", needs="rollout", weight=0)
class LogLine(Step):
    """Append a line with no content to the newest thread's closed log."""

    kind: str = choice("other", rare=sketches.KINDS[1:])
    skip: int = choice(0)
    back: int = choice(0)
    unnumbered: bool = choice(False, True)
    again: bool = choice(False, True)
    flaw: str | None = choice(None, rare=sketches.FLAWS)

    def run(self, runner: Runner) -> bool:
        sketch = sketches.Sketch(*attrs.astuple(self))
        return edit_log(runner, 0, lambda data: sketches.with_sketch(data, sketch), True, True)


@step("read-back", needs="rollout", weight=0)
class ReadBack(Step):
    """Resume the newest thread and run a turn: each message in its log must show exactly once."""

    def run(self, runner: Runner) -> bool:
        thread, site = runner.pick(0), runner.site
        if thread is None or not thread.established:
            return False
        runner.stop("kill")
        runner.forget(thread)  # From here on the log says what is right, not the conversation.
        logs = site.logs(thread.ref)
        data = b"".join(log.data[: log.end] for log in logs).replace(sketches.SURROGATE, b"text")
        records = records_of(data)

        def check(invariant: str, expected: object, observed: object) -> None:
            runner.observer.checked.append(invariant)
            if expected != observed:
                runner.observer.breaches.append(Breach.of(invariant, expected, observed))
            runner.verdict()

        outcome = site.call(calls.Resume(thread.ref))
        if outcome.status == "ok":
            outcome = site.call(calls.Converse(thread.ref, PROBE))
        check("thread-resumes", "ok", "ok" if outcome.requests else outcome.message)
        sent = tokens_of(outcome.requests[0].view.items)
        check("resume-equals-live", (*_history(records), f"u{PROBE.number}"), sent)
        if "listing" in runner.capabilities and not thread.legacy:
            listed = [token for turn in site.listing(thread.ref) for token in turn.tokens]
            probe = f"u{PROBE.number}", f"a{PROBE.number}"
            check("listing-as-told", sorted({*_listed(records), *probe}), sorted(listed))
        return True


def _history(records: list[Record]) -> list[str]:
    rollout = Rollout(records[0].payload, is_boundary)
    for record in records:
        rollout.feed(record)
    return list(dict.fromkeys(tokens_of(map(item_of, rollout.restored().history))))


def _listed(records: list[Record]) -> list[str]:
    """An item is listed under its turn, so it needs one."""
    events = ("task_started", "task_complete", "turn_aborted")
    turns = {record.payload.get("turn_id") for record in records if record.kind in events}
    items = (r.payload for r in records if r.kind == "item_completed")
    found = (TOKEN.match(shown(each["item"])[1]) for each in items if each["turn_id"] in turns)
    return [match[1] for match in found if match]
