"""The protocol as a Python class, and the loop that serves one."""

import asyncio
import inspect
import json
import os
import traceback
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from rollcheck.targets import messages as m

T = TypeVar("T")
Reply: TypeAlias = T | Awaitable[T]


class Refused(Exception):
    """The store declined, and changed nothing."""


class Adapter(ABC):
    """One process's hold on a store. Each method is the operation of its name, and may be `async`.

    Raise `Refused` to decline. Any other exception is the operation's error, and the process
    goes on. The methods that are not abstract are called only if `hello` declares them.
    """

    _ask_harness: Callable[[m.ModelAsk | m.ClientAsk], m.Answer]  # Set before `hello`.

    def ask(self, ask: m.ModelAsk | m.ClientAsk, /) -> m.Answer:
        """Put a question to the harness during an operation, and wait for its answer."""
        return self._ask_harness(ask)

    @abstractmethod
    def hello(self, request: m.Hello) -> Reply[m.Greeting]: ...

    @abstractmethod
    def start(self, request: m.Start) -> Reply[m.Created]: ...

    @abstractmethod
    def resume(self, request: m.Resume) -> Reply[m.Done]: ...

    @abstractmethod
    def turn(self, request: m.Turn) -> Reply[m.Ended]: ...

    @abstractmethod
    def compact(self, request: m.Compact) -> Reply[m.Ended]: ...

    @abstractmethod
    def history(self, request: m.History) -> Reply[m.Shown]: ...

    def fork(self, request: m.Fork) -> Reply[m.Created]:
        raise NotImplementedError

    def revert(self, request: m.Revert) -> Reply[m.Done]:
        raise NotImplementedError

    def rollback(self, request: m.Rollback) -> Reply[m.Done]:
        raise NotImplementedError

    def delete(self, request: m.Delete) -> Reply[m.Done]:
        raise NotImplementedError

    def archive(self, request: m.Archive) -> Reply[m.Done]:
        raise NotImplementedError

    def unarchive(self, request: m.Unarchive) -> Reply[m.Done]:
        raise NotImplementedError

    def listing(self, request: m.Listing) -> Reply[m.Page]:
        raise NotImplementedError

    def threads(self, request: m.Threads) -> Reply[m.ThreadList]:
        raise NotImplementedError

    def close(self) -> Reply[None]:
        """The input has ended. Returning says that everything is saved."""
        return None


Factory = Callable[[Path], Adapter]  # Takes the folder.


def attach(adapter: Adapter, ask: Callable[[Any], m.Answer]) -> None:
    adapter._ask_harness = ask


def failure_of(error: BaseException) -> m.Failure:
    if isinstance(error, Refused):
        return {"error": str(error), "refused": True}
    return {"error": f"{type(error).__name__}: {error}".removesuffix(": ")}


def serve(factory: Factory) -> None:
    """Speak the protocol on the standard streams. Whatever the store prints goes to stderr."""
    with (
        open(os.dup(0), "rb") as requests,
        open(os.dup(1), "wb") as replies,
        asyncio.Runner() as loop,
    ):
        os.dup2(2, 1)

        def write(line: object) -> None:
            replies.write(json.dumps(line).encode() + b"\n")
            replies.flush()

        def ask(line: object) -> Any:
            write(line)
            return json.loads(requests.readline())

        def finished(result: Any) -> Any:
            return (
                loop.get_loop().run_until_complete(result)
                if inspect.isawaitable(result)
                else result
            )

        adapter: Adapter | None = None
        for request in map(json.loads, requests):
            try:
                if adapter is None:
                    adapter = factory(Path(request["folder"]))
                    attach(adapter, ask)
                reply = finished(getattr(adapter, request["op"])(request))
            except (Exception, asyncio.CancelledError) as error:
                reply = failure_of(error)
                if "refused" not in reply:
                    traceback.print_exc()
            write(reply)
        if adapter:
            finished(adapter.close())
