"""The system calls that can change a file: the filter that holds them, and what each is about."""

import ctypes
import errno
import os
import platform
import re
import socket
import stat
import struct
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

# Each call's action, its numbers on x86-64 and arm64, and what its arguments are:
#   f descriptor      d directory of the next path    p path     P path, through a last link
#   b buffer          v vector of buffers             n size, or length of the vector
#   o offset          O address of an offset          t size to truncate to
#   F open flags      H address of them               w flags of a write     A flags of an *at call
#   m mapped address  a socket address                - of no interest
TABLE = """
    write            write       1   64  fbn
    pwrite64         write      18   68  fbno
    writev           write      20   66  fvn
    pwritev          write     296   70  fvno
    pwritev2         write     328  287  fvno-w
    sendfile         write      40   71  f--n
    splice           write     275   76  --fOn
    copy_file_range  write     326  285  --fOn
    fallocate        allocate  285   47  f
    ftruncate        truncate   77   46  ft
    truncate         truncate   76   45  Pt
    fsync            sync       74   82  f
    fdatasync        sync       75   83  f
    msync            sync       26  227  m
    sync             sync-all  162   81  -
    syncfs           sync-all  306  267  -
    open             open        2    -  PF
    creat            open       85    -  P
    openat           open      257   56  dPF
    openat2          open      437  437  dPH
    mkdir            create     83    -  p
    mkdirat          create    258   34  dp
    mknod            create    133    -  p
    mknodat          create    259   33  dp
    symlink          create     88    -  -p
    symlinkat        create    266   36  -dp
    link             link       86    -  pp
    linkat           link      265   37  dpdpA
    rename           rename     82    -  pp
    renameat         rename    264   38  dpdp
    renameat2        rename    316  276  dpdp
    unlink           unlink     87    -  p
    rmdir            unlink     84    -  p
    unlinkat         unlink    263   35  dp
    chmod            label      90    -  P
    fchmod           label      91   52  f
    fchmodat         label     268   53  dP
    fchmodat2        label     452  452  dP-A
    chown            label      92    -  P
    fchown           label      93   55  f
    lchown           label      94    -  p
    fchownat         label     260   54  dP--A
    utime            label     132    -  P
    utimes           label     235    -  P
    futimesat        label     261    -  dP
    utimensat        label     280   88  dP-A
    setxattr         label     188    5  P
    lsetxattr        label     189    6  p
    fsetxattr        label     190    7  f
    removexattr      label     197   14  P
    lremovexattr     label     198   15  p
    fremovexattr     label     199   16  f
    bind             bind       49  200  -an
    connect          connect    42  203  -an
"""


class Machine(NamedTuple):
    column: int  # Of the table's numbers.
    architecture: int
    seccomp: int
    prctl: int
    queues: tuple[int, ...]  # io_setup and io_uring_setup, whose writes no filter would see.


MACHINE = {
    "x86_64": Machine(0, 0xC000003E, 317, 157, (206, 425)),
    "aarch64": Machine(1, 0xC00000B7, 277, 167, (0, 425)),
}.get(platform.machine())
CALLS = {
    int(numbers[MACHINE.column]): (name, action, form)
    for name, action, *numbers, form in map(str.split, TABLE.strip().splitlines())
    if MACHINE and numbers[MACHINE.column] != "-"
}

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
AT_FDCWD, AT_SYMLINK_NOFOLLOW, AT_SYMLINK_FOLLOW = -100, 0x100, 0x400
RWF_SYNCS, RWF_APPEND, MS_SYNC, PR_SET_DUMPABLE = 2 | 4, 16, 4, 4
PIDFD_OPEN, PIDFD_GETFD = 434, 438
PATH_MAX, VECTOR_MAX, STDERR = 4096, 1024, 2
OWN = re.compile(r"^/proc/(?:self|thread-self)(?=/)|^/dev(?=/fd/)")
STREAMS = {"/dev/stdin": "/dev/fd/0", "/dev/stdout": "/dev/fd/1", "/dev/stderr": "/dev/fd/2"}


