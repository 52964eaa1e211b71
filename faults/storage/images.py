"""Storage at one instant, and the images that a crash at that instant can leave.

Files are known by a key, as by an inode, and names lead to keys. Syncing a directory saves its
names. A power loss that is `lost` leaves only those; the other kinds keep every name.
"""

import stat
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

from rollcheck.faults.storage.durability import UNSYNCED, Synced, overwritten
from rollcheck.faults.storage.tears import CUTS, landed
from rollcheck.model.calls import Strike

Key = Hashable
Names = Mapping[tuple[Any, str], Any]  # From a directory and a name in it.
ROOT: Key = ""
REGULAR, DIRECTORY = stat.S_IFREG | 0o644, stat.S_IFDIR | 0o755


class File(NamedTuple):
    data: bytes = b""  # Of a symbolic link, where it leads.
    synced: Synced = Synced()
    mode: int = REGULAR
    modified: int | None = None  # In nanoseconds.
    gist: Hashable = None  # Tells it from its other states, if its bytes can differ for no reason.

    def holding(self, data: bytes) -> "File":
        """With these bytes, all on the disk."""
        return File(data, Synced(data), self.mode, self.modified, self.gist)


class Write(NamedTuple):
    file: Key
    offset: int
    data: bytes


class Image(NamedTuple):
    files: Mapping[Any, File]  # By key.
    names: Names
    names_synced: Names

    @staticmethod
    def of(contents: Mapping[str, bytes | None]) -> "Image":
        """From plain files by path, all synced. None is a directory."""
        names: dict[tuple[Key, str], Key] = {path.rpartition("/")[::2]: path for path in contents}
        files: dict[Key, File] = {
            path: File(mode=DIRECTORY) if data is None else File().holding(data)
            for path, data in contents.items()
        }
        return Image(files, names, names)

    def paths(self) -> dict[str, Key]:
        """Whatever can be reached from the root, each directory before what it holds."""
        inside: dict[Key, list[tuple[str, Key]]] = {}
        for (directory, name), key in self.names.items():
            inside.setdefault(directory, []).append((name, key))
        found: dict[str, Key] = {}
        directories = [("", ROOT)]
        for prefix, directory in directories:
            for name, key in inside.pop(directory, ()):
                found[prefix + name] = key
                if stat.S_ISDIR(self.files[key].mode):
                    directories.append((f"{prefix}{name}/", key))
        return found

    def contents(self) -> dict[str, bytes]:
        """By path. Equal for images that a reader could hardly tell apart."""
        return {path: self.files[key].data for path, key in self.paths().items()}

    def state(self) -> Hashable:
        """As `contents`, among the images of one storage."""
        files = self.files
        return frozenset(
            [(name, files[key].gist or files[key].data) for name, key in self.names.items()]
        )

    def all_synced(self) -> bool:
        files = self.files.values()
        return self.names == self.names_synced and all(f.data == f.synced.data for f in files)

    def written_back(self) -> "Image":
        files = {key: self.files[key].holding(self.files[key].data) for key in self.names.values()}
        return Image(files, self.names, self.names)

    def powered_off(self, unsynced: str) -> "Image":
        names = self.names_synced if unsynced == "lost" else self.names
        files = {}
        for key in names.values():
            file = self.files[key]
            files[key] = file.holding(file.synced.after_power_loss(file.data, unsynced))
        return Image(files, names, names)

    def crashes(self, at: str, write: Write | None = None) -> Iterator[tuple[Strike, "Image"]]:
        """What each death at a point leaves, if this is the storage before the point."""
        yield Strike("kill", at), self
        if not self.all_synced():
            for unsynced in UNSYNCED:
                yield Strike("power-loss", at, unsynced=unsynced), self.powered_off(unsynced)
        if write and (file := self.files.get(write.file)):
            for cut in CUTS[1:-1]:
                if part := landed(write.data, cut, write.offset, len(file.data)):
                    torn = file._replace(data=overwritten(file.data, write.offset, part))
                    files = {**self.files, write.file: torn}
                    yield Strike("kill", at, cut), self._replace(files=files)
