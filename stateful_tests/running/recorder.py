"""Records what one execution did and saw, for reports. Nothing here takes part in a verdict."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from copy import copy

from attrs import evolve

from rollcheck.faults.storage.naming import COMPANION
from rollcheck.model import calls, phrases
from rollcheck.model.calls import Outcome, Strike
from rollcheck.model.codex.observations import LogSeen, RowsSeen
from rollcheck.model.observations import Called, HistorySeen, ListingSeen, ThreadsSeen
from rollcheck.model.records import plain
from rollcheck.model.results import Moment, Sighting
from rollcheck.model.script import TOKEN
from rollcheck.stateful_tests.running.harms import EFFECTS
from rollcheck.targets.store import Store

Sizes = list[tuple[int, int]]  # Rising sizes of one file, each with the moment that reached it.
Views = dict[str, tuple[Sequence[str], Sighting]]
SOURCES = {"turn": "sent to the model", "summary": "sent to the summariser", "read": "history"}
CHANGES = calls.Converse | calls.Fork | calls.Revert | calls.RollBack | calls.Delete


class Recorder:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.step: int | None = None  # The one under way.
        self.timeline: list[Moment] = []
        self.names: dict[str, str] = {}  # Ours for each thread, by its id.
        self.views: dict[str, Views] = {}  # By thread.
        self.restarted: set[str] = set()
        self.growth: dict[str, Sizes] = {}  # By file.
        self.shared: set[int] = set()  # Moments in which two processes may have written.
        self.offsets: dict[str, int] = {}  # Stored positions read since the last moment, by thread.
        self.said: dict[str, tuple[int, bool]] = {}  # Each token's call, and if it acknowledged.
        self.shown: dict[str, int] = {}  # When each was first seen after that call.

    def twin(self) -> "Recorder":
        twin = copy(self)
        vars(twin).update({name: copy(v) for name, v in vars(self).items() if name != "store"})
        twin.views = {thread: views.copy() for thread, views in self.views.items()}
        return twin

    def name(self, thread: str) -> str:
        return self.names.setdefault(thread, f"thread {len(self.names) + 1}")

    def note(self, what: str) -> None:
        """Something that the harness did. Unlike a call, it has no answer."""
        self._add(Moment(self.step, what, ""))

    def see(self, seen: object) -> None:
        if isinstance(seen, Called):
            self._call(seen)
        elif isinstance(seen, HistorySeen):
            view = "resumed" if seen.thread.ref in self.restarted else "live"
            self._keep(seen.thread.ref, view, seen.tokens, during=seen.source != "read")
            self._show(SOURCES[seen.source], seen.tokens)
        elif isinstance(seen, ListingSeen):
            tokens = [token for turn in seen.listing for token in turn.tokens]
            self._keep(seen.thread.ref, "projected", tokens)
            self._show("listing", [f"[{' '.join(t.tokens)}: {t.status}]" for t in seen.listing])
        elif isinstance(seen, LogSeen):
            self._keep(seen.thread.ref, "log", seen.tokens)
        elif isinstance(seen, ThreadsSeen):
            self._show("list of threads", [f"[{self.name(ref)}]" for ref in seen.listed])
        elif isinstance(seen, RowsSeen):
            self.offsets[seen.thread.ref] = seen.rows.position.offset if seen.rows.position else 0

    def _call(self, called: Called) -> None:
        call, outcome, second = called.call, called.outcome, called.rival or called.second
        name = type(call).__name__.lower()
        if isinstance(call, calls.Converse):
            name = f"{'compact' if call.script.prompt is None else 'turn'} {call.script.number}"
            summaries = [token for r in outcome.requests for token in TOKEN.findall(r.summary)[:1]]
            acknowledged = outcome.status == "ok" and outcome.saved
            tokens = [*call.script.texts, *summaries]
            self.said |= dict.fromkeys(tokens, (len(self.timeline), acknowledged))
        elif earlier := sum(each.call.partition(" ")[0] == name for each in self.timeline):
            name += "" if second else f" #{earlier + 1}"  # Reports refer to calls by name.
        thread = called.thread.ref if called.thread else getattr(call, "thread", outcome.thread)
        if thread:
            self._begin_views(thread, called)
        if any(not isinstance(each, Strike) for each in outcome.fell.values()):
            self.shared.add(len(self.timeline))
        answer = [outcome.ending or outcome.status, "" if outcome.saved else "not saved"]
        own = self.name(thread) if thread else ""
        answer += [f"made {self.name(outcome.thread)}"] if outcome.thread and called.thread else []
        sent = [
            f"{op} {json.dumps(plain(given), ensure_ascii=False)}" for op, given in outcome.sent
        ]
        moment = Moment(
            self.step,
            f"second process: {name}" if second else name,
            ", ".join(filter(None, [*answer, plain(outcome.message)])),
            list(outcome.points),
            own,
            sent=list(map(self.store.masked, sent)),
            writes=writes_of(outcome) or self._idle(called),
            fault=_fault(outcome),
        )
        self._add(moment)

    def _idle(self, called: Called) -> list[str]:
        watched = "images" in self.store.claims.capabilities and not called.second
        changes = isinstance(called.call, CHANGES) and called.outcome.status == "ok"
        return ["no write before the reply"] if watched and changes else []

    def _begin_views(self, thread: str, called: Called) -> None:
        call, views = called.call, self.views.setdefault(thread, {})
        if isinstance(call, calls.Resume) and not called.rival:
            if "resumed" in views:
                views["live"] = views.pop("resumed")
            self.restarted.add(thread)
        elif isinstance(call, calls.Revert | calls.RollBack) and called.outcome.status != "refused":
            views.clear()  # They hold turns that were meant to go.

    def _add(self, moment: Moment) -> None:
        self.offsets.clear()
        files = self.store.files
        rollout = "rollout" in self.store.claims.capabilities
        for name in files.storage.names(files.rollouts) if rollout else files.line_logs():
            with suppress(FileNotFoundError):  # The store may still be at work.
                size, growth = files.storage.size(name), self.growth.get(name, [])
                writer = next((at for reached, at in growth if reached >= size), len(self.timeline))
                self.growth[name] = [*(each for each in growth if each[0] < size), (size, writer)]
        self.timeline.append(moment)

    def _keep(self, thread: str, view: str, tokens: Sequence[str], during: bool = False) -> None:
        sighting = Sighting(len(self.timeline) - 1, during)
        self.views.setdefault(thread, {})[view] = tokens, sighting
        for token in tokens if view in ("live", "resumed") else ():
            if token not in self.shown and self.said.get(token, (0,))[0] < sighting.moment:
                self.shown[token] = sighting.moment

    def _show(self, view: str, words: Sequence[str]) -> None:
        if self.timeline:
            last, text = self.timeline[-1], plain(f"{view}: {' '.join(words) or '(nothing)'}")
            self.timeline[-1] = evolve(last, shown=list(dict.fromkeys([*last.shown, text])))


def writes_of(outcome: Outcome) -> list[str]:
    """Each kind of change to each file, in the order in which they first came."""
    done, unsynced = Counter[tuple[str, str]](), set[str]()
    for place, point in enumerate(outcome.points):
        file, kind = outcome.files.get(place), point.partition(":")[0]
        inner = kind.startswith("db.") and kind != "db.commit"  # SQLite's own business.
        if file is not None and not (inner or point.endswith("!")):
            done[kind, COMPANION.sub("", file)] += 1
            if kind == "log.append":
                unsynced.add(file)
            elif kind == "log.sync":
                unsynced -= {file} if file else unsynced
    changes = {key: count for key, count in done.items() if key[0] != "log.create"} or done
    return [
        f"{phrases.action(kind)} {phrases.file_name(file)}".strip()
        + (f" ({count} times)" if count > 1 else "")
        + (", with no fsync after" if kind == "log.append" and file in unsynced else "")
        for (kind, file), count in changes.items()
    ]


def _fault(outcome: Outcome) -> str:
    told: dict[object, str] = {}
    for place, fault in outcome.fell.items():
        if place >= len(outcome.points):
            continue
        passed = [point.removesuffix("!") for point in outcome.points[: place + 1]]
        where = phrases.place(calls.numbered(passed[-1], passed.count(passed[-1])))
        where += f", in {phrases.file_name(file)}" if (file := outcome.files.get(place)) else ""
        if not isinstance(fault, Strike):
            told.setdefault(fault, f"held {where}")
        elif fault in told:
            told[fault, "again"] = "again at later ones"
        else:
            torn = passed[-1].startswith("log.append")
            where += f", {phrases.CUTS[fault.cut]}" if torn else ""
            where += f", {phrases.UNSYNCED[fault.unsynced]}" if fault.effect == "power-loss" else ""
            full = " (a full disk)" if torn and fault.effect == "error" else ""
            told[fault] = f"{EFFECTS[fault.effect]}{full} {where}"
    return "; ".join(told.values())
