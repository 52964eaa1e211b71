"""Records what a replay saw, for reports."""

from rollcheck.faults.process import decode
from rollcheck.model import calls
from rollcheck.model.calls import ListedTurn, Rows
from rollcheck.model.conversation import Thread, Tokens
from rollcheck.model.observations import Called
from rollcheck.model.records import BAD
from rollcheck.model.results import Evidence, LogLine, Moment, plain
from rollcheck.stateful_tests.targets.base import Site

LOG_LINES_MAX = 200


class Recorder:
    def __init__(self, site: Site | None = None) -> None:
        self.site = site
        self.timeline: list[Moment] = []
        self.histories: dict[str, dict[str, list[str]]] = {}
        self.offsets: dict[str, int] = {}
        self.restarted: set[str] = set()
        self.thread: str | None = None  # The one last seen.

    def note(self, step: int | None, what: str) -> None:
        self.timeline.append(Moment(step, what, ""))

    def call(self, step: int | None, called: Called) -> None:
        call, outcome = called.call, called.outcome
        name = type(call).__name__.lower()
        if isinstance(call, calls.Converse):
            name = f"{'compact' if call.script.prompt is None else 'turn'} {call.script.number}"
        answer = [outcome.ending or outcome.status, "" if outcome.saved else "not saved"]
        words = ", ".join(filter(None, [*answer, plain(outcome.message)]))
        who = "second writer: " if called.rival else ""
        self.timeline.append(Moment(step, who + name, words, list(outcome.points)))
        if called.thread:
            self.thread = called.thread.ref
            if isinstance(call, calls.Resume):
                views = self.histories.setdefault(self.thread, {})
                if "resumed" in views:
                    views["live"] = views.pop("resumed")
                self.restarted.add(self.thread)

    def history(self, thread: Thread, tokens: Tokens, source: str = "read") -> None:
        self._keep(thread, "resumed" if thread.ref in self.restarted else "live", list(tokens))

    def listing(self, thread: Thread, listing: list[ListedTurn]) -> None:
        self._keep(thread, "projected", [token for turn in listing for token in turn.tokens])

    def _keep(self, thread: Thread, view: str, tokens: list[str]) -> None:
        self.thread = thread.ref
        self.histories.setdefault(thread.ref, {})[view] = tokens

    def rows(self, name: str, rows: Rows) -> None:
        self.offsets[name] = rows.position.offset if rows.position else 0

    def evidence(self, site: Site | None = None) -> Evidence:
        site = site or self.site
        assert site is not None
        logs = site.logs(self.thread) if self.thread and "rollout" in site.profile.features else []
        return Evidence(
            self.timeline,
            log_lines(logs[-1].data)[-LOG_LINES_MAX:] if logs else [],
            self.histories.get(self.thread or "", {}),
            site.stderr(),
        )


def log_lines(data: bytes) -> list[LogLine]:
    found: list[LogLine] = []
    offset, last = 0, None
    for line in data.removesuffix(b"\n").split(b"\n"):
        record, flaw = decode(line), None
        if record.kind == BAD:
            flaw = "bad" if record.ordinal is not None or line.endswith(b"?") else "torn"
        elif record.ordinal is not None and last is not None and record.ordinal != last + 1:
            flaw = "repeated" if record.ordinal <= last else "gap"
        last = last if record.ordinal is None else record.ordinal
        found.append(LogLine(offset, record.ordinal, record.kind, flaw, plain(line)))
        offset += len(line) + 1
    return found
