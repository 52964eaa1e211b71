"""The folder of a real program, which all its processes share, and the faults that strike it."""

import errno
import os
import shutil
import sqlite3
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TypeVar

from rollcheck.faults.storage import faketime
from rollcheck.faults.storage.base import Disturbed, Process, Storage
from rollcheck.faults.storage.folder import Folder, remove, require_room
from rollcheck.faults.storage.gate import Decision, Gate, inside
from rollcheck.faults.storage.images import Image, Write
from rollcheck.faults.storage.naming import Namer
from rollcheck.faults.storage.points import Points
from rollcheck.faults.storage.syscalls import Held
from rollcheck.faults.storage.tears import landed
from rollcheck.model.calls import END, Clock, Interlude, Strike
from rollcheck.model.errors import HarnessError

T = TypeVar("T")
STORE = "store"
SPELL_SECONDS, SPELLS_MAX = 0.01, 20
PATIENCE_SECONDS = 0.3  # A process that takes longer is taken to wait for the one that is held.
STILL_SECONDS = 2  # Within a call. A store may wait for the clock to tick.


class Gated(Storage):
    """The store's folder lies in `root`, beside the scratch folders of its processes.

    `stored` says whether a path in it is the store's. Any other is not struck or copied.
    Syncs are noted while it is `tracked`. Whatever happens at other times counts as synced.
    """

    copies_beside = False  # Files often hold their own path, or the id of a living process.
    clock_needs_restart = True

    def __init__(
        self, gate: Gate | None, root: Path, stored: Callable[[str], bool], tracked: bool
    ) -> None:
        super().__init__()
        self.gate, self.root, self.path = gate, root, root / STORE
        self.path.mkdir(parents=True)
        self.folder, self.namer = Folder(self.path, stored), Namer()
        self.tracked, self.edited = tracked, False
        self.full: set[str] = set()  # Files whose last write was short, so that the next fails.
        self.reply = threading.Event()
        self.interlude: futures.Future[None] | None = None  # That of the call under way.
        self.clock_file = root / "clock"
        self.made = root  # What goes with it.
        if gate:
            with gate.lock:
                gate.refused, gate.deciders[str(root)] = [], self._decide

    def close(self) -> None:
        if self.interlude:  # The run was interrupted.
            self._signal()
            futures.wait([self.interlude])
        self.kill_all()
        if self.gate:
            with self.gate.lock:
                del self.gate.deciders[str(self.root)]
        self.folder.close()
        remove(self.made)

    @contextmanager
    def starting(self) -> Iterator[None]:
        self._catch_up()
        refused = self.gate.refused if self.gate else []
        yield
        if self.gate:  # A toolchain tries to write where it is installed, and does without.
            self.gate.refused = refused

    def kill(self, process: Process) -> None:
        super().kill(process)
        self.namer = Namer()

    def still(self) -> AbstractContextManager[None]:
        return self.gate.shut() if self.gate else nullcontext()

    def _undecided(self) -> AbstractContextManager[object]:
        """Keeps the gate from deciding on a call."""
        return self.gate.lock if self.gate else nullcontext()

    def _catch_up(self) -> None:
        """What the harness has edited by hand is on the disk."""
        if self.edited and self.tracked:
            with self.still():
                self.folder.write_back()
        self.edited = False

    # Faults

    @contextmanager
    def striking(self, points: Points) -> Iterator[None]:
        tracked = self.tracked
        cut = any(each.strike.effect == "power-loss" for each in points.countdowns)
        if not tracked and (cut or points.sweeping):
            with self.still():
                self.tracked = self.edited = True
                self._catch_up()
        self.reply = threading.Event()
        try:
            with super().striking(points), self._ticking():
                yield
        finally:
            self.tracked, self.full = tracked, set()
        if self.gate and self.gate.failure:
            raise HarnessError(f"cannot follow the target's calls: {self.gate.failure}")

    def pause(self, point: str) -> None:
        if interlude := self.points.interlude_at(point):
            self._begin(interlude)()

    def _begin(self, interlude: Interlude) -> Callable[[], object]:
        """On a thread of its own. Returns the function that waits for as long as is useful."""
        pool = futures.ThreadPoolExecutor(1)
        self.interlude = pool.submit(interlude.action)
        pool.shutdown(wait=False)
        return partial(futures.wait, [self.interlude], PATIENCE_SECONDS)

    def settle(self, died: bool) -> None:
        if interlude := self.interlude:
            if died:  # What it has left may keep the other waiting.
                self._signal()
            futures.wait([interlude])
            self.interlude = None
            interlude.result()

    def now(self) -> int:
        behind, still_at = self.clock or (0, None)
        return still_at or int(time.time()) + 1 - behind

    def set_clock(self, clock: Clock | None) -> None:
        self.clock = clock
        if clock:
            faketime.write(self.clock_file, clock)

    @contextmanager
    def _ticking(self) -> Iterator[None]:
        if not (self.clock and self.clock.still_at):
            yield
            return
        timer = threading.Timer(STILL_SECONDS, self.set_clock, [Clock(self.clock.behind)])
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def replied(self) -> None:
        """Then wait for what the store writes after its reply, until it is quiet."""
        self.reply.set()
        self._end()
        points, passed = self.points, -1
        for _ in range(SPELLS_MAX):
            if not points.wants_more or passed == len(points.passed):
                return
            passed = len(points.passed)
            time.sleep(SPELL_SECONDS)

    def _end(self) -> None:
        """Whichever thread learns of the reply first stops the clock."""
        points = self.points
        with self.still() if points.awaits_end else self._undecided():
            if not (points.ended or points.death):
                points.ended = True
                if points.sweeping:
                    points.keep(END, self.image())
                if points.awaits_end and points.reach(END):
                    self._signal()

    def _signal(self) -> None:
        for process in self.processes[:]:
            process.signal()

    def death(self) -> Strike | None:
        with self._undecided():
            if not self.points.death:
                self.points, self.full = Points(), set()
            return self.points.death

    def unsynced(self) -> bool:
        return self.tracked and not self.image().all_synced()

    def power_off(self, unsynced: str) -> None:
        self.kill_all()
        if self.tracked and not (image := self.image()).all_synced():
            self.folder.restore(image.powered_off(unsynced))

    @property
    def interruptions(self) -> int:
        return self.gate.withdrawn if self.gate else 0

    def require_undisturbed(self, interruptions: int) -> None:
        """A signal may have given a held call `EINTR`."""
        if self.gate:
            self.gate.flush()
        if self.interruptions != interruptions:
            raise Disturbed

    def vouch(self) -> None:
        if self.gate:
            self.gate.require_no_trespass()
        require_room(self.root)

    # Images and files

    def image(self) -> Image:
        with self.still():
            self._catch_up()
            image = self.folder.look()
        return image if self.tracked else image.written_back()

    def restore(self, image: Image) -> None:
        self.kill_all()
        for path in self.root.iterdir():
            if path != self.path:
                remove(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        self.folder.restore(image)
        self.set_clock(self.clock)
        self.edited = False

    def opened(self, image: Image) -> AbstractContextManager[Storage]:
        self.restore(image)
        return nullcontext(self)

    def names(self, pattern: str) -> list[str]:
        """Only real files inside the folder, because faults rewrite them."""
        found = (path for path in self.path.glob(pattern) if path.is_file())
        return sorted(str(path.relative_to(self.path)) for path in found if path.resolve() == path)

    def read(self, name: str) -> bytes:
        return (self.path / name).read_bytes()

    def size(self, name: str) -> int:
        return (self.path / name).stat().st_size

    def write(self, name: str, data: bytes | None) -> None:
        self.edited, path = True, self.path / name
        if data is None:
            path.unlink()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)

    def query(self, name: str, query: Callable[[sqlite3.Connection], T]) -> T | None:
        path = self.path / name
        try:
            return _queried(f"{path.as_uri()}?mode=ro", query) if path.exists() else None
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_READONLY"):
                raise
        # A crash left a journal to roll back. In the store's own folder that is the store's job.
        with tempfile.TemporaryDirectory(prefix="rollcheck-") as scratch:
            for part in path.parent.glob(f"{path.name}*"):
                shutil.copy(part, scratch)
            return _queried(Path(scratch, path.name).as_uri(), query)

    # On the gate's thread, while a process waits

    def _decide(self, held: Held) -> Decision:
        if held.action != "sync-all" and not inside(str(self.root), held.path):
            return None
        points, point = self.points, self._point(held)
        if self.interlude and not self.interlude.done():  # It may be the other process's.
            point = None
        if point and (interlude := points.interlude_at(point)):
            return self._begin(interlude)
        if point and points.awaits_end and not (points.ended or points.death):
            assert self.gate is not None
            self.gate.linger(self.reply)  # It may reply first and write afterwards.
            if self.reply.is_set():
                self._end()
        if points.death:
            return -errno.EIO
        if held.action == "write" and held.path in self.full:
            self.full.remove(held.path)
            return -errno.ENOSPC
        if point:
            points.name_file(inside(str(self.path), held.path) or "")
            if points.sweeping:
                points.keep(point, self.image(), self._write(point, held))
            if strike := points.reach(point, [] if points.ended else ["error"]):
                return self._strike(strike, point, held)
        if self.tracked:
            self._note(held)
        return None

    def _point(self, held: Held) -> str | None:
        """A sync is one in the scratch folders too, where a store may keep its drafts."""
        paths = [inside(str(self.path), path) for path in (held.path, held.source)]
        stored = any(path and self.folder.stored(path) for path in paths)
        elsewhere = held.action.startswith("sync") and not any(paths)
        return self.namer.point(held) if stored or elsewhere else None

    def _write(self, point: str, held: Held) -> Write | None:
        if not point.startswith("log.append"):
            return None
        return Write(self.folder.key(held.handle), held.offset, held.data)

    def _strike(self, strike: Strike, point: str, held: Held) -> int:
        part, dies = b"", self.points.death is not None
        if point.startswith("log.append"):
            part = landed(held.data, strike.cut, held.offset, os.stat(held.handle).st_size)
        if part:
            if self.tracked:
                self.folder.write(held, len(part))
            held.land(part, last=dies)
            self.full.add(held.path)
        if dies:
            self._signal()
        elif held.action == "sync" and self.tracked:
            self.folder.sync(held, fails=True)
        elif held.action == "sync-all" and self.tracked:
            self._note(held)  # sync(2) has no way to fail.
        return len(part) or -(errno.ENOSPC if held.action in ("write", "allocate") else errno.EIO)

    def _note(self, held: Held) -> None:
        folder = self.folder
        if held.action == "sync-all":
            with self.still():
                folder.sync_all(held.process)
        elif held.action == "sync" and os.path.exists(held.handle):
            with self.still():
                folder.sync(held, fails=False)
        elif held.action == "write":
            folder.write(held, held.size)
        elif held.truncates_to is not None and os.path.isfile(held.handle):
            folder.truncate(held, held.truncates_to)


def _queried(uri: str, query: Callable[[sqlite3.Connection], T]) -> T:
    with closing(sqlite3.connect(uri, uri=True)) as db:
        db.execute("BEGIN")
        return query(db)
