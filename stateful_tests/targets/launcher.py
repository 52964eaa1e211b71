"""Starts a program under test, cut off from the network where the host allows it.

Run as a script, with no imports from rollcheck so that it starts fast:

    python launcher.py CHANNEL_FD SECCOMP PROGRAM ARGUMENT...

It enters a new network namespace, listens on that namespace's loopback, and sends the listening
socket back over the channel: the only peer that the program can reach is then the harness.
`{port}` in an argument is replaced by that socket's port. The program dies with its parent.

SECCOMP is empty, or the number of seccomp(2) and a filter in hex, with a colon between. The
filter's listener is sent back too. The program starts when the harness answers.
"""

import _socket
import ctypes
import fcntl
import os
import struct
import sys

CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
PR_SET_PDEATHSIG, PR_SET_NO_NEW_PRIVS, PR_SET_PTRACER, SIGKILL = 1, 38, 0x59616D61, 9
SET_MODE_FILTER, NEW_LISTENER, WAIT_KILLABLE_RECV = 1, 8, 32


def isolate(libc: ctypes.CDLL) -> bool:
    user, group = os.getuid(), os.getgid()
    if libc.unshare(CLONE_NEWNET) != 0:
        if libc.unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0:
            return False
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
    any_socket = _socket.socket()
    fcntl.ioctl(any_socket.fileno(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    return True


def may_isolate(libc: ctypes.CDLL) -> bool:
    """Some hosts grant a namespace and then refuse to set it up, so a child tries first."""
    if os.getuid() == 0:
        return True
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if isolate(libc) else 1)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def install(libc: ctypes.CDLL, seccomp: str) -> list[int]:
    """The filter's listener, if the host grants one. The flags need Linux 5.19."""
    number, _, text = seccomp.partition(":")
    code = ctypes.create_string_buffer(bytes.fromhex(text))
    program = struct.pack("HP", len(text) // 16, ctypes.addressof(code))
    libc.prctl(PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    found = libc.syscall(int(number), SET_MODE_FILTER, NEW_LISTENER | WAIT_KILLABLE_RECV, program)
    return [found] if found >= 0 else []


def prepare(channel_fd: int, seccomp: str, harness: int) -> str | None:
    """Returns the port once the program may start, or None if the harness has hung up."""
    isolated, gates = False, []
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        isolated = may_isolate(libc) and isolate(libc)
        libc.prctl(PR_SET_PDEATHSIG, SIGKILL)
        libc.prctl(PR_SET_PTRACER, harness)  # Under Yama, lets the harness's strace attach.
        gates = install(libc, seccomp) if seccomp else []
    listener = _socket.socket()
    listener.bind(("127.0.0.1", 0))
    listener.listen()
    channel = _socket.socket(fileno=channel_fd)
    descriptors = b"".join(struct.pack("i", each) for each in (listener.fileno(), *gates))
    rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptors)
    channel.sendmsg([b"1" if isolated else b"0"], [rights])
    if not channel.recv(1):
        return None
    channel.close()
    port = str(listener.getsockname()[1])
    listener.close()
    for descriptor in gates:
        os.close(descriptor)
    return port


def main(channel_fd: int, seccomp: str, command: list[str]) -> None:
    port = prepare(channel_fd, seccomp, os.getppid())
    if port is None:
        return
    try:
        os.execv(command[0], [command[0], *(each.replace("{port}", port) for each in command[1:])])
    except OSError as error:
        sys.exit(f"cannot run it: {error.strerror}")


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
