"""Reads the output of `strace -f -y -xx` as changes to one folder.

With those options every string and path is in hex, so no text of the program's can pass for
syntax. A call that another thread's overtook comes in two lines, and counts where it ended:

    71 write(9<\\x2f\\x61>, "\\x68\\x69", 2 <unfinished ...>
    72 fsync(8<\\x2f\\x62>) = 0
    71 <... write resumed>) = 2
"""

import os
import re
from collections.abc import Iterator

from attrs import define

from rollcheck.faults.tracing.changes import Change, inside

ON_DESCRIPTORS = (
    *("write", "writev", "pwrite64", "pwritev", "pwritev2"),
    *("ftruncate", "fsync", "fdatasync", "lseek"),
)
ON_PATHS = (
    *("open", "openat", "creat", "truncate", "mkdir", "mkdirat", "rmdir"),
    *("unlink", "unlinkat", "rename", "renameat", "renameat2", "link", "linkat"),
)
SYNC_ALL = ("sync", "syncfs")
DUPLICATES = ("dup", "dup2", "dup3", "fcntl")  # The copy shares the offset and the flags.
READS = ("read", "readv")  # They move the offset. Traced raw, which leaves their data out.
TRACED = (*ON_DESCRIPTORS, *ON_PATHS, *SYNC_ALL, *DUPLICATES, *READS)

_CALL = re.compile(r"(\w+)\(")
_DESCRIPTOR = re.compile(r"(\d+)<([^>]*)>(\(deleted\))?")
_PATH = re.compile(r'(?:<([^>]*)>, )?"([^"]*)"')
_UNFINISHED = " <unfinished ...>"


@define
class Opened:
    """An open file. Descriptors are known by number alone, whichever process holds them."""

    path: str
    flags: int
    offset: int = 0


def _bytes(text: str) -> bytes:
    return bytes.fromhex(text.replace("\\x", ""))


class Parser:
    def __init__(self, folder: str, cwd: str, opened: dict[int, Opened] | None = None) -> None:
        self.folder, self.cwd, self.opened = folder, cwd, opened or {}
        self.unfinished: dict[str, str] = {}

    def feed(self, line: str) -> Iterator[Change]:
        thread, _, text = line.partition(" ")
        text = text.strip()
        if text.endswith(_UNFINISHED):
            self.unfinished[thread] = text.removesuffix(_UNFINISHED)
            return
        if text.startswith("<... "):
            text = self.unfinished.pop(thread, "") + text.partition(" resumed>")[2]
        call, _, result = text.rpartition(" = ")
        named = _CALL.match(call)
        if not named or not result[:1].isdigit():  # It failed, or never returned.
            return
        name, arguments = named[1], call[named.end() :].rstrip()[:-1]
        value = int(re.split(r"[< ]", result, maxsplit=1)[0], 0)
        if name in READS:
            if opened := self.opened.get(int(arguments.partition(",")[0], 0)):
                opened.offset += value
        elif name in SYNC_ALL:  # Of whichever file system: that can hide a loss, not invent one.
            yield Change("sync-all", ".")
        elif name in DUPLICATES:
            found = _DESCRIPTOR.match(arguments)
            if found and (name != "fcntl" or "F_DUPFD" in arguments):
                self._duplicate(int(found[1]), value)
        elif name in ON_DESCRIPTORS:
            yield from self._on_descriptor(name, arguments, value)
        elif name in ON_PATHS:
            yield from self._on_paths(name, arguments, value)

    def _duplicate(self, original: int, copy: int) -> None:
        if original in self.opened:
            self.opened[copy] = self.opened[original]

    def _on_descriptor(self, name: str, arguments: str, value: int) -> Iterator[Change]:
        found = _DESCRIPTOR.match(arguments)
        if not found or found[3] or not found[2].startswith("\\x2f"):
            return
        path = inside(self.folder, os.fsdecode(_bytes(found[2])))
        if path is None:
            return
        opened = self.opened.get(int(found[1])) or Opened(path, os.O_APPEND)
        if name == "lseek":
            opened.offset = value
        elif name in ("fsync", "fdatasync"):
            yield Change("sync", path)
        elif name == "ftruncate":
            yield Change("truncate", path, offset=int(arguments.rpartition(" ")[2]))
        elif value:
            data = b"".join(map(_bytes, arguments.split('"')[1::2]))[:value]
            last = arguments.rsplit(", ", 2)
            offset = int(last[-2 if name == "pwritev2" else -1]) if name[0] == "p" else -1
            if offset < 0:
                offset, opened.offset = opened.offset, opened.offset + value
            appends = opened.flags & os.O_APPEND and (opened.path == path or name[0] != "p")
            flags = re.findall(r"RWF_[A-Z]+", last[-1])
            yield Change("write", path, data, None if appends or "RWF_APPEND" in flags else offset)
            if opened.flags & os.O_DSYNC or "RWF_DSYNC" in flags or "RWF_SYNC" in flags:
                yield Change("sync", path)

    def _on_paths(self, name: str, arguments: str, value: int) -> Iterator[Change]:
        paths = [self._resolve(*each) for each in _PATH.findall(arguments)]
        path, to = paths[0], paths[-1]
        if name in ("open", "openat", "creat"):
            self.opened.pop(value, None)
            if path is not None:
                flags = "O_CREAT|O_TRUNC" if name == "creat" else arguments
                yield from self._open(path, value, re.findall(r"O_[A-Z]+", flags))
        elif path is None:
            return
        elif name == "truncate":
            yield Change("truncate", path, offset=int(arguments.rpartition(" ")[2]))
        elif name.startswith("mkdir"):
            yield Change("mkdir", path)
        elif name.startswith("link"):
            yield from [Change("link", path, to=to)] if to else []
        elif name.startswith("rename") and to is not None:
            yield Change("rename", path, to=to)
        else:
            yield Change("unlink", path)

    def _open(self, path: str, descriptor: int, flags: list[str]) -> Iterator[Change]:
        bits = {"O_APPEND": os.O_APPEND, "O_SYNC": os.O_DSYNC, "O_DSYNC": os.O_DSYNC}
        self.opened[descriptor] = Opened(path, sum({bits.get(flag, 0) for flag in flags}))
        if "O_CREAT" in flags:
            yield Change("create", path)
        if "O_TRUNC" in flags:
            yield Change("empty", path, offset=0)

    def _resolve(self, directory: str, name: str) -> str | None:
        base = os.fsdecode(_bytes(directory)) or self.cwd
        return inside(self.folder, os.path.normpath(os.path.join(base, os.fsdecode(_bytes(name)))))
