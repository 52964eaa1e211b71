"""A process under test that speaks JSON lines on standard input and output."""

import os
import select
import signal
import socket
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress

import orjson

from rollcheck.model.errors import HarnessError
from rollcheck.targets.launcher import hear, tell

TAIL_MAX = 4000
CHUNK = 1 << 16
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


def ready(seconds: float, readers: Iterable[int], writer: int | None = None) -> list[int]:
    poll = select.poll()
    for descriptor in readers:
        poll.register(descriptor, select.POLLIN)
    if writer is not None:
        poll.register(writer, select.POLLOUT)
    return [descriptor for descriptor, _ in poll.poll(max(seconds, 0) * 1000)]


class Tail:
    """The end of what some processes wrote to standard error."""

    def __init__(self) -> None:
        self.data = b""
        self.pipes: set[int] = set()  # Of those that are running.

    def __str__(self) -> str:
        for pipe in self.pipes:
            self.drain(pipe)
        return self.data.decode(errors="replace")

    def last_line(self) -> str:
        return str(self).strip().rpartition("\n")[2]

    def take(self, pipe: int) -> bool:
        """False at its end."""
        data = os.read(pipe, CHUNK)
        self.data = (self.data + data)[-TAIL_MAX:]
        return bool(data)

    def drain(self, pipe: int) -> None:
        if ready(0, [pipe]):
            self.take(pipe)

    def wait(
        self, pipe: int, seconds: float, readers: list[int], writer: int | None = None
    ) -> list[int]:
        """As `ready`, reading the pipe meanwhile so that it never holds its writer up."""
        deadline, pipes = time.monotonic() + seconds, [pipe]
        while (left := deadline - time.monotonic()) > 0:
            found = ready(left, readers + pipes, writer)
            if pipe in found and not self.take(pipe):
                pipes = []
            if found := [each for each in found if each != pipe]:
                return found
        return []


class Child:
    """It runs in its own process group. In a network namespace, it can reach only `listener`."""

    def __init__(
        self, orders: socket.socket, order: object, tail: Tail, spend: Callable[[float], None]
    ) -> None:
        self.deadline = time.monotonic() + timeout()  # First, as it may refuse the setting.
        self.tail, self.buffer = tail, bytearray()
        self.status: int | None = None
        self.spend = spend  # Is told its CPU seconds when it ends.
        (stdin, input_), (self.output, stdout), (self.errors, stderr) = (os.pipe() for _ in "012")
        self.channel, channel = socket.socketpair()
        with ExitStack() as self.held:
            self.input = self.held.enter_context(open(input_, "wb", 0))
            self.held.enter_context(self.channel).settimeout(timeout())
            for descriptor in (self.output, self.errors):
                self.held.callback(os.close, descriptor)
            theirs = stdin, stdout, stderr, channel.detach()
            try:
                tell(orders, True, theirs)
            finally:
                for descriptor in theirs:
                    os.close(descriptor)
            tell(self.channel, order)
            self.pid, listeners = hear(self.channel)
            if not listeners:
                raise HarnessError("cannot start the target: its launcher has ended")
            self.listener = self.held.enter_context(socket.socket(fileno=listeners[0]))
            tail.pipes.add(self.errors)
            self.held.callback(tail.pipes.remove, self.errors)
            self.held = self.held.pop_all()
        os.set_blocking(input_, False)

    def send(self, line: object) -> None:
        """Also restarts the clock. Bytes are sent as they are, anything else as JSON."""
        data = memoryview((line if isinstance(line, bytes) else orjson.dumps(line)) + b"\n")
        self.deadline = time.monotonic() + timeout()
        try:
            while data:
                self._wait([], self.input.fileno())
                data = data[os.write(self.input.fileno(), data) :]
        except BrokenPipeError:
            raise self._ended() from None

    def receive(self) -> bytes | socket.socket:
        """The next line of output, or else the next connection to the listener."""
        searched = 0
        while (end := self.buffer.find(b"\n", searched)) < 0:
            searched = len(self.buffer)
            if self.output not in self._wait([self.output, self.listener.fileno()]):
                return self.listener.accept()[0]
            data = os.read(self.output, CHUNK)
            if not data:
                raise self._ended()
            if searched > LINE_MAX:
                raise HarnessError(f"the target wrote a line of more than {LINE_MAX} bytes")
            self.buffer += data
        line = bytes(self.buffer[:end])
        del self.buffer[: end + 1]
        return line

    def has_output(self, seconds: float) -> bool:
        """Whether it writes any within this time."""
        return bool(self.buffer or self.tail.wait(self.errors, seconds, [self.output]))

    def _wait(self, readers: list[int], writer: int | None = None) -> list[int]:
        found = self.tail.wait(self.errors, self.deadline - time.monotonic(), readers, writer)
        if not found:
            self.kill()
            raise Hung(f"it gave no answer within {timeout():g} s")
        return found

    def _ended(self) -> Gone:
        self.tail.wait(self.errors, 1, [self.channel.fileno()])
        code = self.kill()
        return Gone(f"it exited with status {code}" if code >= 0 else f"it died of signal {-code}")

    def exit(self) -> bool:
        """Close its input, as a client does that is done. Whether it then ended well."""
        self.input.close()
        self.deadline = time.monotonic() + timeout()
        with suppress(Gone):
            while self.status is None:
                if isinstance(peer := self.receive(), socket.socket):
                    peer.close()
        return self.status == 0

    def signal(self) -> None:
        """SIGKILL its process group, and do not wait."""
        if self.status is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)

    def kill(self) -> int:
        """Returns its status, once every process that it started is dead."""
        if self.status is None:
            self.status = -signal.SIGKILL
            with self.held:
                self.channel.shutdown(socket.SHUT_WR)
                if report := hear(self.channel)[0]:
                    self.status = report["status"]
                    self.spend(report["cpu"])
                self.tail.drain(self.errors)
        return self.status
