"""What all the processes of one target share: a launcher, its gate, and a scratch folder."""

import os
import resource
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import rollcheck
from rollcheck.faults.storage import faketime, syscalls
from rollcheck.faults.storage.folder import remove, require_room
from rollcheck.faults.storage.gate import Gate
from rollcheck.model.errors import HarnessError
from rollcheck.targets import environment, launcher
from rollcheck.targets.child import Child, Tail, timeout

GATED = frozenset({"images", "io-errors", "power-loss", "short-writes"})
DESCRIPTORS = 1 << 16  # A folder keeps one open for each of its files.
NO_GATE = "no crash images, power loss or I/O errors, and writes outside the folder are not refused"
NO_BORROWING = "no short writes: the host refuses pidfd_getfd (Docker: --cap-add SYS_PTRACE)"
NO_NAMESPACE = (
    "the target is not cut off from the network: the host refuses unshare"
    " (Docker: --cap-add SYS_ADMIN)"
)


class Host:
    """With a `factory`, which is MODULE:FACTORY and its arguments, `python` serves that.

    `capabilities` are the storage faults that this machine allows, and `limits` the others.
    A `write` of `ignored_size` bytes passes the gate unseen.
    """

    def __init__(
        self,
        passed: Mapping[str, str],
        python: str = sys.executable,
        factory: Sequence[str] = (),
        ignored_size: int = 0,
    ) -> None:
        self.passed, self.name = passed, factory[0] if factory else "the launcher"
        self.gate: Gate | None = None
        self.afresh = [python, launcher.__file__, "serve", rollcheck.__path__[0], *factory]
        self.capabilities: frozenset[str] = frozenset()
        self.limits: list[str] = []
        self.cpu_seconds = 0.0  # Of the processes that have ended.
        self.numbers, self.errors = count(1), Tail()
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, DESCRIPTORS)), hard))
        with ExitStack() as self.held:
            self.root = Path(tempfile.mkdtemp(prefix="rollcheck-")).resolve()
            self.held.callback(remove, self.root)
            require_room(self.root)
            self.environment = environment.for_toolchains(self.root / "cache") | dict(passed)
            self._launch(python, factory)
            self._set_up(ignored_size)
            self.held = self.held.pop_all()

    def _launch(self, python: str, factory: Sequence[str]) -> None:
        (self.orders, orders), (life, their_life) = socket.socketpair(), socket.socketpair()
        self.held.enter_context(self.orders).settimeout(timeout())
        descriptors = orders.fileno(), their_life.fileno()
        arguments = [launcher.__file__, *map(str, descriptors)]
        with orders, their_life:
            self.process = subprocess.Popen(
                [python, *arguments, rollcheck.__path__[0], *factory]
                if factory
                else [python, "-IS", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=self.environment | environment.for_scratch(self.root),
                pass_fds=descriptors,
                start_new_session=True,
            )
        self.held.enter_context(self.process)
        self.held.enter_context(life)

    def _set_up(self, ignored_size: int) -> None:
        pid, isolated = self._hear()[0]
        reason, machine = _no_gate_because(pid), syscalls.MACHINE
        wanted = machine and not reason and [machine.seccomp, syscalls.program(ignored_size).hex()]
        launcher.tell(self.orders, wanted)
        if listeners := self._hear()[1]:
            self.gate = Gate(listeners[0], str(self.root), self._flush_gate)
            self.held.callback(self.gate.close)
            self.capabilities = GATED
            try:
                os.close(syscalls.borrowed(pid, 0))
            except OSError:
                self.capabilities -= {"short-writes"}
                self.limits.append(NO_BORROWING)
        else:
            reason = reason or "the host grants no seccomp listener, which needs Linux 5.19"
            self.limits.append(f"{NO_GATE}: {reason}")
        self.limits += [] if isolated else [NO_NAMESPACE]
        self._hear()

    def _hear(self) -> tuple[Any, list[int]]:
        assert self.process.stdout is not None
        output = self.process.stdout.fileno()
        if not self.errors.wait(output, timeout(), [self.orders.fileno()]):
            raise HarnessError(f"cannot load {self.name}: it hangs")
        with suppress(ConnectionError):
            if (heard := launcher.hear(self.orders))[0] is not None:
                return heard
        self.errors.drain(output)
        if self.gate:
            self.gate.require_no_trespass()
        cause = (
            environment.masked(self.errors.last_line(), self.passed)
            or "its import ended the process"
        )
        raise HarnessError(f"cannot load {self.name}: {cause}")

    def close(self) -> None:
        self.held.close()

    def new_root(self) -> Path:
        return self.root / str(next(self.numbers))

    def start(self, command: Sequence[str], env: Mapping[str, str], cwd: Path, tail: Tail) -> Child:
        """The command starts with a full path, and is empty for the factory."""
        order = {"command": command, "env": {**env, **self.passed}, "cwd": str(cwd)}
        return Child(self.orders, order, tail, self._spend)

    @cached_property
    def faketime(self) -> Path | None:
        return faketime.install(self.root) if sys.platform == "linux" else None

    def _spend(self, cpu_seconds: float) -> None:
        self.cpu_seconds += cpu_seconds

    def _flush_gate(self) -> None:
        launcher.tell(self.orders, True)
        self._hear()


def _no_gate_because(pid: int) -> str:
    if os.environ.get("ROLLCHECK_TRACING") == "off":
        return "ROLLCHECK_TRACING is off"
    if sys.platform != "linux" or syscalls.MACHINE is None:
        return "they need Linux on x86-64 or arm64"
    try:
        os.close(os.open(f"/proc/{pid}/mem", os.O_RDONLY))
    except OSError:
        return "the host hides a child's memory (Docker: --cap-add SYS_PTRACE)"
    return ""
