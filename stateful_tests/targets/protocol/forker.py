"""The warm parent of a Python adapter: it imports the adapter once, then forks each process.

    python forker.py PACKAGE_FOLDER MODULE:FACTORY [ARGUMENT...]

With arguments, FACTORY is called on them in the parent, and returns the real factory.
The interpreter needs no rollcheck: the package is taken from its folder, and nothing beside it.
Standard input is a socket that brings the harness's orders, one at a time. A fork is set up by
the launcher's own code, so it is as isolated, and as open to faults, as a program that was run.
"""

import ctypes
import gc
import importlib
import json
import os
import socket
import sys
from types import ModuleType
from typing import Any

ORDER_MAX = 1 << 16


def obey(orders: socket.socket) -> Any:
    """Returns in each fork, with the order that made it. The parent exits with the harness."""
    while True:
        data, descriptors, _, _ = socket.recv_fds(orders, ORDER_MAX, 4)
        if not data:
            os._exit(0)
        order = json.loads(data)
        if descriptors:
            answer: int | None = os.fork()
            if answer == 0:
                orders.close()
                os.setsid()
                for stream, descriptor in enumerate(descriptors[:3]):
                    os.dup2(descriptor, stream)
                    os.close(descriptor)
                return order | {"channel": descriptors[3]}
            for descriptor in descriptors:
                os.close(descriptor)
        else:
            ended, status = os.waitpid(order["pid"], 0 if order["block"] else os.WNOHANG)
            answer = os.waitstatus_to_exitcode(status) if ended else None
        orders.sendall(json.dumps([order["number"], answer]).encode() + b"\n")


def main(package: str, name: str, *arguments: str) -> None:
    sys.path[0] = os.getcwd()
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("rollcheck needs Python 3.11 or later")
    sys.modules["rollcheck"] = ModuleType("rollcheck")
    sys.modules["rollcheck"].__path__ = [package]
    from rollcheck.stateful_tests.targets import launcher
    from rollcheck.stateful_tests.targets.protocol.adapter import serve

    if sys.platform == "linux" and launcher.may_isolate(libc := ctypes.CDLL(None)):
        launcher.isolate(libc)
    harness, orders = os.getppid(), socket.socket(fileno=os.dup(0))
    module, _, attribute = name.partition(":")
    factory = getattr(importlib.import_module(module), attribute)
    if arguments:
        factory = factory(*arguments)
    sys.stdout.flush()
    gc.freeze()  # A fork that collected the imports would copy every page of them.
    order = obey(orders)
    if launcher.prepare(order["channel"], order["seccomp"], harness):
        serve(factory)


if __name__ == "__main__":
    main(*sys.argv[1:])
