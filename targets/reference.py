"""The reference store, or a mutant of it, as a target: simulated, or on asyncio with real files."""

import asyncio
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from attrs import evolve

from rollcheck.faults.storage.images import File
from rollcheck.faults.storage.points import Points, Struck, Task, Write, run_tasks
from rollcheck.faults.storage.ports import Process
from rollcheck.faults.storage.simulated import (
    FileStorage,
    MemoryStorage,
    Storage,
    Stored,
    empty_storage,
)
from rollcheck.impl.logs import rollout_id
from rollcheck.impl.paging import Table
from rollcheck.impl.ports import Ports, Refused, StoreError
from rollcheck.impl.store import Store
from rollcheck.model import calls
from rollcheck.model.calls import Call, Injection, ListedTurn, Outcome, View
from rollcheck.model.claims import Claims, Death, Policy
from rollcheck.model.codex.observations import Commit, LogFile, Rows
from rollcheck.model.codex.records import Record
from rollcheck.model.errors import HarnessError
from rollcheck.model.script import CONTENTS, DEFAULT_CWD
from rollcheck.targets import rollouts
from rollcheck.targets.actor import Actor, inner, items_of
from rollcheck.targets.base import CAPABILITIES, CrashImage, Site, Target
from rollcheck.targets.camera import Camera

BLOCK = 4096  # Small, so that short logs are read and projected in several parts too.
PLAIN = (int, str, tuple, list, dict, deque)
PAGES_MAX = 1000


def load_reference(kind: str, argument: str) -> Target:
    if kind == "mutant":
        from rollcheck.faults.mutants import mutant_named

        return ReferenceTarget(f"mutant:{argument}", mutant_named(argument).store)
    if argument not in ("", "files"):
        raise HarnessError(f"unknown target reference:{argument}: did you mean reference:files?")
    return ReferenceTarget("reference:files" if argument else "reference", Store, bool(argument))


class ReferenceTarget(Target):
    steps_budget = 12_000
    images_budget = 100

    def __init__(self, name: str, store: type[Store] = Store, real_files: bool = False) -> None:
        contents = {f"content:{content}" for content in CONTENTS if content != "lone-surrogate"}
        self.claims = Claims(
            name,
            capabilities=frozenset(CAPABILITIES) | contents,
            retains="user-messages",
            survives=("kill", "power-loss"),
            repeatable=True,
            fast=True,
        )
        self.store = store
        self.storage: Callable[[Stored], Storage] = FileStorage if real_files else MemoryStorage
        self.loop = asyncio.new_event_loop() if real_files else None
        if real_files:
            self.steps_budget = 1000

    def open(self) -> Site:
        return ReferenceSite(self, self.claims, self.storage(empty_storage()))

    def run(self, tasks: Sequence[Task]) -> None:
        if self.loop is None:
            run_tasks(tasks)
        else:
            self.loop.run_until_complete(_gather(tasks))

    def close(self) -> None:
        if self.loop:
            self.loop.run_until_complete(self.loop.shutdown_asyncgens())
            while tasks := asyncio.all_tasks(self.loop):  # They close scans that stopped early.
                self.loop.run_until_complete(asyncio.wait(tasks))
            self.loop.close()


async def _gather(tasks: Sequence[Task]) -> None:
    await (tasks[0] if len(tasks) == 1 else asyncio.gather(*tasks))


