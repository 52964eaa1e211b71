"""The folder of a real program, which all its processes share, and the faults that strike it."""

import errno
import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from rollcheck.faults.storage.folder import Folder, remove
from rollcheck.faults.storage.gate import inside
from rollcheck.faults.storage.images import Image, Write
from rollcheck.faults.storage.naming import Namer
from rollcheck.faults.storage.syscalls import Held
from rollcheck.faults.storage.tears import landed
from rollcheck.model.calls import END, Strike
from rollcheck.targets.child import Child, Tail
from rollcheck.targets.environment import for_scratch
from rollcheck.targets.host import Host
from rollcheck.targets.passage import Passage

STORE = "store"
SPELL_SECONDS, SPELLS_MAX = 0.01, 20


class Storage:
    """The store's folder lies in `root`, beside the scratch folders of its processes.

    Syncs are noted while it is `tracked`. Whatever happens at other times counts as synced.
    """

    def __init__(self, host: Host, root: Path, stored: Callable[[str], bool]) -> None:
        self.host, self.root, self.path = host, root, root / STORE
        self.path.mkdir(parents=True)
        self.scratch = for_scratch(root)
        self.folder, self.errors = Folder(self.path, stored), Tail()
        self.children: list[Child] = []
        self.passage, self.namer = Passage(), Namer()
        self.tracked = self.edited = False
        if host.gate:
            with host.gate.lock:
                host.gate.deciders[str(root)] = self._decide

    def close(self) -> None:
        self.kill_all()
        if gate := self.host.gate:
            with gate.lock:
                del gate.deciders[str(self.root)]
        self.folder.close()
        remove(self.root)

    def kill(self, child: Child) -> None:
        if child in self.children:
            self.children.remove(child)
            child.kill()
            self.host.cpu_seconds += child.cpu_seconds
            self.namer = Namer()

    def kill_all(self) -> None:
        for child in self.children[:]:
            self.kill(child)

    def still(self) -> AbstractContextManager[None]:
        """Keeps every process from changing the folder, if there is a gate."""
        return self.host.gate.shut() if self.host.gate else nullcontext()

    def undecided(self) -> AbstractContextManager[object]:
        """Keeps the gate from deciding on a call."""
        return self.host.gate.lock if self.host.gate else nullcontext()

    def catch_up(self) -> None:
        """What the harness has edited by hand is on the disk."""
        if self.edited and self.tracked:
            self.write_back()
        self.edited = False

    def write_back(self) -> None:
        with self.still():
            self.folder.write_back()

    def look(self) -> Image:
        with self.still():
            self.catch_up()
            image = self.folder.look()
        return image if self.tracked else image.written_back()

    def power_off(self, unsynced: str) -> None:
        self.kill_all()
        if self.tracked and not (image := self.look()).all_synced():
            self.folder.restore(image.powered_off(unsynced))

    def restore(self, image: Image) -> None:
        self.kill_all()
        for path in self.root.iterdir():
            if path != self.path:
                remove(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        for_scratch(self.root)
        self.folder.restore(image)
        self.errors, self.edited = Tail(), False

    def end(self) -> None:
        """The reply has come. Whichever thread learns of it first stops the clock."""
        passage = self.passage
        with self.still() if passage.awaits_end else self.undecided():
            if not (passage.ended or passage.death):
                passage.ended = True
                if passage.looks is not None:
                    passage.keep(END, self.look())
                if passage.awaits_end and passage.reach(END):
                    self._signal()

    def let_finish(self) -> None:
        """Wait for what the store writes after its reply, until it is quiet."""
        passage, passed = self.passage, -1
        for _ in range(SPELLS_MAX):
            if not passage.wants_more or passed == len(passage.points):
                return
            passed = len(passage.points)
            time.sleep(SPELL_SECONDS)

    def _signal(self) -> None:
        for child in self.children:
            child.signal()

    # On the gate's thread, while a process waits

    def _decide(self, held: Held) -> int | None:
        if held.action != "sync-all" and not inside(str(self.root), held.path):
            return None
        passage, point = self.passage, self._point(held)
        if point and passage.awaits_end and not (passage.ended or passage.death):
            assert self.host.gate is not None
            self.host.gate.linger(passage.replied)  # It may reply first and write afterwards.
            if passage.replied.is_set():
                self.end()
        if passage.death:
            return -errno.EIO
        if held.action == "write" and held.path in passage.full:
            passage.full.remove(held.path)
            return -errno.ENOSPC
        if point:
            if passage.looks is not None:
                passage.keep(point, self.look(), self._write(point, held))
            if strike := passage.reach(point, [] if passage.ended else ["error"]):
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
        part, dies = b"", self.passage.death is not None
        if point.startswith("log.append"):
            part = landed(held.data, strike.cut, held.offset, os.stat(held.handle).st_size)
        if part:
            if self.tracked:
                self.folder.write(held, len(part))
            held.land(part, last=dies)
            self.passage.full.add(held.path)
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
