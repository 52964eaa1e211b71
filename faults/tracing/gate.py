"""Holds a process at each system call that changes its folder, until the harness has decided.

strace counts calls per thread, so it cannot fail "the third append" of a program whose writes
move between threads. A seccomp filter with a listener can: see seccomp_unotify(2). The launcher
installs `program()`, and a `Gate` answers for it on a thread of its own.
"""

import ctypes
import errno
import fcntl
import os
import platform
import select
import struct
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from rollcheck.faults.tracing.changes import FRAME_HEADER, Change, inside

ON_DESCRIPTORS = ("write", "pwrite64", "writev", "pwritev", "fsync", "fdatasync", "ftruncate")
ON_PATHS = ("unlinkat", "renameat", "renameat2", "unlink", "rename")
# The audit architecture, the number of seccomp(2), and those of the calls above.
MACHINES = {
    "x86_64": (0xC000003E, 317, (1, 18, 20, 296, 74, 75, 77, 263, 264, 316, 87, 82)),
    "aarch64": (0xC00000B7, 277, (64, 68, 66, 70, 82, 83, 46, 35, 38, 276)),
}
ARCHITECTURE, SECCOMP, _NUMBERS = MACHINES.get(platform.machine(), (0, 0, ()))
NAMES = dict(zip(_NUMBERS, ON_DESCRIPTORS + ON_PATHS, strict=False))

RECEIVE, SEND, SET_FLAGS, SYNC_WAKE_UP, CONTINUE = 0xC0502100, 0xC0182101, 0x40082104, 1, 1
NOTICE, RESPONSE = struct.Struct("QI4xi12x6Q"), struct.Struct("QqiI")
PIDFD_OPEN, PIDFD_GETFD, AT_FDCWD = 434, 438, -100
QUIET_SECONDS = 2


def program(ignored_size: int = 0) -> bytes:
    """Classic BPF that asks about the calls in NAMES, unless they are on a standard stream.

    A `write` of `ignored_size` bytes passes too. Event loops wake themselves with 8.
    """
    load, equal, at_least, give, allow, ask = 0x20, 0x15, 0x35, 0x06, 0x7FFF0000, 0x7FC00000
    number_at, architecture_at, descriptor_at, size_at = 0, 4, 16, 32
    code = [(load, 0, 0, architecture_at), (equal, 0, len(NAMES) + 1, ARCHITECTURE)]
    code.append((load, 0, 0, number_at))
    for place, (number, name) in enumerate(NAMES.items()):
        tests_skipped = 0 if name == "write" else 1 if name in ON_DESCRIPTORS else 2
        code.append((equal, len(NAMES) - place + 2 * tests_skipped, 0, number))
    code += [(give, 0, 0, allow)]
    code += [(load, 0, 0, size_at), (equal, 3, 0, ignored_size)]
    code += [(load, 0, 0, descriptor_at), (at_least, 0, 1, 3)]
    code += [(give, 0, 0, ask), (give, 0, 0, allow)]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in code)


class Verdict(NamedTuple):
    """The call is not made. Instead `landed` is written; with none, it fails for lack of space."""

    landed: bytes = b""
    then: Callable[[], None] | None = None  # Runs before the process can go on.


