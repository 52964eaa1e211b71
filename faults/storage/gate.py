"""Holds a target's processes at each call that changes a file, until the harness has decided.

The launcher installs the filter of `syscalls`, which every process below it inherits, and a `Gate`
answers for it on a thread of its own: see seccomp_unotify(2). It guards against a store's mistakes,
and is no sandbox for a hostile program.
"""

import errno
import fcntl
import os
import re
import select
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rollcheck.faults.storage.syscalls import WRITING, Held
from rollcheck.model.errors import HarnessError

RECEIVE, SEND, VALID, SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082102, 0x40082104
SYNC_WAKE_UP, CONTINUE = 1, 1
NOTICE, RESPONSE = struct.Struct("QI4xi12x6Q"), struct.Struct("QqiI")
QUIET_SECONDS, LINGER_SECONDS, CALL_NANOSECONDS = 2, 0.003, 20_000_000
# What is nobody's data: a process's own entries, semaphores, nameless memory, terminals and sinks.
HARMLESS = re.compile(r"/dev/shm/sem\.|/proc/\d+/|/memfd:|[^/]|$")
SINKS = re.compile(r"/dev/(null|zero|full|u?random|tty|ptmx|pts/\d+)$")

Notice = tuple[int, ...]  # A key, a thread, the call's number and its arguments.
# Returns what the call is to return, negative for an error, or None to let it be made.
# Or else a function that waits: other calls go by meanwhile, and then this one is shown again.
Decision = int | Callable[[], object] | None
Decide = Callable[[Held], Decision]


def inside(folder: str, path: str) -> str | None:
    """An absolute path as one relative to the folder, if it lies there."""
    if path.startswith(f"{folder}/"):
        return path[len(folder) + 1 :]
    return "." if path == folder else None


