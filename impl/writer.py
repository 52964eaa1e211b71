"""The ordered writer of one rollout.

Records leave the queue in order, and only once they are synced, so a failure or a cancellation
at any await leaves a prefix on disk and the rest queued.
"""

from collections import deque

from rollcheck.impl import wire
from rollcheck.impl.logs import Logs, Span
from rollcheck.impl.ports import Ports
from rollcheck.model.records import Json

LEGACY_ONLY = ("user_message", "agent_message", "context_compacted")


class Writer:
    attempts = 2

    def __init__(self, ports: Ports, logs: Logs, span: Span) -> None:
        self.disk, self.now, self.logs = ports.disk, ports.now, logs
        self.span, self.name, self.paginated = span, span.name, span.paginated
        self.queue: deque[bytes] = deque()
        self.ordinal = span.first_ordinal
        self.size = 0
        self.unsure = False  # Some or all of the first queued line may be in the file.

    async def open(self) -> None:
        await self.repair()
        if self.paginated:
            self.ordinal = await self.last_ordinal() + 1

    async def repair(self) -> None:
        """End a torn line, so that it costs no later record, and make what is there durable."""
        await self.terminate_tail()
        await self.make_durable()
        self.size = await self.disk.size(self.name)

    async def make_durable(self) -> None:
        await self.logs.sync(self.name)

    async def terminate_tail(self) -> None:
        size = await self.disk.size(self.name)
        if await self.disk.read(self.name, size - 1, size) != b"\n":
            await self.disk.append(self.name, b"\n")

    async def last_ordinal(self) -> int:
        """The highest since the last turn began, whether or not its line's payload decodes."""
        highest = self.ordinal
        async for records in self.logs.records_backwards([self.span]):
            for record in records:
                highest = max(highest, record.ordinal or 0)
                if record.kind == "task_started":
                    return highest
        return highest

    def keeps(self, kind: str) -> bool:
        """A paginated log holds messages as items, and a legacy one as events."""
        return kind not in LEGACY_ONLY if self.paginated else kind != "item_completed"

    def enqueue(self, kind: str, payload: Json) -> None:
        if self.keeps(kind):
            ordinal = self.ordinal if self.paginated else None
            self.queue.append(wire.encode(kind, payload, ordinal, self.now()))
            self.ordinal += self.paginated

    async def flush(self) -> bool:
        """Whether everything queued is now on disk."""
        for _ in range(self.attempts):
            try:
                if self.unsure:
                    await self.recover()
                while self.queue:
                    self.unsure = True
                    await self.write(self.queue[0])
                    self.size += len(self.queue.popleft())
                    self.unsure = False
            except OSError:
                continue
            return True
        return False

    async def write(self, line: bytes) -> None:
        await self.disk.append(self.name, line)
        await self.make_durable()

    async def recover(self) -> None:
        """After a failed write, drop the queued line if it landed after all."""
        await self.terminate_tail()
        landed = await self.landed(self.queue[0])
        await self.repair()
        if landed:
            self.queue.popleft()
        self.unsure = False

    async def landed(self, line: bytes) -> bool:
        return await self.disk.read(self.name, self.size, self.size + len(line)) == line