def program(ignored_size: int = 0) -> bytes:
    """Classic BPF for seccomp(2). A `write` of `ignored_size` bytes is not held."""
    assert MACHINE
    load, equal, any_bit, give = 0x20, 0x15, 0x45, 0x06
    allow, hold, fail = ((give, 0, 0, value) for value in (0x7FFF0000, 0x7FC00000, 0x50000))

    def only_if(argument: int, test: int, value: int) -> list[tuple[int, ...]]:
        return [(load, 0, 0, 16 + 8 * argument), (test, 1, 0, value), allow]

    def unless(argument: int, value: int) -> list[tuple[int, ...]]:
        return [(load, 0, 0, 16 + 8 * argument), (equal, 0, 1, value), allow]

    rules: dict[int, list[tuple[int, ...]]] = {}
    for number, (name, action, form) in CALLS.items():
        tests = unless(form.index("f"), STDERR) if action == "write" else []
        if name == "write":
            tests += unless(2, ignored_size)
        elif name == "msync":
            tests = only_if(2, any_bit, MS_SYNC)
        elif "F" in form:
            tests = only_if(form.index("F"), any_bit, WRITING)
        rules[number] = [*tests, hold]
    for number in MACHINE.queues:  # Programs fall back on plain calls.
        rules[number] = [(give, 0, 0, fail[3] | errno.ENOSYS)]
    # A process that is not dumpable hides its files and memory. It is told that this worked.
    rules[MACHINE.prctl] = [*only_if(0, equal, PR_SET_DUMPABLE), fail]
    code: list[tuple[int, ...]] = [(load, 0, 0, 4), (equal, 1, 0, MACHINE.architecture), allow]
    code.append((load, 0, 0, 0))
    for number, rule in rules.items():
        code += [(equal, 0, len(rule), number), *rule]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in [*code, allow])


