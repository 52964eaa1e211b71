"""A real folder: what it holds now, which is looked at, and what of it was synced, which is noted.

A file is known by its inode, whatever names it has or gets. The folder keeps each one open for
as long as it could matter, since the kernel would otherwise give its number to the next new file.
"""

import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path

from rollcheck.faults.storage.durability import Synced
from rollcheck.faults.storage.images import ROOT, File, Image, Key
from rollcheck.faults.storage.naming import is_shared_memory
from rollcheck.faults.storage.syscalls import Held
from rollcheck.model.errors import HarnessError

BYTES_MAX = 256 << 20
ROOM = 16 << 20
LOOKS_MAX = 5
KEYS = count()
PIN = getattr(os, "O_PATH", os.O_NONBLOCK)
NO_FOLLOW = getattr(os, "O_SYMLINK", os.O_NOFOLLOW)
Entries = dict[tuple[Key, str], Key]


def remove(folder: Path) -> None:
    """Even if the store has made a directory read-only."""
    for parent, directories, _ in os.walk(folder):
        for path in (Path(parent, name) for name in directories):
            if not path.is_symlink():
                path.chmod(0o700)
    shutil.rmtree(folder)


def require_room(folder: Path) -> None:
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(bytes(ROOM))
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        where = f"the temporary folder {tempfile.gettempdir()}"
        raise HarnessError(f"{where} is full: make room, or set TMPDIR") from None


