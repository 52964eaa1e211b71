"""A process under test that speaks JSON lines on standard input and output."""

import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Protocol

import orjson

from rollcheck.faults.tracing import gate
from rollcheck.model.errors import HarnessError

LAUNCHER = Path(__file__).with_name("launcher.py")
LINE_MAX = 64 << 20
TIMEOUT_MAX = 86_400


class Gone(Exception):
    """The process ended, or gave no answer in time and was killed."""


class Hung(Gone):
    """It gave no answer in time."""


def timeout() -> float:
    """Seconds that a target may take over one call."""
    text = os.environ.get("ROLLCHECK_TIMEOUT", "30")
    with suppress(ValueError):
        if 0 < float(text) <= TIMEOUT_MAX:  # With no time at all, every target would seem to hang.
            return float(text)
    raise HarnessError(f"ROLLCHECK_TIMEOUT takes seconds, above 0 and up to a day, not {text!r}")


class Process(Protocol):
    pid: int
    stdin: IO[bytes] | None
    stdout: IO[bytes] | None
    returncode: int | Any

    def wait(self, timeout: float | None = None) -> int: ...


# Takes the launcher's CHANNEL_FD and SECCOMP, and the file for standard error.
Launch = Callable[[int, str, IO[bytes]], Process]


def executable(command: Sequence[str], env: Mapping[str, str], cwd: Path) -> Launch:
    """The command starts with a full path, and `env` is its whole environment."""

    def launch(channel: int, seccomp: str, errors: IO[bytes]) -> Process:
        return subprocess.Popen(
            [sys.executable, "-IS", str(LAUNCHER), str(channel), seccomp, *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            bufsize=0,
            env=env,
            cwd=cwd,
            pass_fds=[channel],
            start_new_session=True,
        )

    return launch


class Child:
    """It runs in its own process group. If it is `isolated`, it can reach only `listener`.

    The program starts at `release`, so that a tracer can attach first. With a filter `program`,
    if the host allows one, `gate` is the descriptor for a `Gate`, which must answer and close it.
    """

    def __init__(self, launch: Launch, stderr: Path, program: bytes = b"") -> None:
        self.deadline = time.monotonic() + timeout()  # First, as it may refuse the setting.
        self.channel, theirs = socket.socketpair()
        self.listener: socket.socket | None = None
        seccomp = f"{gate.SECCOMP}:{program.hex()}" if program and gate.NAMES else ""
        with theirs, stderr.open("ab") as errors:
            self.process = launch(theirs.fileno(), seccomp, errors)
        assert self.process.stdin and self.process.stdout
        self.input, self.output = self.process.stdin, self.process.stdout
        try:
            isolated, descriptors, _, _ = socket.recv_fds(self.channel, 1, 2)
            if not descriptors:
                raise HarnessError(f"cannot start the target: {last_line(stderr)}")
        except BaseException:
            self.kill()
            raise
        self.isolated, self.listener = isolated == b"1", socket.socket(fileno=descriptors[0])
        self.gate = descriptors[1] if descriptors[1:] else None
        os.set_blocking(self.input.fileno(), False)
        self.buffer = bytearray()

    def release(self) -> None:
        with self.channel:
            self.channel.send(b"1")

    def send(self, line: object) -> None:
        """Also restarts the clock. Bytes are sent as they are, anything else as JSON."""
        data = memoryview((line if isinstance(line, bytes) else orjson.dumps(line)) + b"\n")
        self.deadline = time.monotonic() + timeout()
        try:
            while data:
                if not select.select([], [self.input], [], self._time_left())[1]:
                    raise self._hung()
                data = data[os.write(self.input.fileno(), data) :]
        except BrokenPipeError:
            raise self._ended() from None

    def receive(self) -> bytes | socket.socket:
        """The next line of output, or else the next connection to the listener."""
        assert self.listener is not None
        searched = 0
        while (end := self.buffer.find(b"\n", searched)) < 0:
            searched = len(self.buffer)
            sources = [self.output.fileno(), self.listener.fileno()]
            ready = select.select(sources, [], [], self._time_left())[0]
            if not ready:
                raise self._hung()
            if sources[0] not in ready:
                return self.listener.accept()[0]
            data = os.read(self.output.fileno(), 1 << 16)
            if not data:
                raise self._ended()
            if searched > LINE_MAX:
                raise HarnessError(f"the target wrote a line of more than {LINE_MAX} bytes")
            self.buffer += data
        line = bytes(self.buffer[:end])
        del self.buffer[: end + 1]
        return line

    def _time_left(self) -> float:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise self._hung()
        return left

    def _hung(self) -> Gone:
        self.kill()
        return Hung(f"it gave no answer within {timeout():g} s")

    def _ended(self) -> Gone:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(1)
        self.kill()
        code = self.process.returncode
        return Gone(f"it exited with status {code}" if code >= 0 else f"it died of signal {-code}")

    def exit(self) -> bool:
        """Close its input, as a client does that is done. Whether it then ended well."""
        self.input.close()
        self.deadline = time.monotonic() + timeout()
        with suppress(Gone):
            while True:
                if isinstance(peer := self.receive(), socket.socket):
                    peer.close()
        return bool(self.process.returncode == 0)

    def signal(self) -> None:
        """SIGKILL its process group, and do not wait."""
        if not self.output.closed:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)

    def kill(self) -> None:
        if not self.output.closed:
            self.signal()
            self.process.wait()
            for stream in (self.input, self.output, self.listener, self.channel):
                if stream:
                    stream.close()


def tail(path: Path, size: int = 4000) -> str:
    with suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(max(path.stat().st_size - size, 0))
        return file.read().decode(errors="replace")
    return ""


def last_line(path: Path) -> str:
    return tail(path).strip().rpartition("\n")[2] or "nothing on stderr"
