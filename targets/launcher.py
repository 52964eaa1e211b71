"""Starts the processes of one target, and sees that none outlives its turn.

    python launcher.py ORDERS_FD LIFE_FD [PACKAGE_FOLDER MODULE:FACTORY ARGUMENT...]
    python launcher.py serve PACKAGE_FOLDER MODULE:FACTORY ARGUMENT...    (no namespace or fork)

It enters a new network namespace and installs the harness's filter, where the host allows them.
Then it forks for each order. A fork runs the order's command or else serves the factory, which
the launcher has imported once: with arguments, FACTORY is called on them and returns the real one.
The interpreter needs no rollcheck: the package is taken from its folder, and nothing beside it.

An order is four descriptors: the standard streams, and a channel that carries the rest as JSON
lines. The fork listens on loopback and sends that socket back, so the only peer that a program can
reach is the harness. `{port}` in an argument is replaced by the socket's port.
"""

import ctypes
import fcntl
import gc
import importlib.util
import json
import os
import resource
import select
import signal
import socket
import struct
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 1, 36, 38
SET_MODE_FILTER, NEW_LISTENER, WAIT_KILLABLE_RECV = 1, 8, 32
LIBC = ctypes.CDLL(None)


def tell(channel: socket.socket, message: object, descriptors: Sequence[int] = ()) -> None:
    line = json.dumps(message).encode() + b"\n"
    channel.sendall(line[socket.send_fds(channel, [line], descriptors) if descriptors else 0 :])


def hear(channel: socket.socket) -> tuple[Any, list[int]]:
    """The next message and its descriptors. The message is None if the peer has hung up."""
    line, descriptors = b"", []
    while not line.endswith(b"\n"):
        ahead = channel.recv(1 << 16, socket.MSG_PEEK)
        if not ahead:
            return None, []
        part, more, _, _ = socket.recv_fds(channel, ahead.find(b"\n") + 1 or len(ahead), 4)
        line += part
        descriptors += more
    return json.loads(line), descriptors


def prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        LIBC.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def isolate() -> bool:
    user, group = os.getuid(), os.getgid()
    if LIBC.unshare(CLONE_NEWNET) != 0:
        if LIBC.unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0:
            return False
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    return True


def may_isolate() -> bool:
    """Some hosts grant a namespace and then refuse to set it up, so a child tries first."""
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if isolate() else 1)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def install(seccomp: int, program: str) -> list[int]:
    """The filter's listener, if the host grants one. The flags need Linux 5.19."""
    code = ctypes.create_string_buffer(bytes.fromhex(program))
    header = struct.pack("HP", len(program) // 16, ctypes.addressof(code))
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    found = LIBC.syscall(seccomp, SET_MODE_FILTER, NEW_LISTENER | WAIT_KILLABLE_RECV, header)
    return [found] if found >= 0 else []


def kept(channel: socket.socket, forked: Callable[[int], None]) -> None:
    """Returns in a fork. Its parent stays as its keeper until it ends or the harness hangs up.

    The keeper then kills every process below it, detached or not, and reports.
    """
    prctl(PR_SET_CHILD_SUBREAPER, 1)
    if (child := os.fork()) == 0:
        os.setsid()
        prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        channel.close()
        return
    try:
        with suppress(OSError):
            forked(child)
        status = wait_for(child, channel)
        end_all(child)
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        # Through the gate, which thereby counts the calls that the kill took back.
        report = json.dumps({"status": status, "cpu": used.ru_utime + used.ru_stime})
        os.write(channel.fileno(), report.encode() + b"\n")
    finally:
        os._exit(0)


def wait_for(child: int, channel: socket.socket) -> int:
    woken_by = {signal.SIGCHLD, signal.SIGIO}
    signal.pthread_sigmask(signal.SIG_BLOCK, woken_by)
    fcntl.fcntl(channel, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(channel, fcntl.F_SETFL, os.O_ASYNC)
    hung_up = select.poll()
    hung_up.register(channel, select.POLLIN)
    while (ended := os.waitpid(-1, os.WNOHANG))[0] != child:  # Orphans are reaped as they end.
        if hung_up.poll(0):
            os.kill(child, signal.SIGKILL)
        if ended[0] == 0:
            signal.sigwait(woken_by)
    return os.waitstatus_to_exitcode(ended[1])


def end_all(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for orphan in children():
                    os.kill(orphan, signal.SIGKILL)
                os.wait()


def children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            if int(file.read().rpartition(b") ")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found


def load(package: str, name: str, *arguments: str) -> Callable[[], None]:
    sys.path[0] = os.getcwd()
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("rollcheck needs Python 3.11 or later")
    spec = importlib.util.spec_from_file_location("rollcheck", f"{package}/__init__.py")
    assert spec is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    from rollcheck.targets.serving import serve

    module, _, attribute = name.partition(":")
    factory = getattr(importlib.import_module(module), attribute)
    if arguments:
        factory = factory(*arguments)
    sys.stdout.flush()
    gc.freeze()  # A fork that collected the imports would copy every page of them.
    return lambda: serve(factory)


def obey(orders: socket.socket) -> list[int]:
    """Returns in each fork, with the descriptors of its order."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        order, descriptors = hear(orders)
        if order is None:
            os._exit(0)
        if not descriptors:
            os.write(orders.fileno(), b"true\n")  # Asked for, to make a call that the gate holds.
        elif os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            orders.close()
            return descriptors
        for descriptor in descriptors:
            os.close(descriptor)


def run(streams: list[int], channel: socket.socket, serve: Callable[[], None] | None) -> None:
    order = hear(channel)[0]

    def forked(child: int) -> None:
        tell(channel, child, [listener.fileno()])
        for descriptor in streams:
            os.close(descriptor)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = str(listener.getsockname()[1])
        kept(channel, forked)
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(order["cwd"])
    if serve and not order["command"]:
        os.environ.update(order["env"])
        if "tempfile" in sys.modules:
            vars(sys.modules["tempfile"])["tempdir"] = None
        return serve()
    program, *arguments = order["command"]
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execve(program, [program, *(a.replace("{port}", port) for a in arguments)], order["env"])
    except OSError as error:
        sys.exit(f"cannot run it: {error.strerror}")


def main(orders_fd: str, life_fd: str, *factory: str) -> None:
    kept(socket.socket(fileno=int(life_fd)), lambda child: os.close(int(orders_fd)))
    orders = socket.socket(fileno=int(orders_fd))
    orders.set_inheritable(False)
    tell(orders, [os.getpid(), sys.platform == "linux" and may_isolate() and isolate()])
    seccomp = hear(orders)[0]
    listeners = install(*seccomp) if seccomp else []
    tell(orders, True, listeners)
    for descriptor in listeners:
        os.close(descriptor)
    serve = load(*factory) if factory else None
    tell(orders, True)
    *streams, channel = obey(orders)
    run(streams, socket.socket(fileno=channel), serve)


if __name__ == "__main__":
    load(*sys.argv[2:])() if sys.argv[1] == "serve" else main(*sys.argv[1:])