class Folder:
    """`stored` says of a relative path whether it is a part of the store."""

    def __init__(self, path: Path, stored: Callable[[str], bool]) -> None:
        self.path, self.stored = path, stored
        self.keys: dict[tuple[int, int], Key] = {}  # By device and inode.
        self.pins: dict[Key, int] = {}  # Descriptors.
        self.nameless: set[Key] = set()  # Made so, and perhaps still to get a name.
        self.files: dict[Key, File] = {}  # As last seen.
        self.names_synced: Entries = {}
        self.through: list[tuple[Key, int, int]] = []  # Writes under O_SYNC that may be under way.
        self._pin(str(path), ROOT)

    def close(self) -> None:
        while self.pins:
            os.close(self.pins.popitem()[1])

    # Looking. No call of the store's may be under way.

    def look(self) -> Image:
        """Writes through memory pass no gate, so it looks until two looks agree."""
        self.finish_writes()
        image = self._look()
        for _ in range(LOOKS_MAX):
            image, earlier = self._look(), image
            if image == earlier:
                break
        return image

    def _look(self) -> Image:
        names = self._names()
        size = sum(os.fstat(self.pins[key]).st_size for key in set(names.values()))
        if size > BYTES_MAX:
            raise HarnessError(f"the store's folder holds more than the limit of {BYTES_MAX} bytes")
        within = {ROOT, *names.values(), *self.names_synced.values()}
        synced = {name: key for name, key in self.names_synced.items() if name[0] in within}
        files = {key: self.files[key] for key in synced.values()}
        files |= {key: self._read(key) for key in names.values()}
        return Image(files, names, synced)

    def _names(self) -> Entries:
        names: Entries = {}
        directories = [("", ROOT)]
        for prefix, directory in directories:
            for entry in sorted(os.scandir(self.path / prefix), key=lambda entry: entry.name):
                if self.stored(prefix + entry.name) and not is_shared_memory(entry.path):
                    with suppress(FileNotFoundError):  # With no gate, the store may still be busy.
                        names[directory, entry.name] = key = self.key(entry.path)
                        self.nameless.discard(key)
                        if entry.is_dir(follow_symlinks=False):
                            directories.append((f"{prefix}{entry.name}/", key))
        self._forget_deleted()
        return names

    def _read(self, key: Key) -> File:
        file, status = self.files[key], os.fstat(self.pins[key])
        data = file.data
        if stat.S_ISREG(status.st_mode) and not status.st_size:
            data = b""  # A lock file may be unreadable.
        elif stat.S_ISREG(status.st_mode):
            with open(f"/dev/fd/{self.pins[key]}", "rb", 0) as opened:
                found = os.pread(opened.fileno(), status.st_size, 0)
            data = data if found == data else found  # Images share what has not changed.
        self.files[key] = File(data, file.synced, status.st_mode, status.st_mtime_ns)
        return self.files[key]

    def key(self, handle: str) -> Key:
        status = os.stat(handle, follow_symlinks=handle.startswith("/proc/"))
        key = self.keys.get((status.st_dev, status.st_ino))
        return self._pin(handle, next(KEYS)) if key is None else key

    def _pin(self, handle: str, key: Key) -> Key:
        flags = PIN | (0 if handle.startswith("/proc/") else NO_FOLLOW)
        self.pins[key] = os.open(handle, flags)
        status = os.fstat(self.pins[key])
        self.keys[status.st_dev, status.st_ino] = key
        link = os.fsencode(os.readlink(handle)) if stat.S_ISLNK(status.st_mode) else b""
        self.files.setdefault(key, File(mode=status.st_mode).holding(link))
        if not status.st_nlink:
            self.nameless.add(key)
        return key

    def _forget_deleted(self) -> None:
        for inode, key in list(self.keys.items()):
            if not os.fstat(self.pins[key]).st_nlink and key not in self.nameless:
                os.close(self.pins.pop(self.keys.pop(inode)))
        needed = {*self.pins, *self.names_synced.values()}
        self.files = {key: file for key, file in self.files.items() if key in needed}

    # Noting what is synced

    def _note(self, key: Key, synced: Synced) -> None:
        self.files[key] = self.files[key]._replace(synced=synced)

    def sync(self, held: Held, fails: bool) -> None:
        self.finish_writes()
        key = self.key(held.handle)
        file = self._read(key)
        if stat.S_ISREG(file.mode):
            change = file.synced.failed_sync if fails else file.synced.sync
            self._note(key, change(file.data, held.process))
        elif not fails:
            self._sync_names(key, held.path)

    def _sync_names(self, directory: Key, path: str) -> None:
        """A rename is never split, so a file that has come or gone has all its names saved."""
        now, synced = self._names(), self.names_synced
        if directory != ROOT and directory not in now.values():  # It may yet be moved in.
            now |= {(directory, each.name): self.key(each.path) for each in os.scandir(path)}
        changed = {name for name in now.keys() | synced.keys() if now.get(name) != synced.get(name)}
        due = {name for name in changed if name[0] == directory}
        while due:
            moved = {names[name] for name in due for names in (now, synced) if name in names}
            for name in due:
                if name in now:
                    synced[name] = now[name]
                else:
                    del synced[name]
            changed -= due
            due = {name for name in changed if {now.get(name), synced.get(name)} & moved}

    def sync_all(self, process: int) -> None:
        self.names_synced = dict(self.look().names)
        for key in self.pins:
            file = self._read(key)
            self._note(key, file.synced.sync(file.data, process))

    def write_back(self) -> None:
        """Take everything as synced, as the kernel makes it in time."""
        image = self.look().written_back()
        self.files.update(image.files)
        self.names_synced = dict(image.names)

    def write(self, held: Held, size: int) -> None:
        key = self.key(held.handle)
        self._note(key, self.files[key].synced.written(held.offset, held.offset + size))
        if held.synchronous:
            self.through.append((key, held.offset, held.offset + size))

    def finish_writes(self) -> None:
        while self.through:
            key, start, end = self.through.pop(0)
            file = self._read(key)
            self._note(key, file.synced.written_through(file.data, start, end))

    def truncate(self, held: Held, size: int) -> None:
        key = self.key(held.handle)
        self._note(key, self.files[key].synced.truncated(size))

    # Rewriting. No process of the store's may run.

    def restore(self, image: Image) -> None:
        self.close()
        remove(self.path)
        self.path.mkdir()
        self.keys, self.nameless, self.through = {}, set(), []
        self.files, self.names_synced = dict(image.files), dict(image.names_synced)
        self._pin(str(self.path), ROOT)
        made: dict[Key, Path] = {}
        for relative, key in image.paths().items():
            path, file = self.path / relative, image.files[key]
            if key in made:
                os.link(made[key], path, follow_symlinks=False)
                continue
            if stat.S_ISDIR(file.mode):
                path.mkdir()
            elif stat.S_ISLNK(file.mode):
                path.symlink_to(os.fsdecode(file.data))
            elif stat.S_ISREG(file.mode):
                path.write_bytes(file.data)
            else:
                os.mknod(path, file.mode)
            made[key] = path
            self._pin(str(path), key)
        for key, path in reversed(made.items()):  # A directory may be read-only.
            file = image.files[key]
            if not stat.S_ISLNK(file.mode):
                path.chmod(stat.S_IMODE(file.mode))
            if file.modified is not None:
                os.utime(path, ns=(file.modified, file.modified), follow_symlinks=False)
