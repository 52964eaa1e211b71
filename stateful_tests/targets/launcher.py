"""Starts a program under test, cut off from the network where the host allows it.

Run as a script, with no imports from rollcheck so that it starts fast:

    python launcher.py CHANNEL_FD PROGRAM ARGUMENT...

It enters a new network namespace, listens on that namespace's loopback, and sends the listening
socket back over the channel: the only peer that the program can reach is then the harness.
`{port}` in an argument is replaced by that socket's port. The program dies with its parent.
"""

import _socket
import ctypes
import fcntl
import os
import struct
import sys

CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
PR_SET_PDEATHSIG, SIGKILL = 1, 9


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


def main(channel_fd: int, command: list[str]) -> None:
    isolated = False
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        isolated = may_isolate(libc) and isolate(libc)
        libc.prctl(PR_SET_PDEATHSIG, SIGKILL)
    listener = _socket.socket()
    listener.bind(("127.0.0.1", 0))
    listener.listen()
    channel = _socket.socket(fileno=channel_fd)
    rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener.fileno()))
    channel.sendmsg([b"1" if isolated else b"0"], [rights])
    channel.close()
    port = str(listener.getsockname()[1])
    try:
        os.execv(command[0], [command[0], *(each.replace("{port}", port) for each in command[1:])])
    except OSError as error:
        sys.exit(f"cannot run it: {error.strerror}")


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
