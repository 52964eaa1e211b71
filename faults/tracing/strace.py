"""One run of strace, attached to a process."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rollcheck.faults.tracing.changes import Change, inside
from rollcheck.faults.tracing.parser import READS, TRACED, Opened, Parser
from rollcheck.model.errors import HarnessError

WRITE_MAX = 64 << 20  # Bytes of one write that a trace holds.
ATTACH_SECONDS = 30
OPTIONS = (
    *("-f", "-y", "-xx", f"-s{WRITE_MAX}", "-esignal=none", "-equiet=exit"),
    # A question mark lets a call be missing on this architecture.
    "-etrace=" + ",".join(f"?{name}" for name in TRACED),
    "-eraw=" + ",".join(READS),
)


class Strace:
    """The process must not be writing while this attaches."""

    def __init__(self, pid: int, folder: Path, output: Path) -> None:
        program = shutil.which("strace")
        if program is None:
            raise HarnessError("strace is not installed")
        cwd = os.readlink(f"/proc/{pid}/cwd")
        self.parser = Parser(str(folder), cwd, _opened(pid, str(folder)))
        self.file = output.open("w+", encoding="ascii")
        self.position, self.partial = 0, ""
        messages = output.with_suffix(".stderr")
        with messages.open("wb") as stderr:
            self.process = subprocess.Popen(
                [program, *OPTIONS, f"-o{output}", f"-p{pid}"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=stderr,
                env={"LC_ALL": "C"},
                start_new_session=True,
            )
        try:
            deadline = time.monotonic() + ATTACH_SECONDS
            while " attached" not in messages.read_text():
                if self.process.poll() is not None or time.monotonic() > deadline:
                    said = messages.read_text().strip().rpartition("strace: ")[2]
                    raise HarnessError(f"strace cannot attach: {said or 'it gave no reason'}")
                time.sleep(0.002)
        except BaseException:
            self.close()
            raise

    def size(self) -> int:
        """How far the trace has got, to compare with the positions of changes."""
        return os.fstat(self.file.fileno()).st_size

    def changes(self) -> Iterator[tuple[int, Change]]:
        """Those that have ended since the last time, each with its position in the trace."""
        for piece in self.file:
            self.position += len(piece)
            self.partial += piece
            if piece.endswith("\n"):
                line, self.partial = self.partial, ""
                for change in self.parser.feed(line):
                    yield self.position, change

    def close(self) -> None:
        """The kernel detaches a tracer that dies. Asked politely, strace can hang."""
        self.process.kill()
        self.process.wait()
        self.file.close()


def _opened(pid: int, folder: str) -> dict[int, Opened]:
    found = {}
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            if path := inside(folder, os.readlink(link)):
                _, offset, _, flags, *_ = (
                    Path(f"/proc/{pid}/fdinfo/{link.name}").read_text().split()
                )
                found[int(link.name)] = Opened(path, int(flags, 8), int(offset))
    return found