class Gate:
    """Refuses a change outside `scratch` and the deciders' folders. They are shown any other.

    It learns of a call that a signal took back only from the next one, which `flush` has made.
    """

    def __init__(self, listener: int, scratch: str, flush: Callable[[], None]) -> None:
        self.listener, self.scratch, self.flush = listener, scratch, flush
        self.deciders: dict[str, Decide] = {}  # By the folder that each is allowed.
        self.lock = threading.RLock()
        self.failure: Exception | None = None  # Of the gate itself.
        self.refused: list[str] = []  # Paths, for the harness to take.
        self.withdrawn = 0  # Calls that a signal took back before they could be answered.
        self.released: set[int] = set()  # Threads whose last call may not have ended.
        with suppress(OSError):  # Halves the cost of a call, from Linux 6.6 on.
            fcntl.ioctl(listener, SET_FLAGS, SYNC_WAKE_UP)
        self.expected: int | None = None  # The next call's key.
        self.postponed: list[Notice] = []
        self.holder: threading.Thread | None = None
        self.closing, self.closer = os.pipe()
        self.waiting = select.poll()
        self.waiting.register(listener, select.POLLIN)
        self.waiting.register(self.closing, select.POLLIN)
        self.thread = threading.Thread(target=self._serve, daemon=True)
        self.thread.start()

    def close(self) -> None:
        os.close(self.closer)
        self.thread.join()
        if self.holder:
            self.holder.join()
        os.close(self.closing)
        os.close(self.listener)

    def require_no_trespass(self) -> None:
        if self.refused:
            raise HarnessError(
                f"the target tried to change {self.refused[-1]}, and was stopped:"
                " it may write only in its folder, $HOME and $TMPDIR"
            )

    @contextmanager
    def shut(self) -> Iterator[None]:
        """Lets no change begin, and waits for those under way.

        Nothing tells when a call ends. But a thread that sleeps is in no call on a file, and nor
        is one that has since run for longer than such a call takes.
        """
        with self.lock:
            deadline = time.monotonic() + QUIET_SECONDS
            for thread in self.released.copy():  # One that makes another call leaves the set.
                first = ran = _running(thread)
                while first is not None and ran is not None and ran - first < CALL_NANOSECONDS:
                    if thread not in self.released or time.monotonic() > deadline:
                        break
                    time.sleep(0.0001)
                    ran = _running(thread)
            self.released.clear()
            yield

    def linger(self, until: threading.Event) -> None:
        """For a decider: keep its call a moment longer, and let only calls on no file go by."""
        deadline = time.monotonic() + LINGER_SECONDS
        while not until.is_set() and time.monotonic() < deadline:
            if self._called(1):
                self._take(self._receive(), lingering=True)

    def _called(self, milliseconds: int | None) -> bool:
        return self.waiting.poll(milliseconds) == [(self.listener, select.POLLIN)]

    def _serve(self) -> None:
        while self.postponed or self._called(None):
            notice = self.postponed.pop(0) if self.postponed else self._receive()
            with self.lock:
                self._take(notice)

    def _receive(self) -> Notice | None:
        data = bytearray(NOTICE.size)
        try:
            fcntl.ioctl(self.listener, RECEIVE, data)
        except (FileNotFoundError, InterruptedError):  # The caller was killed, or took a signal.
            return None
        notice: Notice = NOTICE.unpack(data)
        self.withdrawn += self.expected not in (None, notice[0])  # The kernel counts its keys.
        self.expected = (notice[0] + 1) % 2**64
        self.released.discard(notice[1])
        return notice

    def _take(self, notice: Notice | None, lingering: bool = False) -> None:
        if notice is None:
            return
        key, thread, number, *values = notice
        result = None
        try:
            held = Held(thread, number, values)
        except (OSError, OverflowError) as error:
            result = -errno.EBADF if isinstance(error, FileNotFoundError) else -errno.EFAULT
        else:
            if held.path.startswith("/") or held.action == "sync-all":
                if lingering:
                    return self.postponed.append(notice)
                if callable(decision := self._answer(key, held)):
                    self.holder = threading.Thread(target=self._hold, args=(notice, decision))
                    return self.holder.start()
                if (result := decision) is None:
                    self.released.add(thread)
        answer = (0, 0, CONTINUE) if result is None else (max(result, 0), min(result, 0), 0)
        with suppress(FileNotFoundError):
            fcntl.ioctl(self.listener, SEND, RESPONSE.pack(key, *answer))

    def _hold(self, notice: Notice, wait: Callable[[], object]) -> None:
        wait()
        with self.lock:
            self._take(notice)

    def _answer(self, key: int, held: Held) -> Decision:
        try:
            if self._trespasses(held):
                return -errno.EROFS
            results = [decide(held) for decide in self.deciders.values()]
        except Exception as error:
            with suppress(FileNotFoundError):  # It is no failure if the caller was killed.
                fcntl.ioctl(self.listener, VALID, struct.pack("Q", key))
                self.failure = error
            return -errno.EIO
        # What is on the disk is simulated, so a real sync would only take time.
        unasked = 0 if held.action.startswith("sync") else None
        return next((each for each in results if each is not None), unasked)

    def _trespasses(self, held: Held) -> bool:
        action = held.action
        if action.startswith("sync") or (action == "open" and not held.flags & WRITING):
            return False
        for path in (held.path, held.source):
            folders = self.scratch, *self.deciders
            if HARMLESS.match(path) or any(inside(folder, path) for folder in folders):
                continue
            if SINKS.match(path) and action in ("open", "write", "truncate"):
                continue
            # A call that must fail anyway is left to give its own error, which `mkdir -p` expects.
            needs_it = action in ("unlink", "truncate", "label", "connect")
            if (needs_it or action == "create") and os.path.lexists(path) != needs_it:
                continue
            if "/__pycache__" not in path:  # Python does without.
                self.refused = [*self.refused[-9:], path]
            return True
        return False


def _running(thread: int) -> int | None:
    """The nanoseconds for which it has run, unless it sleeps or is gone."""
    with suppress(FileNotFoundError, ProcessLookupError):
        with open(f"/proc/{thread}/task/{thread}/stat", "rb") as file:
            fields = file.read().rpartition(b") ")[2].split()
        if fields[0] in b"RD":
            return (int(fields[11]) + int(fields[12])) * 10**9 // os.sysconf("SC_CLK_TCK")
    return None
