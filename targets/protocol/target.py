"""Any adapter as a target: a program that speaks the protocol on its standard streams."""

from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from rollcheck.faults.storage import faketime
from rollcheck.faults.storage.base import Process
from rollcheck.faults.storage.gated import Gated
from rollcheck.model.calls import Clock, Converse, Start
from rollcheck.model.claims import Claims
from rollcheck.model.errors import HarnessError
from rollcheck.model.records import Json
from rollcheck.model.script import Script
from rollcheck.targets import messages
from rollcheck.targets.base import undisturbed
from rollcheck.targets.child import Gone, Hung
from rollcheck.targets.environment import for_scratch, masked
from rollcheck.targets.files import Files
from rollcheck.targets.host import Host
from rollcheck.targets.program import Program
from rollcheck.targets.protocol.audition import audition
from rollcheck.targets.protocol.capabilities import claims_from
from rollcheck.targets.protocol.connection import Connection, Mistake
from rollcheck.targets.protocol.store import ProtocolStore

NO_FAKETIME = "the clock is never set: libfaketime is not installed (Debian: apt install faketime)"
NOT_REACHED = "the clock is never set: libfaketime does not reach the target, or stops it"


class AdapterStore(ProtocolStore):
    storage: Gated
    # Real summaries are Markdown, and longer than the messages of a scenario.
    padding = "\n\n## Progress\n" + "\n".join(f"- step {n} of the plan is done" for n in range(40))

    def __init__(self, claims: Claims, files: Files, host: Host, command: Sequence[str]) -> None:
        super().__init__(claims, files, host.passed)
        self.host, self.command = host, command
        self.effects = ["cancel"] if "cancel" in claims.capabilities else []

    def launch(self) -> Process:
        env = self.host.environment | for_scratch(self.storage.path.parent)
        command, storage = self.command, self.storage
        if storage.clock and self.host.faketime:  # Only a new program loads a library first.
            env |= faketime.environment(self.host.faketime, storage.clock_file)
            command = command or self.host.afresh
        child = self.host.start(command, env, Path.cwd(), self.errors)
        self.connection = Connection(child, self.stderr, partial(masked, passed=self.secrets))
        return child

    def send(self, request: Json) -> Any:
        return self.connection.request(request, self.answer)

    def blame(self, problem: str, cause: str) -> HarnessError:
        self.storage.vouch()
        return self.connection.blame(problem, cause)


class AdapterTarget(Program):
    """With no `command`, the host serves its factory."""

    step_seconds, steps_budget, images_budget = 0.05, 300, 24

    def __init__(self, host: Host, command: Sequence[str] = ()) -> None:
        self.command, self.claims = command, Claims("adapter")
        self.greeting: messages.Greeting = {"protocol": messages.VERSION, "name": ""}
        super().__init__(host)

    def meet(self) -> None:
        undisturbed(self._introduce)
        undisturbed(self._audition)
        if self.host.faketime and undisturbed(self._takes_clock):
            self.claims = self.claims._replace(capabilities=self.claims.capabilities | {"clock"})
        else:
            self.limits = [*self.limits, NOT_REACHED if self.host.faketime else NO_FAKETIME]

    def _takes_clock(self) -> bool:
        """Whether it loads the library, and works under it while the time is right."""
        with closing(self.store_on(self.new_storage())) as store, suppress(HarnessError):
            store.storage.set_clock(Clock())
            thread = store.call(Start()).thread
            works = thread is not None and store.call(Converse(thread, Script(1))).status == "ok"
            return works and faketime.reaches(store.connection.child.pid)
        return False

    def store_on(self, storage: Gated) -> AdapterStore:
        files = Files(storage, self.greeting.get("projection", ""), self.greeting.get("logs", ""))
        return AdapterStore(self.claims, files, self.host, self.command)

    def _audition(self) -> None:
        with closing(self.store_on(self.new_storage())) as store:
            audition(store)

    def _introduce(self) -> None:
        with closing(self.store_on(self.new_storage())) as store:
            interruptions = store.storage.interruptions
            try:
                store.connect()
                self.claims = claims_from(store.greeting, self.host.capabilities)
                self.greeting = store.greeting
            except Mistake as mistake:
                raise store.blame(*mistake.args) from None
            except Gone as gone:
                store.storage.require_undisturbed(interruptions)
                silent = isinstance(gone, Hung)
                cause = (
                    "the reply is not flushed, or has no newline" if silent else "see its stderr"
                )
                raise store.blame(f"the adapter did not start: {gone}", cause) from None
