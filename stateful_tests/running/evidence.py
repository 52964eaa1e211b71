"""Records what a replay saw, for reports. Nothing here takes part in a verdict."""

from collections.abc import Iterator, Sequence

from rollcheck.faults.lines import classify, decode, seam
from rollcheck.model import calls
from rollcheck.model.codex.observations import RowsSeen
from rollcheck.model.codex.records import BAD, TERMINALS, Record
from rollcheck.model.conversation import Thread
from rollcheck.model.observations import Called, HistorySeen, ListingSeen
from rollcheck.model.records import plain
from rollcheck.model.results import Evidence, LogLine, Moment, Sighting
from rollcheck.model.script import TOKEN
from rollcheck.targets.store import Store

LOG_LINES_MAX = 200

Sizes = list[tuple[int, int]]  # Rising sizes of one file, each with the moment that reached it.


class Recorder:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.step: int | None = None  # The one under way.
        self.timeline: list[Moment] = []
        self.thread: str | None = None  # The one last seen.
        self.views: dict[str, dict[str, tuple[Sequence[str], Sighting]]] = {}  # By thread and view.
        self.restarted: set[str] = set()
        self.growth: dict[str, Sizes] = {}  # By file.
        self.offsets: dict[str, int] = {}  # Stored positions read since the last moment, by thread.

    def note(self, what: str) -> None:
        """Something that the harness did. Unlike a call, it has no answer."""
        self._add(Moment(self.step, what, ""))

    def see(self, seen: object) -> None:
        if isinstance(seen, Called):
            self._call(seen)
        elif isinstance(seen, HistorySeen):
            view = "resumed" if seen.thread.ref in self.restarted else "live"
            self._keep(seen.thread, view, seen.tokens, during=seen.source != "read")
        elif isinstance(seen, ListingSeen) and seen.source == "read":
            self._keep(seen.thread, "projected", [t for turn in seen.listing for t in turn.tokens])
        elif isinstance(seen, RowsSeen):
            self.offsets[seen.thread.ref] = seen.rows.position.offset if seen.rows.position else 0

    def _call(self, called: Called) -> None:
        call, outcome = called.call, called.outcome
        name = type(call).__name__.lower()
        if isinstance(call, calls.Converse):
            name = f"{'compact' if call.script.prompt is None else 'turn'} {call.script.number}"
        elif earlier := sum(each.call.partition(" ")[0] == name for each in self.timeline):
            name += "" if called.rival else f" #{earlier + 1}"  # Reports refer to calls by name.
        answer = [outcome.ending or outcome.status, "" if outcome.saved else "not saved"]
        words = ", ".join(filter(None, [*answer, plain(outcome.message)]))
        who = "second writer: " if called.rival else ""
        self.thread = outcome.thread or (called.thread.ref if called.thread else self.thread)
        if self.thread:
            views = self.views.setdefault(self.thread, {})
            if isinstance(call, calls.Resume) and not called.rival:
                if "resumed" in views:
                    views["live"] = views.pop("resumed")
                self.restarted.add(self.thread)
            elif isinstance(call, calls.Revert | calls.RollBack) and outcome.status != "refused":
                views.clear()  # They hold turns that were meant to go.
        self._add(Moment(self.step, who + name, words, list(outcome.points)))

    def evidence(self) -> Evidence:
        views = self.views.get(self.thread or "", {})
        evidence = Evidence(self.timeline, stderr=self.store.stderr())
        evidence.histories = {view: list(map(plain, tokens)) for view, (tokens, _) in views.items()}
        evidence.sightings = {view: sighting for view, (_, sighting) in views.items()}
        for name in self._logs([self.thread] if self.thread else []):
            data = self.store.storage.read(name)
            evidence.log = log_lines(data, self.growth.get(name, []))[-LOG_LINES_MAX:]
            evidence.offset_projected = self.offsets.get(self.thread or "")
        return evidence

    def _add(self, moment: Moment) -> None:
        self.offsets.clear()
        for name in self._logs(list(self.views)):
            size, growth = self.store.storage.size(name), self.growth.get(name, [])
            writer = next((at for reached, at in growth if reached >= size), len(self.timeline))
            self.growth[name] = [*(each for each in growth if each[0] < size), (size, writer)]
        self.timeline.append(moment)

    def _keep(self, thread: Thread, view: str, tokens: Sequence[str], during: bool = False) -> None:
        self.thread = thread.ref
        sighting = Sighting(len(self.timeline) - 1, during)
        self.views.setdefault(thread.ref, {})[view] = tokens, sighting

    def _logs(self, threads: list[str]) -> Iterator[str]:
        """Each thread's own file."""
        if "rollout" in self.store.claims.capabilities:
            files = self.store.files
            names = files.storage.names(files.rollouts)
            yield from filter(None, (files.own(thread, names) for thread in threads))


def log_lines(data: bytes, growth: Sequence[tuple[int, int]] = ()) -> list[LogLine]:
    found: list[LogLine] = []
    ended: set[tuple[str, str]] = set()
    offset, last = 0, None
    for line in data.removesuffix(b"\n").split(b"\n") if data else ():
        record, flaw, text = decode(line), None, plain(line)
        ending = ending_of(record)
        if record.kind == BAD:
            flaw = classify(line).flaw
            if start := seam(line):  # Shorten each part by itself, so that the seam stays in view.
                text = plain(line[:start]) + plain(line[start:])
        elif record.ordinal is not None and last is not None and record.ordinal != last + 1:
            flaw = "repeated" if record.ordinal <= last else "gap"
        elif ending in ended:
            flaw = "doubled"
        if ending:
            ended.add(ending)
        last = last if record.ordinal is None else record.ordinal
        tokens = list(dict.fromkeys(TOKEN.findall(line.decode(errors="replace"))))
        moment = next((at for size, at in growth if size >= offset + len(line)), None)
        found.append(LogLine(offset, record.ordinal, record.kind, flaw, text, tokens, moment))
        offset += len(line) + 1
    return found


def ending_of(record: Record) -> tuple[str, str] | None:
    """The turn or item that a record ends, which should happen once."""
    turn = str(record.payload.get("turn_id"))
    if record.kind == "item_completed":
        return turn, record.payload["item"]["id"]
    return (turn, "") if record.kind in TERMINALS and record.payload.get("turn_id") else None
