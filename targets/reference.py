"""The reference, or a mutant of it, inside this process: simulated, or on asyncio with real files.

It gets the same requests as any adapter, by plain calls. Its points are its awaits.
"""

import asyncio
import sqlite3
from collections import deque
from collections.abc import Callable, Coroutine, Hashable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from rollcheck.faults.mutants.registry import mutant_named
from rollcheck.faults.storage.base import Process
from rollcheck.faults.storage.points import Points
from rollcheck.faults.storage.ports import Killed, PointedPorts
from rollcheck.faults.storage.simulated import DATABASE, InMemory, OnDisk, Simulated
from rollcheck.impl import ports
from rollcheck.impl.store import Store as Implementation
from rollcheck.model.calls import Call, Outcome
from rollcheck.model.claims import Claims
from rollcheck.model.errors import HarnessError
from rollcheck.model.records import Json
from rollcheck.targets.adapters.reference import GREETING, Reference
from rollcheck.targets.base import Target
from rollcheck.targets.child import Gone, Hung
from rollcheck.targets.files import Files
from rollcheck.targets.host import GATED
from rollcheck.targets.protocol.capabilities import claims_from
from rollcheck.targets.protocol.store import ProtocolStore
from rollcheck.targets.serving import Refused, attach, failure_of
from rollcheck.targets.store import Store

Task = Coroutine[Any, Any, None]
Schedule = Callable[[Sequence[Task]], None]
STORAGE_ALLOWS = GATED | {"block-size", "clock", "commits", "fingerprint", "races"}
EXPECTED = (ports.StoreError, OSError, sqlite3.Error, asyncio.CancelledError)
PLAIN = (int, str, tuple, list, dict, deque)


def load_reference(kind: str, argument: str) -> Target:
    if kind == "mutant":
        return ReferenceTarget(f"mutant:{argument}", mutant_named(argument).store)
    if argument not in ("", "files"):
        raise HarnessError(f"unknown target reference:{argument}: did you mean reference:files?")
    return FilesTarget("reference:files") if argument else ReferenceTarget("reference")


class ReferenceTarget(Target):
    step_seconds, steps_budget, images_budget, repeatable = 0.001, 12_000, 100, True
    storage: type[Simulated] = InMemory

    def __init__(self, name: str, kind: type[Implementation] = Implementation) -> None:
        self.claims, self.kind = claims_from(GREETING, STORAGE_ALLOWS)._replace(name=name), kind

    def open(self) -> Store:
        return InProcessStore(self.claims, self.storage(), self.kind, self.schedule)

    def schedule(self, tasks: Sequence[Task]) -> None:
        """Run them in turn until all have ended, as asyncio would but with no event loop."""
        ready = deque(tasks)
        while ready:
            task = ready.popleft()
            try:
                task.send(None)
            except StopIteration:
                continue
            ready.append(task)


class FilesTarget(ReferenceTarget):
    step_seconds, steps_budget, storage = 0.01, 1000, OnDisk

    @cached_property
    def loop(self) -> asyncio.Runner:
        return asyncio.Runner()

    def schedule(self, tasks: Sequence[Task]) -> None:
        async def together() -> None:
            await asyncio.gather(*tasks)

        if self.loop.get_loop().is_running():  # Another process is held in the middle of a call.
            return super().schedule(tasks)
        self.loop.get_loop().run_until_complete(tasks[0] if len(tasks) == 1 else together())

    def close(self) -> None:
        self.loop.close()


class InProcess:
    """What a process would hold."""

    def __init__(self, storage: Simulated, kind: type[Implementation], schedule: Schedule) -> None:
        self.storage, self.schedule = storage, schedule
        self.adapter = Reference(kind, self.connect)

    def connect(self, agent: ports.Agent) -> ports.Ports:
        self.ports = pointed = PointedPorts(self.storage, agent)
        return ports.Ports(pointed, pointed, pointed, self.storage.mint, self.storage.now)

    def request(self, request: Json) -> Any:
        self.reply: Any = None
        points, tasks = self.storage.points, [self._serve(request)]
        if points.projectors and "thread" in request and request["op"] != "history":
            tasks += [self._project(request["thread"]) for _ in range(points.projectors.count)]
        self.slip: Hung | None = None
        self.schedule([self._watched(task) for task in tasks])
        self.storage.abandoned = False
        if points.death:
            raise Gone("it was killed")
        if self.slip:
            raise self.slip
        return self.reply

    async def _watched(self, task: Task) -> None:
        try:
            await task
        except Killed:
            pass
        except Exception as error:  # A slip or an endless loop. No fault excuses a hang.
            self.slip, self.storage.abandoned = Hung(repr(error)), True

    async def _serve(self, request: Json) -> None:
        try:
            method = getattr(self.adapter, request["op"])
            self.reply = await (method() if request["op"] == "close" else method(request))
        except (Refused, *EXPECTED) as error:
            self.reply = failure_of(error)
        if rivals := self.storage.points.projectors:
            self.storage.abandoned |= rivals.stop == "at-once"

    async def _project(self, thread: str) -> None:
        """Catches up over and over while the call runs, and by default once more after it."""
        store, points = self.adapter.store, self.storage.points
        with suppress(*EXPECTED):
            name = (await store.logs.threads()).get(thread)
            span = (await store.logs.lineage(name))[-1] if name else None
            answered = False
            while span and span.paginated and not answered:
                answered = self.reply is not None
                if not answered and points.projectors:
                    points.fired[points.projectors] = ""
                await store.projector(span).catch_up()
                if points.projectors and points.projectors.stop != "caught-up":
                    answered = self.reply is not None

    def exit(self) -> bool:
        with suppress(Gone):
            return self.request({"op": "close"}) is None
        return False

    def signal(self) -> None:
        pass

    def kill(self) -> None:
        self.ports.disk.close()
        self.storage.connection.rollback()


class InProcessStore(ProtocolStore):
    process: InProcess | None
    storage: Simulated
    page_size = 10_000

    def __init__(
        self, claims: Claims, storage: Simulated, kind: type[Implementation], schedule: Schedule
    ) -> None:
        super().__init__(claims, Files(storage, DATABASE), {})
        self.kind, self.schedule = kind, schedule

    def launch(self) -> Process:
        process = InProcess(self.storage, self.kind, self.schedule)
        attach(process.adapter, self.answer)
        return process

    def greet(self) -> None:
        super().greet()
        assert self.process is not None
        if self.storage.block:
            self.process.adapter.store.logs.block = self.storage.block

    def send(self, request: Json) -> Any:
        assert self.process is not None
        return self.process.request(request)

    def reach(self, point: str) -> None:
        """A strike is raised where the store awaits."""
        assert self.process is not None
        self.process.ports.reach(point)

    def call(self, call: Call, points: Points | None = None) -> Outcome:
        outcome, commits = super().call(call, points), self.storage.commits
        self.may_exit = False  # It has no way to.
        return outcome._replace(commits=tuple(commits)) if commits else outcome

    def fingerprint(self) -> Hashable:
        storage, running = self.storage, self.process and self.process.adapter.store
        memory = [
            {name: value for name, value in vars(part).items() if isinstance(value, PLAIN)}
            for session in (running.sessions.values() if running else ())
            for part in (session, session.writer)
        ]
        files = {
            name: (file.data, file.synced._replace(process=0), self.files.rows(name))
            for name, file in storage.image().files.items()
            if name != DATABASE
        }
        dropped = sorted(running.logs.dropped) if running else []
        return repr((files, dropped, storage.ticks, storage.block, memory, self.claims.ordinals))