class Gate:
    def __init__(
        self, listener: int, pid: int, folder: Path, decide: Callable[[Change], Verdict | None]
    ) -> None:
        self.listener, self.pid, self.folder, self.decide = listener, pid, str(folder), decide
        self.lock = threading.Lock()
        self.failure: Exception | None = None  # Of the gate itself.
        with suppress(OSError):  # Halves the cost of a call, from Linux 6.6 on.
            fcntl.ioctl(listener, SET_FLAGS, SYNC_WAKE_UP)
        self.closing, self.closer = os.pipe()
        self.thread = threading.Thread(target=self._serve, daemon=True)
        self.thread.start()

    def close(self) -> None:
        os.close(self.closer)
        self.thread.join()
        os.close(self.closing)
        os.close(self.listener)

    @contextmanager
    def shut(self) -> Iterator[None]:
        """Lets no change begin, and waits for those under way: until every thread sleeps."""
        with self.lock:
            deadline, calm = time.monotonic() + QUIET_SECONDS, 0
            while calm < 2 and time.monotonic() < deadline:
                calm = 0 if _busy(self.pid) else calm + 1
                time.sleep(0 if calm else 0.002)
            yield

    def _serve(self) -> None:
        waiting = select.poll()
        waiting.register(self.listener, select.POLLIN)
        waiting.register(self.closing, select.POLLIN)
        while waiting.poll() == [(self.listener, select.POLLIN)]:
            with self.lock, suppress(FileNotFoundError):  # The caller has been killed.
                notice = bytearray(NOTICE.size)
                fcntl.ioctl(self.listener, RECEIVE, notice)
                key, thread, number, *arguments = NOTICE.unpack(notice)
                try:
                    answer = self._answer(thread, NAMES[number], arguments)
                except Exception as error:
                    self.failure, answer = error, None
                fcntl.ioctl(self.listener, SEND, RESPONSE.pack(key, *answer or (0, 0, CONTINUE)))

    def _answer(
        self, thread: int, name: str, arguments: Sequence[int]
    ) -> tuple[int, int, int] | None:
        try:
            change = self._change(thread, name, arguments)
        except (FileNotFoundError, ProcessLookupError):  # A bad descriptor, or a dead caller.
            return None
        verdict = self.decide(change) if change else None
        if change is None or verdict is None:
            return None
        if verdict.landed:
            _write_as(thread, arguments[0], verdict.landed, change.offset)
        if verdict.then:
            verdict.then()
        failure = errno.ENOSPC if change.action == "write" else errno.EIO
        return (len(verdict.landed), 0, 0) if verdict.landed else (0, -failure, 0)

    def _change(self, thread: int, name: str, arguments: Sequence[int]) -> Change | None:
        if name in ON_PATHS:
            relative = "at" in name
            directory = ctypes.c_int(arguments[0]).value if relative else AT_FDCWD
            base = os.readlink(
                f"/proc/{thread}/" + ("cwd" if directory == AT_FDCWD else f"fd/{directory}")
            )
            given = os.fsdecode(_memory(thread, arguments[relative], 4096).partition(b"\0")[0])
            full = os.path.normpath(os.path.join(base, given))
            path = inside(self.folder, full) if os.path.lexists(full) else None
            return Change("rename" if "rename" in name else "unlink", path) if path else None
        path = inside(self.folder, os.readlink(f"/proc/{thread}/fd/{arguments[0]}"))
        if path is None or path.endswith(" (deleted)"):
            return None
        if "write" not in name:
            return Change("truncate" if name == "ftruncate" else "sync", path)
        parts = [(arguments[1], arguments[2])]
        if name.endswith("v"):
            parts = list(struct.iter_unpack("QQ", _memory(thread, arguments[1], 16 * arguments[2])))
        if path.endswith("-wal") and arguments[2] > FRAME_HEADER:
            parts = []  # Nobody looks at a page, and there are many.
        data = b"".join(_memory(thread, *part) for part in parts)
        return Change("write", path, data, arguments[3] if name[0] == "p" else None)


def _memory(thread: int, address: int, size: int) -> bytes:
    descriptor = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        return os.pread(descriptor, size, address)
    finally:
        os.close(descriptor)


def _write_as(thread: int, descriptor: int, data: bytes, offset: int | None) -> None:
    """Through the caller's own open file, so that its offset moves."""
    status = Path(f"/proc/{thread}/status").read_text()
    process = int(status.partition("Tgid:")[2].split()[0])
    with (
        _opened("pidfd_open", PIDFD_OPEN, process) as handle,
        _opened("pidfd_getfd", PIDFD_GETFD, handle, descriptor) as borrowed,
    ):
        os.write(borrowed, data) if offset is None else os.pwrite(borrowed, data, offset)


@contextmanager
def _opened(name: str, number: int, *arguments: int) -> Iterator[int]:
    """A system call's descriptor. Called by number, since some builds of Python lack these."""
    descriptor = ctypes.CDLL(None, use_errno=True).syscall(number, *arguments, 0)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), f"{name} is refused")
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _busy(pid: int) -> bool:
    try:
        stats = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/stat")]
    except (FileNotFoundError, ProcessLookupError):
        return True
    return any(stat.rpartition(") ")[2][0] in "RDt" for stat in stats)
