"""Await points: where a call can crash, be cancelled, fail, or give way to another task.

Every port call passes through `Points.reach` before it takes effect, so the store needs no
annotation. Tasks switch by a bare yield, which asyncio and `run_tasks` both understand.
"""

import asyncio
import errno
from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from itertools import cycle
from typing import Any

from rollcheck.model.calls import END, Contest, Injection, Strike

POINTS_MAX = 100_000
Task = Coroutine[Any, Any, None]
Write = tuple[str, bytes]


class Struck(BaseException):
    """The process has died. Not an Exception, so that no store can catch it by accident."""


class Trigger:
    """Counts the occurrences of the point that a strike names."""

    def __init__(self, strike: Strike) -> None:
        self.strike = strike
        self.name, _, nth = strike.at.partition("#")
        self.kind, self.left = self.name.partition(":")[0], int(nth or 1)

    def fires(self, point: str) -> bool:
        kind = point.partition(":")[0]
        if self.left == 0:
            return self.strike.lasting and kind == self.kind
        self.left -= self.name in (point, kind)
        return self.left == 0


def numbered(points: Sequence[str]) -> str:
    """The name under which a strike finds the last of these points."""
    nth = points.count(points[-1])
    return points[-1] if nth == 1 else f"{points[-1]}#{nth}"


class Points:
    """The points of one call. `watch` sees each one, with the write that is about to be made."""

    def __init__(
        self,
        injections: Sequence[Injection] = (),
        watch: Callable[[Write | None], None] | None = None,
    ) -> None:
        self.passed: list[str] = []
        self.struck: list[int] = []  # Indexes into `passed`.
        self.death: Strike | None = None
        self.watch = watch
        self.armed = bool(injections or watch)
        self.triggers: list[Trigger] = []
        self.contest: Contest | None = None
        for each in injections:
            if isinstance(each, Strike):
                self.triggers.append(Trigger(each))
            elif self.contest is None:
                self.contest, self.bursts = each, cycle(each.schedule)
                self.burst = next(self.bursts)

    async def give_way(self) -> None:
        """Let the next task run if this one's turn is over."""
        if self.contest:
            if self.burst <= 0:
                self.burst = next(self.bursts)
                await asyncio.sleep(0)
            self.burst -= 1
        if self.death:
            raise Struck

    async def reach(self, point: str, write: Write | None = None) -> Strike | None:
        """The strike that falls on this point, if any. The caller lands its cut, then `fail`s."""
        if self.contest or self.death:
            await self.give_way()
        if len(self.passed) > POINTS_MAX:
            raise RuntimeError(f"the call has not ended after {POINTS_MAX} awaits")
        self.passed.append(point)
        if self.watch:
            self.watch(write)
        fired = [trigger.strike for trigger in self.triggers if trigger.fires(point)]
        if not fired:
            return None
        self.struck.append(len(self.passed) - 1)
        return fired[0]

    def fail(self, strike: Strike) -> BaseException:
        if strike.effect == "cancel":
            return asyncio.CancelledError()
        if strike.effect == "error":
            return OSError(errno.EIO, "injected I/O error")
        self.death = strike
        return Struck()

    async def visit(self, point: str) -> None:
        """A point with no partial effect."""
        if strike := await self.reach(point):
            raise self.fail(strike)

    def end(self) -> None:
        """The reply has come. Only a death can strike here."""
        self.passed.append(END)
        if self.watch:
            self.watch(None)
        for trigger in self.triggers:
            if trigger.name == END and trigger.strike.death and not self.death:
                self.struck.append(len(self.passed) - 1)
                self.death = trigger.strike

    def trace(self) -> tuple[str, ...]:
        marked = self.passed[:]
        for index in self.struck:
            marked[index] += "!"
        return tuple(marked)


def run_tasks(tasks: Sequence[Task]) -> None:
    """Run tasks in turn until all have ended, as asyncio would but with no event loop."""
    ready = deque(tasks)
    while ready:
        task = ready.popleft()
        try:
            task.send(None)
        except StopIteration:
            continue
        ready.append(task)
