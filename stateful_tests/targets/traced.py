"""The base of every site whose target is a child process that works on one folder.

A subclass says how to start the process and how to make a call. It gets crash images, power
loss, kills at file-system points, I/O errors and short writes, as far as the host allows:
`host.storage_features()` says which of them its profile may declare.
"""

import shutil
import tempfile
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Self

from rollcheck.faults.points import Trigger
from rollcheck.faults.tears import torn
from rollcheck.faults.tracing.changes import Change, Namer, Role, role_by_name
from rollcheck.faults.tracing.disk import Image
from rollcheck.faults.tracing.folder import Files, Snapshot, read_folder, write_folder
from rollcheck.faults.tracing.gate import Gate, Verdict, program
from rollcheck.faults.tracing.recording import Recording
from rollcheck.model.calls import Call, Death, Injection, Outcome, Profile, Request, Strike
from rollcheck.model.errors import HarnessError
from rollcheck.stateful_tests.targets.base import CrashImage, Site
from rollcheck.stateful_tests.targets.child import Child, Gone, Hung, Launch, tail


class Passage:
    """The faults of one call, and the points that it has passed."""

    def __init__(self, injections: Sequence[Injection] = ()) -> None:
        self.triggers = [Trigger(each) for each in injections if isinstance(each, Strike)]
        self.points: list[str] = []
        self.requests: list[int] = []  # How far the trace had got at each request to the model.
        self.struck = False
        self.death: Strike | None = None
        self.last: Change | None = None  # What landed of the write that it died in.
        self.full: set[str] = set()  # Files whose last write was short, so that the next fails.

    def reach(self, point: str, effects: Sequence[str]) -> Strike | None:
        fired = [each.strike for each in self.triggers if each.fires(point)]
        strike = next((each for each in fired if each.effect in effects), None)
        self.points.append(f"{point}!" if strike else point)
        self.struck |= strike is not None
        if strike and strike.effect in DEATHS:
            self.death = strike
        return strike


DEATHS = ("kill", "power-loss")


