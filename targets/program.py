"""The base of every target that is a program and works on one folder.

It gets crash images, power loss, kills at file-system points, I/O errors and short writes, as far
as its `Host` allows.
"""

import os
import shutil
from abc import abstractmethod
from contextlib import ExitStack, suppress
from pathlib import Path

from rollcheck.faults.storage.gated import STORE, Gated
from rollcheck.faults.storage.images import Image
from rollcheck.model.errors import HarnessError
from rollcheck.targets.base import Target
from rollcheck.targets.host import Host
from rollcheck.targets.store import Store


class Program(Target):
    def __init__(self, host: Host) -> None:
        self.host, self.limits = host, host.limits
        try:
            self.meet()
        except BaseException:
            self.close()
            raise

    @abstractmethod
    def meet(self) -> None:
        """Run it once, to learn its `claims`."""

    @abstractmethod
    def store_on(self, storage: Gated) -> Store: ...

    def stored(self, path: str) -> bool:
        """Whether a path in the folder is the store's. Any other is not struck or copied."""
        return True

    def relocate(self, image: Image, origin: Path, path: Path) -> None:
        """The image was restored at another path than its own."""
        if any(bytes(origin) in file.data for file in image.files.values()):
            raise HarnessError(f"the image names its own path, {origin}, which is taken")

    def new_storage(self, root: Path | None = None) -> Gated:
        # A promise to survive power loss is checked against every sync that was ever made.
        tracked = "power-loss" in self.claims.survives
        return Gated(self.host.gate, root or self.host.new_root(), self.stored, tracked)

    @property
    def cpu_seconds(self) -> float:
        return self.host.cpu_seconds

    def open(self) -> Store:
        return self.store_on(self.new_storage())

    def restored(self, image: Image, origin: Path) -> Store:
        with ExitStack() as undone:
            storage = self._storage_at(origin) or self.new_storage()
            undone.callback(storage.close)
            storage.restore(image)
            for path in image.paths():  # The harness itself writes in the folder.
                if not Path(os.path.realpath(storage.path / path)).is_relative_to(storage.root):
                    raise HarnessError(f"the image's link {path} leads out of its folder")
            if storage.path != origin:
                self.relocate(image, origin, storage.path)
            undone.pop_all()
        return self.store_on(storage)

    def _storage_at(self, origin: Path) -> Gated | None:
        """If that is in a temporary folder of ours, which can be made again."""
        top = next((each for each in origin.parents if each.name.startswith("rollcheck-")), None)
        if top is None or origin.name != STORE or ".." in origin.parts:
            return None
        with suppress(OSError), ExitStack() as undone:
            top.mkdir(0o700)
            undone.callback(shutil.rmtree, top, ignore_errors=True)
            storage = self.new_storage(origin.parent)
            storage.made = top
            undone.pop_all()
            return storage
        return None

    def close(self) -> None:
        self.host.close()
