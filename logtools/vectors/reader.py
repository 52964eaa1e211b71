"""Giving one vector to a reader, which is any command, and judging its answer."""

import os
import re
import signal
import sqlite3
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from subprocess import DEVNULL, Popen, TimeoutExpired
from typing import Any, NamedTuple

import orjson

from rollcheck.logtools.vectors.differences import differences, overruns, shown
from rollcheck.logtools.vectors.folder import write_logs
from rollcheck.logtools.vectors.vector import Vector, tables
from rollcheck.model.claims import Policy
from rollcheck.model.errors import HarnessError
from rollcheck.model.records import Json
from rollcheck.targets.tables import stored_rows

OUTPUT_MAX = 64 << 20
PLACEHOLDER = re.compile(r"\{(log|db|ordinals)\}")


class NoAnswer(Exception):
    """The reader failed, or its answer cannot be read."""


class TimedOut(NoAnswer):
    pass


class Reader(NamedTuple):
    words: list[str]
    fields: list[str]  # The parts of the answer to compare.
    timeout: float
    policy: Policy | None = None  # To project under. None to reconstruct.

    def takes(self, placeholder: str) -> bool:
        return any(f"{{{placeholder}}}" in word for word in self.words)

    def check(self, vector: Vector) -> list[str]:
        """How its answer is wrong."""
        expected = vector.projections[self.policy] if self.policy else vector.reconstruction
        stops = expected.get("stops", False)
        with tempfile.TemporaryDirectory(prefix="rollcheck-") as folder:
            got = self.answer(vector, Path(folder), stops)
        if stops:
            return list(overruns(expected, got))
        return list(differences({field: expected[field] for field in self.fields}, got))

    def answer(self, vector: Vector, folder: Path, stops: bool) -> Any:
        write_logs(vector, folder)
        database, output, errors = folder / "db.sqlite", folder / "stdout", folder / "stderr"
        own = vector.lineage[-1].name
        values = {"log": folder / own, "db": database, "ordinals": self.policy}
        words = [PLACEHOLDER.sub(lambda m: str(values[m[1]]), word) for word in self.words]
        status = execute(words, output, errors, self.timeout)
        if status != stops:
            ended = f"exit status {status}" if status >= 0 else f"signal {-status}"
            due = "1, as the ordinal policy stops at a line" if stops else "0"
            said = errors.read_text(errors="replace")[-4000:].strip().rpartition("\n")[2]
            said = said or "nothing on stderr"
            raise NoAnswer(f"expected exit status {due}, got {ended} ({said})")
        for log in vector.lineage:
            if not (folder / log.name).is_file() or (folder / log.name).read_bytes() != log.data:
                raise NoAnswer(f"it changed {log.name}")
        if self.takes("db"):
            return _stored(database, own) if database.exists() or not stops else {}
        return {} if stops else _printed(output)


def execute(words: list[str], output: Path, errors: Path, timeout: float) -> int:
    """Run a command to its end, and end whatever it started."""
    with output.open("wb") as stdout, errors.open("wb") as stderr:
        try:
            process = Popen(
                words, stdin=DEVNULL, stdout=stdout, stderr=stderr, start_new_session=True
            )
        except OSError as error:
            raise HarnessError(f"cannot run {words[0]}: {error.strerror}") from None
        try:
            deadline = time.monotonic() + timeout
            while True:
                with suppress(TimeoutExpired):
                    process.wait(0.02)
                if sum(os.fstat(file.fileno()).st_size for file in (stdout, stderr)) > OUTPUT_MAX:
                    raise NoAnswer(f"it wrote more than {OUTPUT_MAX >> 20} MiB")
                if process.returncode is not None:
                    return process.returncode
                if time.monotonic() > deadline:
                    raise TimedOut(f"it timed out after {timeout:g} s")
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _printed(output: Path) -> Any:
    data = output.read_bytes()
    try:
        return orjson.loads(data)
    except ValueError:
        start = shown(data[:200].decode(errors="replace"))
        raise NoAnswer(f"expected one JSON object on standard output, got {start}") from None


def _stored(database: Path, log: str) -> Json:
    if not database.exists():
        raise NoAnswer("it made no database at {db}")
    try:
        with closing(sqlite3.connect(database)) as db:
            return tables(stored_rows(db, log))
    except (sqlite3.Error, ValueError, TypeError, AttributeError) as error:
        raise NoAnswer(f"its database does not hold Codex's three tables: {error}") from None