class TracedSite(Site):
    """`folder` is the storage. It lies in `root`, beside the harness's own files."""

    filter = program()

    def __init__(self, profile: Profile, root: Path | None = None) -> None:
        self.profile = profile
        self.root = root or Path(tempfile.mkdtemp(prefix="rollcheck-")).resolve()
        self.folder, self.errors = self.root / "store", self.root / "stderr"
        self.folder.mkdir(exist_ok=True)
        self.child: Child | None = None
        self.gate: Gate | None = None
        self.gated = "io-errors" in profile.features  # A copy meets no faults, and runs free.
        self.passage, self.namer = Passage(), Namer(self.role)
        # A promise to survive power loss is checked against every sync that was ever made.
        # Otherwise only a call that needs it is traced, and what came before counts as synced.
        self.always_traced = "power-loss" in profile.survives and "power-loss" in profile.features
        self.recording = self._new_recording() if self.always_traced else None

    # What a subclass provides

    @abstractmethod
    def launch(self) -> Launch:
        """How to start the process. Usually `executable(...)`."""

    @abstractmethod
    def greet(self, child: Child) -> None:
        """Make a new process ready for calls."""

    @abstractmethod
    def perform(self, call: Call) -> Outcome:
        """Make a call on `self.connect()`. Let `Gone` pass."""

    @abstractmethod
    def sibling(self, root: Path | None) -> Self:
        """Another site of the same target, with no process. Pass `root` to `__init__`."""

    def requests(self) -> tuple[Request, ...]:
        """The model requests seen so far of the call that the process died in."""
        return ()

    def role(self, path: str) -> Role:
        """What a path under `folder` is to the store. With None it is not struck or copied."""
        return role_by_name(path)

    def relocate(self, origin: Path) -> None:
        """The folder was copied from `origin`. Rewrite any absolute paths that it holds."""

    # What a subclass uses

    def connect(self) -> Child:
        if self.child is None:
            self.child = child = Child(
                self.launch(), self.errors, self.filter if self.gated else b""
            )
            if child.gate is not None:
                self.namer = Namer(self.role)
                self.gate = Gate(child.gate, child.process.pid, self.folder, self._decide)
            if self.recording:
                self.recording.attach(child.process.pid)
            child.release()
            self.greet(child)
        return self.child

    def reach(self, point: str, effects: Sequence[str] = ("cancel", "error")) -> Strike | None:
        """The process waits for the harness here, as at `model.respond`.

        A death is raised as `Gone`. One of `effects` is returned, for the caller to carry out.
        """
        if point.startswith("model.") and self.recording:
            self.passage.requests.append(self.recording.position())
        strike = self.passage.reach(point, (*DEATHS, *effects))
        if self.passage.death:
            raise Gone("it was killed")
        return strike

    # Site

    def call(self, call: Call, injections: Sequence[Injection] = ()) -> Outcome:
        self._record(any(isinstance(e, Strike) and e.effect == "power-loss" for e in injections))
        outcome = self._call(call, Passage(injections))
        self._rest()
        return outcome

    def sweep(
        self, call: Call, injections: Sequence[Injection]
    ) -> tuple[Outcome, list[CrashImage]]:
        self._record(True)
        passage, recording = Passage(injections), self.recording
        assert recording is not None
        outcome = self._call(call, passage)
        with self.still():
            crashes = [] if outcome.status == "died" else recording.crashes()
        self._rest()
        images = []
        for crash in crashes:
            requests = len(outcome.requests) - sum(at >= crash.position for at in passage.requests)
            state, opener = (self.root, crash.image.state()), partial(self._open, crash.image)
            images.append(
                CrashImage(crash.strike, requests, state, crash.kind, opener, crash.family)
            )
        return outcome, images

    def stop(self, death: Death | None, unsynced: str = "lost") -> bool:
        child, gate = self.child, self.gate
        try:
            saved = child is not None and death is None and child.exit()
        finally:
            if child:
                child.signal()
            if self.recording:
                self.recording.detach()  # A tracer that lives on would hold up the wait.
            if child:
                child.kill()
            self.child = self.gate = None
            if gate:
                gate.close()
        if death == "power-loss" and self.recording:
            self.recording.power_off(unsynced)
        return saved

    def close(self) -> None:
        try:
            self.stop("kill")
        finally:
            shutil.rmtree(self.root)

    def stderr(self) -> str:
        return tail(self.errors).replace(str(self.folder), "$STORE")

    def unsynced(self, thread: str) -> bool:
        """Any thread's log counts: which file is whose is not known here."""
        if self.recording is None:
            return False
        with self.still():
            self.recording.catch_up()
        disk = self.recording.disk
        return disk.powered_off("zeroed").state() != disk.image().state()

    def files(self) -> Files:
        with self.still():
            return read_folder(self.folder, self.role)

    def snapshot(self) -> Snapshot:
        return Snapshot(self.files(), self.folder)

    def clone(self) -> Self:
        return self.restored(self.snapshot())

    def restored(self, snapshot: Snapshot) -> Self:
        twin = self.sibling(None)
        twin.gated = False
        try:
            write_folder(twin.folder, snapshot.files)
            twin.relocate(snapshot.origin)
        except BaseException:
            twin.close()
            raise
        return twin

    def rival(self) -> Self:
        rival = self.sibling(self.root)
        rival.gated, rival.always_traced, rival.recording = False, False, None
        return rival

    def _open(self, image: Image) -> Site:
        return self.restored(Snapshot(image.files(), self.folder))

    def _call(self, call: Call, passage: Passage) -> Outcome:
        self.passage = passage
        try:
            outcome = self.perform(call)
            excused = outcome.status != "died"
        except Gone as gone:
            outcome = Outcome("died", requests=self.requests(), message=str(gone))
            excused = not isinstance(gone, Hung)  # A program may exit on an I/O error.
        with self.gate.lock if self.gate else nullcontext():
            self.passage = Passage()
        if self.gate and self.gate.failure and not passage.death:
            raise HarnessError(f"cannot follow the target's system calls: {self.gate.failure}")
        if passage.death:
            outcome = Outcome("died", requests=outcome.requests)
            self.stop("kill")
            if passage.death.effect == "power-loss" and self.recording:
                self.recording.power_off(passage.death.unsynced, passage.last)
        elif outcome.status == "died":
            self.stop("kill")
        struck = passage.death is not None or (passage.struck and excused)
        return outcome._replace(struck=struck, points=tuple(passage.points))

    def _decide(self, change: Change) -> Verdict | None:
        """Runs on the gate's thread, while the process waits."""
        passage, point = self.passage, self.namer.point(change)
        if passage.death:
            return Verdict()
        if change.action == "write" and change.path in passage.full:
            passage.full.remove(change.path)
            return Verdict()
        strike = passage.reach(point, (*DEATHS, "error")) if point else None
        if point is None or strike is None:
            return None
        landed = torn(change.data, strike.cut) if point.startswith("log.append") else b""
        if passage.death and self.child:
            passage.last = change._replace(data=landed) if landed else None
            return Verdict(landed, self.child.signal)
        if landed:
            passage.full.add(change.path)
        return Verdict(landed)

    def _new_recording(self) -> Recording:
        return Recording(self.folder, self.role, self.root / "trace")

    def _record(self, wanted: bool) -> None:
        if not self.always_traced:
            self._rest()  # A read between calls may have started a process, under the old one.
            self.recording = self._new_recording() if wanted else None
        if self.recording and wanted and self.child:
            with self.still():
                if self.always_traced:
                    self.recording.catch_up()
                else:
                    self.recording.attach(self.child.process.pid)

    def _rest(self) -> None:
        if self.recording and not self.always_traced:
            with self.still():
                self.recording.detach()

    def still(self) -> AbstractContextManager[None]:
        """Keeps the process from changing the folder, if it has a gate."""
        return self.gate.shut() if self.gate else nullcontext()
