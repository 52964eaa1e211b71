"""The store as one process sees it: the life of each thread, from its start to its deletion.

Each collaborator is a class attribute, so that a subclass can replace one piece.
"""

from functools import partial

from rollcheck.impl import wire
from rollcheck.impl.logs import Logs, Span, file_name
from rollcheck.impl.paging import Page, Pager, Table, history_base
from rollcheck.impl.ports import Ports, Refused, StoreError
from rollcheck.impl.projector import Projector
from rollcheck.impl.reconstruction import Reconstruction
from rollcheck.impl.reducer import Stopped
from rollcheck.impl.session import Session, settings_of
from rollcheck.impl.writer import Writer
from rollcheck.model.claims import Policy
from rollcheck.model.codex.records import BAD, BLANK, Record, Restored
from rollcheck.model.records import Json


class Store:
    logs_type = Logs
    writer_type = Writer
    session_type = Session
    reconstruction_type = Reconstruction
    projector_type = Projector
    pager_type = Pager

    def __init__(self, ports: Ports, policy: Policy = "strict") -> None:
        self.ports, self.policy = ports, policy
        self.logs = self.logs_type(ports.disk)
        self.sessions: dict[str, Session] = {}
        self.lineages: dict[str, list[Span]] = {}

    async def start(self, cwd: str, legacy: bool = False) -> str:
        thread = self.ports.mint()
        await self.create(
            thread, thread, cwd, {"history_mode": "legacy" if legacy else "paginated"}
        )
        return thread

    async def resume(self, thread: str) -> Session:
        if thread not in self.sessions:
            await self.lock(thread)
            name = (await self.logs.threads()).get(thread)
            if name is None:
                raise Refused(f"there is no thread {thread}")
            if thread in await self.hidden():
                raise Refused(f"thread {thread} is deleted or archived")
            lineage = await self.logs.lineage(name)
            own = lineage[-1]
            writer = self.writer_type(self.ports, self.logs, own)
            await writer.open()
            projector = self.projector(own) if own.paginated else None
            start, cwd = await self.reconstruct(lineage), await self.last_cwd(own)
            self.sessions[thread] = self.session_type(self.ports, writer, projector, cwd, start)
            self.lineages[thread] = lineage
        await self.project_ancestors(self.lineages[thread])
        await self.sessions[thread].persist()
        return self.sessions[thread]

    async def lock(self, thread: str) -> None:
        if not await self.ports.disk.lock(thread):
            raise Refused(f"thread {thread} already has a writer")

    def projector(self, span: Span) -> Projector:
        return self.projector_type(self.ports.database, self.logs, span, self.policy)

    async def project_ancestors(self, lineage: list[Span]) -> None:
        """Inherited turns are listed from the ancestors' rows, which may have been deleted."""
        for span in lineage[:-1]:
            try:
                await self.projector(span).catch_up()
            except Stopped as error:
                await self.ports.agent.emit({"type": "projection_failed", "message": str(error)})

    async def reconstruct(self, lineage: list[Span], newer: Record | None = None) -> Restored:
        scan = self.reconstruction_type(lineage[-1].header)
        if newer:
            scan.feed(newer)
        return await scan.scan(self.logs.records_backwards(lineage))

    async def last_cwd(self, own: Span) -> str:
        """The working directory is a setting of the thread: no revert or rollback undoes it."""
        async for records in self.logs.records_backwards([own]):
            for record in records:
                if record.kind == "turn_context":
                    return str(record.payload["cwd"])
                if record.kind == "thread_settings_applied":
                    return str(record.payload["thread_settings"]["cwd"])
        return str(own.header["cwd"])

    async def fork(self, source: str, through: str | None = None, subagent: bool = False) -> str:
        """A paginated fork points at its source. A legacy fork or a subagent copies it."""
        parent = await self.flushed(source)
        lineage, thread = self.lineages[source], self.ports.mint()
        fields: Json = {"forked_from_id": source, "history_mode": "paginated"}
        copied: list[Record] = []
        if parent.projector is None:
            fields["history_mode"], copied = "legacy", await self.all_records(lineage)
        elif subagent:
            copied = await self.all_records(lineage)
            if len(lineage) > 1:  # The setting may stand only in a header, which is not copied.
                copied.append(Record("thread_settings_applied", None, settings_of(parent.cwd)))
            fields["subagent_history_start_ordinal"] = len(copied) + 1
        else:
            end = await parent.projector.catch_up()
            latest = history_base(parent.projector.key, end.ordinal, end.offset)
            fields["history_base"] = (
                await self.boundary(source, through, True) if through else latest
            )
        await self.create(thread, thread, parent.cwd, fields, copied)
        return thread

    async def revert(self, thread: str, before: str) -> None:
        """Continue the thread in a new file that inherits everything before a turn."""
        session = await self.flushed(thread)
        if session.projector is None:
            raise Refused("a legacy thread rolls back instead")
        await session.projector.catch_up()
        base = await self.boundary(thread, before, False)
        del self.sessions[thread]
        fields = {"history_mode": "paginated", "history_base": base}
        await self.create(thread, self.ports.mint(), session.cwd, fields)

    async def roll_back(self, thread: str, turns: int) -> bool:
        """Drop a legacy thread's last user turns. Returns whether that is saved."""
        session = await self.flushed(thread)
        if session.projector or turns < 1:
            raise Refused("only a legacy thread rolls back, and by one turn or more")
        marker = Record("thread_rolled_back", None, {"num_turns": turns})
        session.restore(await self.reconstruct(self.lineages[thread], marker))
        session.writer.enqueue(marker.kind, marker.payload)
        return await session.writer.flush()

    async def delete(self, thread: str) -> None:
        """Records that are still queued go with it."""
        del self.sessions[thread]
        await self.logs.mark(thread, "deleted")

    async def archive(self, thread: str) -> None:
        await self.flushed(thread)
        del self.sessions[thread]
        await self.logs.mark(thread, "archived")

    async def unarchive(self, thread: str) -> None:
        await self.lock(thread)
        if thread not in await self.logs.marked("archived"):
            raise Refused(f"thread {thread} is not archived")
        await self.logs.unmark(thread, "archived")

    async def hidden(self) -> set[str]:
        return await self.logs.marked("deleted") | await self.logs.marked("archived")

    async def threads(self) -> list[str]:
        hidden = await self.hidden()
        return [thread for thread in await self.logs.threads() if thread not in hidden]

    async def page(
        self, thread: str, table: Table, cursor: int | None, size: int, descending: bool
    ) -> Page:
        pager = self.pager_type(self.lineages[thread])
        return await self.ports.database.query(partial(pager.page, table, cursor, size, descending))

    async def close(self) -> bool:
        """Returns whether every thread is saved."""
        return all([await session.writer.flush() for session in self.sessions.values()])

    async def flushed(self, thread: str) -> Session:
        session = self.sessions[thread]
        if not await session.writer.flush():
            raise StoreError(f"thread {thread} has records that could not be saved")
        return session

    async def boundary(self, thread: str, turn_id: str, through: bool) -> Json:
        pager = self.pager_type(self.lineages[thread])
        return await self.ports.database.query(partial(pager.boundary, turn_id, through))

    async def all_records(self, lineage: list[Span]) -> list[Record]:
        found = [r async for batch in self.logs.records_backwards(lineage) for r in batch]
        return [r for r in reversed(found) if r.kind not in (BAD, BLANK, "session_meta")]

    async def create(
        self, thread: str, rollout: str, cwd: str, fields: Json, copied: list[Record] | None = None
    ) -> None:
        now = self.ports.now()
        origin = {"timestamp": wire.timestamp(now), "originator": "rollcheck", "cli_version": "0"}
        window = {"window_id": self.ports.mint()}
        header = {"id": thread, "cwd": cwd, "context_window": window} | origin | fields
        span = Span(file_name(thread, rollout, now), header)
        records = [Record("session_meta", None, header), *(copied or [])]
        lines = [
            wire.encode(record.kind, record.payload, ordinal if span.paginated else None, now)
            for ordinal, record in enumerate(records, span.first_ordinal)
        ]
        await self.logs.create(span.name, b"".join(lines))
        await self.resume(thread)
