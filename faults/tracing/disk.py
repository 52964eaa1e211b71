"""A folder rebuilt from its changes, which knows what of it was synced.

It promises what POSIX does and no more. Syncing a file saves its bytes. Syncing a directory saves
its entries: creations, renames and deletions. `sync` and `syncfs` save everything. A power loss
leaves one of three states:

    lost        only what was synced, in every file and directory
    half-kept   all entries and database writes, and half of each log's unsynced bytes
    zeroed      the same, but each log has its full length with zeros for the unsynced bytes
"""

import posixpath
from typing import NamedTuple

from rollcheck.faults.tears import after_power_loss
from rollcheck.faults.tracing.changes import Change, Roles
from rollcheck.faults.tracing.folder import Files


class Inode:
    """Edits are only ever added, so a count of them stands for the contents at some time."""

    def __init__(self, base: bytes = b"") -> None:
        self.base = base
        self.edits: list[Change] = []
        self.synced = 0
        self.noticed = [0]  # For each count, the last edit up to it that a reader could notice.

    def edit(self, change: Change, noticeable: bool) -> None:
        self.edits.append(change)
        self.noticed.append(len(self.edits) if noticeable else self.noticed[-1])

    def contents(self, count: int | None = None, torn: Change | None = None) -> bytes:
        data = bytearray(self.base)
        for change in self.edits[:count] + ([torn] if torn else []):
            offset = len(data) if change.offset is None else change.offset
            data += bytes(max(offset - len(data), 0))
            end = offset + len(change.data) if change.action == "write" else len(data)
            data[offset:end] = change.data
        return bytes(data)


class Version(NamedTuple):
    """One file of an image. Its bytes are made only if the image is opened."""

    inode: Inode
    edits: int
    torn: Change | None = None  # A last write that landed in part.
    loss: tuple[str, int] | None = None  # What became of the edits after so many.

    def contents(self) -> bytes:
        data = self.inode.contents(self.edits, self.torn)
        if self.loss is None:
            return data
        synced = self.inode.contents(self.loss[1])
        if not data.startswith(synced):  # It was rewritten in place, and none of that landed.
            return synced
        return after_power_loss(data, len(synced), self.loss[0])


class Image(NamedTuple):
    versions: dict[str, Version | None]

    def files(self) -> Files:
        return {path: version and version.contents() for path, version in self.versions.items()}

    def state(self) -> frozenset[object]:
        """Equal for images that differ at most in uncommitted database pages."""
        return frozenset(
            (path, each and each._replace(edits=each.inode.noticed[each.edits]))
            for path, each in self.versions.items()
        )


class Disk:
    def __init__(self, roles: Roles) -> None:
        self.roles = roles
        self.entries: dict[str, Inode | None] = {}  # None is a directory.
        self.entries_synced: dict[str, Inode | None] = {}

    def differences(self, files: Files) -> list[str]:
        ours = self.image().files()
        return sorted(path for path in {*ours, *files} if ours.get(path, 0) != files.get(path, 0))

    def adopt(self, files: Files) -> None:
        """Take whatever changed unseen as synced, which can hide a loss but never invent one."""
        for path in self.differences(files):
            self.entries.pop(path, None)
            self.entries_synced.pop(path, None)
            if path in files:
                data = files[path]
                self.entries[path] = None if data is None else Inode(data)
                while path:
                    self.entries_synced[path] = self.entries[path]
                    path = posixpath.dirname(path)

    def apply(self, change: Change, noticeable: bool = True) -> None:
        path, inode = change.path, self.entries.get(change.path)
        if not self.roles(path) and change.action != "sync-all":
            return
        match change.action:
            case "sync-all":
                self.entries_synced = self.entries.copy()
                for each in filter(None, self.entries.values()):
                    each.synced = len(each.edits)
            case "create":
                self.entries.setdefault(path, Inode())
            case "mkdir":
                self.entries[path] = None
            case "write" | "truncate" | "empty" if inode:
                inode.edit(change, noticeable or change.action != "write")
            case "sync" if inode:
                inode.synced = len(inode.edits)
            case "sync":
                self._sync_directory("" if path == "." else path)
            case "link" if inode:
                self.entries[change.to] = inode
            case "rename":
                for old in [each for each in self.entries if f"{each}/".startswith(f"{path}/")]:
                    moved = self.entries.pop(old)
                    if self.roles(change.to):
                        self.entries[change.to + old[len(path) :]] = moved
                    if old != path and old in self.entries_synced:
                        self.entries_synced[change.to + old[len(path) :]] = self.entries_synced[old]
            case "unlink":
                self.entries.pop(path, None)

    def _sync_directory(self, directory: str) -> None:
        for path in {*self.entries, *self.entries_synced}:
            if posixpath.dirname(path) == directory:
                if path in self.entries:
                    self.entries_synced[path] = self.entries[path]
                else:
                    del self.entries_synced[path]

    def image(self, torn: Change | None = None) -> Image:
        """As a kill leaves it."""
        return Image(
            {
                path: Version(inode, len(inode.edits), torn if torn and torn.path == path else None)
                if inode
                else None
                for path, inode in self.entries.items()
            }
        )

    def powered_off(self, unsynced: str) -> Image:
        if unsynced == "lost":
            kept: dict[str, Version | None] = {}
            for path, inode in sorted(self.entries_synced.items()):
                if posixpath.dirname(path) in ("", *kept):
                    kept[path] = Version(inode, inode.synced) if inode else None
            return Image(kept)
        image = self.image()
        for path, version in image.versions.items():
            if version and version.inode.synced < version.edits and self.roles(path) == "log":
                image.versions[path] = version._replace(loss=(unsynced, version.inode.synced))
        return image
