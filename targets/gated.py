"""The base of every target that is a child process and works on one folder.

A subclass says how to start the process and how to make a call. It gets crash images, power
loss, kills at file-system points, I/O errors and short writes, as far as its `Host` allows.
"""

import marshal
import os
import shutil
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Self

from rollcheck.faults.storage.gated import STORE, Storage
from rollcheck.faults.storage.images import Image
from rollcheck.faults.storage.naming import is_shared_memory
from rollcheck.model.calls import Call, Exit, Injection, Outcome, Request, Strike
from rollcheck.model.claims import Claims, Death
from rollcheck.model.copying import copy
from rollcheck.model.errors import HarnessError
from rollcheck.targets.base import CrashImage, Disturbed, Site, Snapshot, Target
from rollcheck.targets.child import Child, Gone, Hung
from rollcheck.targets.host import Host
from rollcheck.targets.passage import Passage


class GatedSite(Site):
    copies_beside = False  # Files often hold their own path, or the id of a living process.

    def __init__(self, host: Host, claims: Claims, root: Path | None = None) -> None:
        self.host, self.claims = host, claims
        self.storage = Storage(host, root or host.new_root(), self.stored)
        self.root, self.folder = self.storage.root, self.storage.path
        self.child: Child | None = None
        if host.gate:
            host.gate.refused = []
        # A promise to survive power loss is checked against every sync that was ever made.
        self.storage.tracked = "power-loss" in claims.survives
        self.owned = ExitStack()
        self.owned.callback(self.storage.close)

    # What a subclass provides

    @abstractmethod
    def launch(self) -> Child:
        """Start the process, by `host.start`."""

    @abstractmethod
    def greet(self, child: Child) -> None:
        """Make a new process ready for calls."""

    @abstractmethod
    def perform(self, call: Call) -> Outcome:
        """Make a call on `self.connect()`. Let `Gone` pass."""

    def requests(self) -> tuple[Request, ...]:
        """The model requests seen so far of the call that the process died in."""
        return ()

    def stored(self, path: str) -> bool:
        """Whether a path under `folder` is the store's. Any other is not struck or copied."""
        return True

    def projection_files(self) -> list[Path]:
        """projection-file"""
        raise NotImplementedError

    def relocate(self, snapshot: Snapshot) -> None:
        """The folder was restored at another path than its own."""
        if any(bytes(snapshot.origin) in file.data for file in snapshot.image.files.values()):
            raise HarnessError(f"the image names its own path, {snapshot.origin}, which is taken")

    # What a subclass uses

    def connect(self) -> Child:
        if self.child is None:
            self.storage.catch_up()
            gate = self.host.gate
            refused = gate.refused if gate else []
            self.child = self.launch()
            self.storage.children.append(self.child)
            self.greet(self.child)
            if gate:  # A toolchain tries to write where it is installed, and does without.
                gate.refused = refused
        return self.child

    def reach(self, point: str, effects: Sequence[str] = ("cancel", "error")) -> Strike | None:
        """The process waits for the harness here, as at `model.respond`.

        A death is raised as `Gone`. One of `effects` is returned, for the caller to carry out.
        """
        passage = self.storage.passage
        strike = None if passage.death else passage.reach(point, effects)
        if passage.death:
            raise Gone("it was killed")
        return strike

    def withdrawn(self) -> int:
        return self.host.gate.withdrawn if self.host.gate else 0

    def require_undisturbed(self, withdrawn: int) -> None:
        """For a failure with no fault: a signal may have given a held call `EINTR`."""
        self.host.flush_gate()
        if self.withdrawn() != withdrawn:
            raise Disturbed

    def masked(self, text: str) -> str:
        return self.host.masked(text.replace(str(self.folder), "$STORE"))

    # Site

    def call(self, call: Call, injections: Sequence[Injection] = ()) -> Outcome:
        return self._call(call, Passage(injections))

    def sweep(
        self, call: Call, injections: Sequence[Injection]
    ) -> tuple[Outcome, list[CrashImage]]:
        passage = Passage(injections, sweeping=True)
        outcome = self._call(call, passage)
        return outcome, list(passage.images(self._reopened, self.root))

    def stop(self, death: Death | None, unsynced: str = "lost") -> bool:
        child, self.child, self.may_exit = self.child, None, False
        try:
            saved = child is not None and death is None and child.exit()
        finally:
            if child:
                self.storage.kill(child)
        if death == "power-loss":
            self.storage.power_off(unsynced)
        return saved

    def close(self) -> None:
        with self.owned:
            self.stop("kill")

    def vouch(self) -> None:
        self.host.require_no_trespass()
        self.host.require_room()

    def stderr(self) -> str:
        if self.child and self.child.status is None:
            self.child.tail.drain(self.child.errors)
        return self.masked(str(self.storage.errors))

    def unsynced(self) -> bool:
        return self.storage.tracked and not self.storage.look().all_synced()

    def save_projection(self) -> bytes:
        """Its files as they are. After a kill SQLite may be unable to read them without writing."""
        with self.storage.still():
            paths = [path for path in self.projection_files() if not is_shared_memory(str(path))]
            return marshal.dumps({str(p.relative_to(self.folder)): p.read_bytes() for p in paths})

    def restore_projection(self, saved: bytes | None) -> None:
        self.storage.edited = True
        for path in self.projection_files():
            path.unlink()
        for name, data in marshal.loads(saved).items() if saved else ():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(data)

    def snapshot(self) -> Snapshot:
        return Snapshot(self.storage.look(), self.folder)

    def clone(self) -> Callable[[], Site]:
        return partial(self._reopened, self.storage.look())

    def rival(self) -> Self:
        rival = copy(self)
        rival.child, rival.may_exit, rival.owned = None, False, ExitStack()
        return rival

    def _reopened(self, image: Image) -> Site:
        self.stop("kill")
        self.storage.restore(image)
        return self.rival()

    def _call(self, call: Call, passage: Passage) -> Outcome:
        storage, tracked = self.storage, self.storage.tracked
        cut = any(each.strike.effect == "power-loss" for each in passage.triggers)
        if not tracked and (cut or passage.looks is not None):
            with storage.still():
                storage.write_back()
                storage.tracked, storage.edited = True, False
        storage.passage, withdrawn = passage, self.withdrawn()
        may_exit = self.may_exit
        try:
            outcome, hung = self._answered(call, passage)
        finally:
            storage.passage, storage.tracked = Passage(), tracked
        # A program may exit on an I/O error, even after its reply. It may not hang.
        struck = passage.struck or (may_exit and outcome.status == "died")
        self.may_exit |= passage.failed and self.child is not None
        if not (struck or (outcome.status == "ok" and outcome.saved)):
            self.require_undisturbed(withdrawn)
        if self.host.gate and self.host.gate.failure:
            raise HarnessError(f"cannot follow the target's calls: {self.host.gate.failure}")
        return outcome._replace(
            message=self.masked(outcome.message),
            struck=struck and not (hung and passage.death is None),
            points=tuple(passage.points),
        )

    def _answered(self, call: Call, passage: Passage) -> tuple[Outcome, bool]:
        hung = False
        try:
            if isinstance(call, Exit):
                self.connect().exit()
            outcome = Outcome("ok") if isinstance(call, Exit) else self.perform(call)
            passage.replied.set()
            self.storage.end()
            self.storage.let_finish()
        except Gone as gone:
            outcome = Outcome("died", requests=self.requests(), message=str(gone))
            hung = isinstance(gone, Hung)
        with self.storage.undecided():
            if not passage.death:
                self.storage.passage = Passage()
        if strike := passage.death:
            if not passage.ended:
                outcome = Outcome("died", requests=outcome.requests)
            outcome = outcome._replace(death=strike.death)
            self.stop(strike.death, strike.unsynced)
        elif outcome.status == "died":
            self.stop("kill")
        return outcome, hung


