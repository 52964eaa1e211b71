"""The harness's side of `forker`: Python processes that start in milliseconds."""

import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import IO, Any

import rollcheck
from rollcheck.model.errors import HarnessError
from rollcheck.stateful_tests.targets.child import timeout

FORKER = Path(__file__).with_name("forker.py")


class Warm:
    """A parent that has imported `MODULE:FACTORY`, the first of the arguments."""

    def __init__(self, python: str, arguments: Sequence[str], env: Mapping[str, str]) -> None:
        self.name, self.numbers = arguments[0], count()
        self.orders, theirs = socket.socketpair()
        self.answers = self.orders.makefile("rb")
        self.orders.settimeout(timeout())
        self.errors = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            self.parent = subprocess.Popen(
                [python, str(FORKER), rollcheck.__path__[0], *arguments],
                stdin=theirs.fileno(),
                stdout=self.errors,
                stderr=self.errors,
                env=env,
                start_new_session=True,
            )

    def order(self, descriptors: Sequence[int], **order: object) -> Any:
        number = next(self.numbers)
        with suppress(OSError):
            socket.send_fds(
                self.orders, [json.dumps(order | {"number": number}).encode()], descriptors
            )
            for answered, answer in map(json.loads, self.answers):
                if answered == number:  # An interrupt can leave an earlier answer unread.
                    return answer
        with suppress(subprocess.TimeoutExpired):
            self.parent.wait(1)
        self.errors.seek(0)
        said = self.errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        ended = self.parent.returncode is not None
        cause = said if ended and said else "its import ended the process" if ended else "it hangs"
        raise HarnessError(f"cannot load {self.name}: {cause}")

    def launch(self, channel: int, seccomp: str, errors: IO[bytes]) -> "Fork":
        (their_input, our_input), (our_output, their_output) = os.pipe(), os.pipe()
        streams = open(our_input, "wb", 0), open(our_output, "rb", 0)  # noqa: SIM115
        try:
            pid = self.order([their_input, their_output, errors.fileno(), channel], seccomp=seccomp)
        except BaseException:
            for stream in streams:
                stream.close()
            raise
        finally:
            os.close(their_input)
            os.close(their_output)
        return Fork(self, pid, *streams)

    def close(self) -> None:
        with suppress(ProcessLookupError, PermissionError):  # With whatever its import started.
            os.killpg(self.parent.pid, signal.SIGKILL)
        self.parent.wait()
        for stream in (self.answers, self.orders, self.errors):
            stream.close()


class Fork:
    """As much of `Popen` as a `Child` needs. Only its parent can wait for it."""

    def __init__(self, warm: Warm, pid: int, stdin: IO[bytes], stdout: IO[bytes]) -> None:
        self.warm, self.pid = warm, pid
        self.stdin: IO[bytes] | None = stdin
        self.stdout: IO[bytes] | None = stdout
        self.returncode: int | Any = None

    def wait(self, timeout: float | None = None) -> int:
        deadline = time.monotonic() + (timeout or 0)
        while self.returncode is None:
            self.returncode = self.warm.order((), pid=self.pid, block=timeout is None)
            if self.returncode is None:
                if time.monotonic() > deadline:
                    raise subprocess.TimeoutExpired(self.warm.name, timeout or 0)
                time.sleep(0.002)
        return self.returncode