class ReferenceSite(Site):
    def __init__(self, target: ReferenceTarget, claims: Claims, storage: Storage) -> None:
        self.target, self.claims, self.storage = target, claims, storage
        self.running = False
        self.recovering = False  # It is a crash image, which is only checked.
        self.outcome: Outcome | None = None  # Of the call under way.

    def boot(self) -> None:
        self.process = process = Process(self.storage)
        if self.recovering:
            process.bypass_points()
        self.actor = Actor(process)
        ports = Ports(process, process, self.actor, self.storage.mint, self.storage.now)
        self.store = self.target.store(ports, self.claims.ordinals)
        self.store.logs.block = BLOCK
        self.running = True

    def call(
        self,
        call: Call,
        injections: Sequence[Injection] = (),
        watch: Callable[[Write | None], None] | None = None,
    ) -> Outcome:
        if not self.running:
            self.boot()
        process, actor = self.process, self.actor
        process.points = points = Points(injections, watch)
        commits: list[Commit] = []
        process.commits = commits if points.armed else None
        actor.begin()
        self.outcome, self.raced = None, False
        tasks = [self._answer(call)]
        if points.contest and not isinstance(call, calls.Start | calls.Exit):
            tasks += [self._rival_projector(call.thread) for _ in range(points.contest.projectors)]
        self.target.run(tasks)
        replied = not points.death and self.outcome is not None and self.outcome.status != "died"
        struck = bool(points.struck) and replied
        if replied and points.armed:
            points.end()
        process.points, process.commits = Points(), None
        actor.session = None  # With no cycle, a closed site is freed at once.
        outcome = Outcome("died", struck=True) if points.death and not replied else self.outcome
        assert outcome is not None
        if points.death:
            self.stop(points.death.death, points.death.unsynced)
        elif outcome.status == "died":
            self.stop("kill")
        return Outcome(
            *outcome[:5],
            requests=tuple(actor.requests),
            message=outcome.message,
            struck=outcome.struck or struck,
            points=points.trace(),
            events=tuple(actor.events),
            commits=tuple(commits),
            raced=self.raced,
            death=points.death.death if points.death else None,
        )

    async def _answer(self, call: Call) -> None:
        try:
            self.outcome = await self._dispatch(call)
        except Struck:
            pass
        except Refused as error:
            self.outcome = Outcome("refused", message=str(error))
        except (StoreError, OSError, asyncio.CancelledError) as error:
            self.outcome = Outcome("error", message=str(error))
        except Exception as error:
            self.outcome = Outcome("died", message=repr(error))

    async def _dispatch(self, call: Call) -> Outcome:
        store = self.store
        if isinstance(call, calls.Converse):
            script, session = call.script, store.sessions[call.thread]
            self.actor.begin(script, session)
            if script.prompt is None:
                result = await session.compact()
            else:
                result = await session.turn(script.user_text, script.cwd)
            return Outcome("ok", result.saved, None, result.turn_id, result.status)
        match call:
            case calls.Resume(thread):
                await store.resume(thread)
            case calls.Exit():
                await store.close()
            case calls.Start(legacy):
                return Outcome("ok", thread=await store.start(DEFAULT_CWD, legacy))
            case calls.Fork(thread, through, subagent):
                return Outcome("ok", thread=await store.fork(thread, through, subagent))
            case calls.Revert(thread, before):
                await store.revert(thread, before)
            case calls.RollBack(thread, turns):
                return Outcome("ok", await store.roll_back(thread, turns))
        return Outcome("ok")

    async def _rival_projector(self, thread: str) -> None:
        """Catches up over and over while the call runs, and once more after it."""
        with suppress(Struck, StoreError, OSError, asyncio.CancelledError):
            logs = self.store.logs
            name = (await logs.threads()).get(thread)
            span = (await logs.lineage(name))[-1] if name else None
            answered = False
            while span and span.paginated and not answered:
                answered = self.outcome is not None
                self.raced |= not answered
                await self.store.projector(span).catch_up()

    def sweep(
        self, call: Call, injections: Sequence[Injection]
    ) -> tuple[Outcome, list[CrashImage]]:
        camera = Camera(self.storage, self._open)

        def watch(write: Write | None) -> None:
            camera.at(self.process.points.passed, write, len(self.actor.requests))

        return self.call(call, injections, watch), list(camera.images.values())

    def _open(self, stored: Stored) -> Site:
        site = ReferenceSite(self.target, self.claims, self.target.storage(stored))
        site.recovering = True
        return site

    def stop(self, death: Death | None, unsynced: str = "lost") -> bool:
        saved = self.running and death is None and self._await(self.store.close())
        if self.running:
            self.storage.unmount(self.process.disk)
            self.running = False
        if death == "power-loss" and not self.storage.all_synced():
            self.storage.restore(self.storage.stored(self.storage.image().powered_off(unsynced)))
        return saved

    def _await(self, work: Any) -> Any:
        results = []

        async def task() -> None:
            results.append(await work)

        self.target.run([task()])
        return results[0]

    def close(self) -> None:
        self.stop("kill")
        self.storage.close()

    def history(self, thread: str) -> View:
        session = self.store.sessions[thread]
        return View(items_of(session.history), session.window.number, inner(session))

    def listing(
        self, thread: str, size: int = 10_000, descending: bool = False
    ) -> list[ListedTurn]:
        turns, items = self._await(self._pages(thread, size, descending))
        shown: dict[str, list[tuple[str, str]]] = {}
        for row in items:
            shown.setdefault(row[2], []).append((row[7], rollouts.shown_json(row[8])[1]))
        tokens = rollouts.listed_tokens
        return [ListedTurn(row[2], row[7], tokens(shown.get(row[2], ()))) for row in turns]

    async def _pages(self, thread: str, size: int, descending: bool) -> list[list[Any]]:
        tables: tuple[Table, ...] = ("thread_turns", "thread_items")
        found = []
        for table in tables:
            rows: list[Any] = []
            cursor = None
            for _ in range(PAGES_MAX):
                page = await self.store.page(thread, table, cursor, size, descending)
                rows += page.rows if len(page.rows) <= size else ()  # Too many count as none.
                if (cursor := page.next_cursor) is None:
                    break
            found.append(rows[::-1] if descending else rows)
        return found

    def threads(self) -> list[str]:
        if not self.running:
            self.boot()
        return list(self._await(self.store.threads()))

    def logs(self, thread: str) -> list[LogFile]:
        files = self.storage.files()
        own = [name for name in files if thread in name and name.endswith(".jsonl")]
        return rollouts.lineage(max(own, key=rollout_id, default=None), files, files.__getitem__)

    def unsynced(self) -> bool:
        return not self.storage.all_synced()

    def write_log(self, name: str, data: bytes) -> None:
        image = self.storage.image()
        files = {**image.files, name: File().holding(data)}
        self.storage.restore(self.storage.stored(image._replace(files=files)))

    def rows(self, name: str) -> Rows:
        return rollouts.stored_rows(self.storage.connection, name)

    def save_projection(self) -> bytes:
        return self.storage.connection.serialize()

    def restore_projection(self, saved: bytes | None) -> None:
        database = saved or empty_storage().database
        self.storage.restore(self.storage.stored()._replace(database=database))

    def set_policy(self, policy: Policy) -> None:
        self.claims = evolve(self.claims, ordinals=policy)

    def decode(self, line: bytes) -> Record:
        return self.target.store.logs_type.decode(line)

    def fingerprint(self) -> Hashable:
        image = self.storage.image()
        sessions = self.store.sessions.values() if self.running else ()
        memory = [
            {name: value for name, value in vars(part).items() if isinstance(value, PLAIN)}
            for session in sessions
            for part in (session, session.writer)
        ]
        rows = [self.rows(name) for name in image.files]
        files = {name: (file.data, *file.synced[:3]) for name, file in image.files.items()}
        dropped = sorted(self.store.logs.dropped) if self.running else []
        return repr((files, dropped, self.storage.clock, rows, memory, self.claims.ordinals))

    def clone(self) -> Callable[[], Site]:
        return partial(self._open, self.storage.stored())

    def rival(self) -> Site:
        return ReferenceSite(self.target, self.claims, self.storage)