class GatedTarget(Target):
    def __init__(self, host: Host) -> None:
        self.host, self.limits = host, host.limits

    @abstractmethod
    def open(self, root: Path | None = None) -> GatedSite: ...

    @property
    def cpu_seconds(self) -> float:
        return self.host.cpu_seconds

    def restored(self, snapshot: Snapshot) -> Site:
        """At its own path, if that is in a temporary folder of ours which can be made again."""
        origin = snapshot.origin
        top = next((each for each in origin.parents if each.name.startswith("rollcheck-")), None)
        with ExitStack() as made:
            try:
                if top is None or origin.name != STORE or ".." in origin.parts:
                    raise FileNotFoundError
                top.mkdir(0o700)
                made.callback(shutil.rmtree, top, ignore_errors=True)
                site = self.open(origin.parent)
            except OSError:
                site = self.open()
            made.callback(site.storage.close)
            site.storage.restore(snapshot.image)
            for path in snapshot.image.paths():  # The harness itself writes in the folder.
                if not Path(os.path.realpath(site.folder / path)).is_relative_to(site.root):
                    raise HarnessError(f"the image's link {path} leads out of its folder")
            if site.folder != origin:
                site.relocate(snapshot)
            site.owned = made.pop_all()
        return site

    def close(self) -> None:
        self.host.close()