class Held:
    """A call that waits for the gate. Its thread can be killed meanwhile, which raises OSError.

    `path` is what it changes, absolute and free of links, and `handle` leads there even if the
    file has no name. `source` is what a rename or a link starts from.
    """

    def __init__(self, thread: int, number: int, values: Sequence[int]) -> None:
        self.thread = thread
        _, self.action, form = CALLS[number]
        self.given = given = dict(zip(form, values, strict=False))
        self.path = self.handle = self.source = ""
        if "f" in given:
            self.handle = f"/proc/{thread}/fd/{ctypes.c_int(given['f']).value}"
            self.path = os.readlink(self.handle)
        elif "m" in given:
            self.path = self.handle = self._mapped(given["m"])
        elif "a" in given:
            address = self.memory(given["a"], min(given["n"], 110))
            name = address[2:].partition(b"\0")[0]
            if name and address[:2] == struct.pack("H", socket.AF_UNIX):
                self.path = self._resolved(AT_FDCWD, name, self.action == "connect")
        else:
            self._read_paths(form, values)

    def _read_paths(self, form: str, values: Sequence[int]) -> None:
        flags, directory = self.given.get("A", 0), AT_FDCWD
        for letter, value in zip(form, values, strict=False):
            if letter == "d":
                directory = ctypes.c_int(value).value
            elif letter in "pP":
                follows = letter == "P" and not flags & AT_SYMLINK_NOFOLLOW
                follows |= not self.path and bool(flags & AT_SYMLINK_FOLLOW)
                name = self.memory(value, PATH_MAX).partition(b"\0")[0] if value else b""
                self.source, self.path = self.path, self._resolved(directory, name, follows)
        self.handle = self.path

    def _resolved(self, directory: int, name: bytes, follows: bool) -> str:
        own = f"/proc/{self.thread}"
        path = os.fsdecode(name)
        if path.startswith("/"):
            path = OWN.sub(own, STREAMS.get(path, path))
        else:
            base = os.readlink(f"{own}/cwd" if directory == AT_FDCWD else f"{own}/fd/{directory}")
            path = f"{base}/{path}"
        parent, last = os.path.split(path.rstrip("/"))
        if follows or last in ("", ".", ".."):
            return os.path.realpath(path)
        return os.path.join(os.path.realpath(parent), last)

    def _mapped(self, address: int) -> str:
        with open(f"/proc/{self.thread}/maps", "rb") as maps:
            for span, *fields in (line.rstrip(b"\n").split(None, 5) for line in maps):
                if address < int(span.partition(b"-")[2], 16):
                    return os.fsdecode(b"".join(fields[4:]))
        return ""

    def memory(self, address: int, size: int) -> bytes:
        descriptor = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(descriptor, size, address)
        finally:
            os.close(descriptor)

    @cached_property
    def process(self) -> int:
        with open(f"/proc/{self.thread}/status", "rb") as status:
            return int(status.read().partition(b"\nTgid:")[2].split()[0])

    @cached_property
    def flags(self) -> int:
        """Of an `open`."""
        if "H" in self.given:
            return int.from_bytes(self.memory(self.given["H"], 8), "little")
        return self.given.get("F", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)

    @property
    def truncates_to(self) -> int | None:
        emptied = self.action == "open" and self.flags & os.O_TRUNC
        return 0 if emptied else self.given.get("t")

    # Writes

    @cached_property
    def _buffers(self) -> list[tuple[int, int]]:
        given = self.given
        if "v" in given:
            vector = self.memory(given["v"], 16 * min(given["n"], VECTOR_MAX))
            return list(struct.iter_unpack("QQ", vector))
        return [(given["b"], given["n"])] if "b" in given else []

    @property
    def size(self) -> int:
        return sum(size for _, size in self._buffers) if "v" in self.given else self.given["n"]

    @cached_property
    def data(self) -> bytes:
        """Empty for a copy from another file, which is therefore never torn."""
        return b"".join(self.memory(*buffer) for buffer in self._buffers if buffer[1])

    @cached_property
    def _opened(self) -> tuple[int, int]:
        with open(self.handle.replace("/fd/", "/fdinfo/"), "rb") as info:
            _, position, _, flags, *_ = info.read().split()
        return int(position), int(flags, 8)

    @property
    def _stated_offset(self) -> int:
        """Negative if the write goes where the descriptor stands."""
        if self.given.get("O"):
            return int.from_bytes(self.memory(self.given["O"], 8), "little")
        return ctypes.c_long(self.given.get("o", -1)).value

    @cached_property
    def offset(self) -> int:
        position, flags = self._opened
        if flags & os.O_APPEND or self.given.get("w", 0) & RWF_APPEND:
            return os.stat(self.handle).st_size
        return position if self._stated_offset < 0 else self._stated_offset

    @property
    def synchronous(self) -> bool:
        return bool(self._opened[1] & os.O_DSYNC or self.given.get("w", 0) & RWF_SYNCS)

    def land(self, part: bytes, last: bool) -> None:
        """Write in its stead. Unless it is the `last` call, its descriptor must move on too."""
        if last:
            mode = stat.S_IMODE(os.stat(self.handle).st_mode)
            os.chmod(self.handle, mode | stat.S_IWUSR)
            descriptor = os.open(self.handle, os.O_WRONLY)
            os.chmod(self.handle, mode)
        else:
            descriptor = borrowed(self.process, self.given["f"])
        try:
            os.pwrite(descriptor, part, self.offset)
            if self._stated_offset < 0:
                os.lseek(descriptor, self.offset + len(part), os.SEEK_SET)
        finally:
            os.close(descriptor)


def borrowed(process: int, descriptor: int) -> int:
    """Another process's open file. The calls go by number: some builds of Python lack them."""
    syscall = ctypes.CDLL(None, use_errno=True).syscall
    handle = syscall(PIDFD_OPEN, process, 0)
    found: int = syscall(PIDFD_GETFD, handle, descriptor, 0) if handle >= 0 else -1
    error = ctypes.get_errno()
    with suppress(OSError):
        os.close(handle)
    if found < 0:
        raise OSError(error, os.strerror(error))
    return found
