"""Running readers over a set of vectors, and telling how they did."""

import shlex
from collections.abc import Callable, Sequence

from rollcheck.logtools.vectors.reader import NoAnswer, Reader, TimedOut
from rollcheck.logtools.vectors.vector import FIELDS, POLICIES, Vector
from rollcheck.model.errors import HarnessError

TIMEOUTS_MAX = 3  # A reader that always hangs should not cost a time-out for every vector.
DIFFERENCES_SHOWN = 5


def readers_for(
    reconstruct: str | None,
    project: str | None,
    ordinals: str | None,
    fields: Sequence[str],
    timeout: float,
) -> list[Reader]:
    """One for each command, and for each policy that it is to project under."""
    given = {"reconstruct": reconstruct, "project": project}
    commands = {kind: command for kind, command in given.items() if command is not None}
    if not commands:
        raise HarnessError("name a reader with --reconstruct or --project")
    if ordinals not in (None, *POLICIES):
        raise HarnessError(f"unknown ordinal policy {ordinals!r}: expected {', '.join(POLICIES)}")
    known = [field for kind in commands for field in FIELDS[kind]]
    for field in fields:
        if field not in known:
            raise HarnessError(f"unknown field {field!r}: expected {', '.join(known)}")
    readers = []
    for kind, command in commands.items():
        named = [field for field in FIELDS[kind] if field in fields]
        try:
            reader = Reader(shlex.split(command), named or list(FIELDS[kind]), timeout)
        except ValueError as error:
            raise HarnessError(f"cannot split {command!r} into words: {error}") from None
        if not reader.takes("log"):
            raise HarnessError(f"the command {command!r} must hold {{log}}, for the log's path")
        if kind == "project":
            only = ordinals or (None if reader.takes("ordinals") else "strict")
            readers += [reader._replace(policy=each) for each in POLICIES if only in (None, each)]
        elif reader.takes("db") or reader.takes("ordinals"):
            raise HarnessError("only --project is given {db} and {ordinals}")
        else:
            readers.append(reader)
    return readers


def run(vectors: list[Vector], readers: list[Reader], say: Callable[[str], None]) -> bool:
    """Whether every check passed. A legacy log has no projection, so it is no check of one."""
    checks = [
        (v, each) for v in vectors for each in readers if each.policy in (None, *v.projections)
    ]
    if not checks:
        raise HarnessError("nothing to check: these vectors are legacy logs, with no projection")
    passed = failed = timeouts = 0
    for vector, reader in checks:
        try:
            found = reader.check(vector)
        except NoAnswer as error:
            found = [str(error)]
            timeouts += isinstance(error, TimedOut)
        passed, failed = passed + (not found), failed + bool(found)
        if found:
            for line in failure_lines(vector, reader, found):
                say(line)
        if timeouts == TIMEOUTS_MAX:
            break
    left = len(checks) - passed - failed
    unrun = f", {left} not run after {TIMEOUTS_MAX} time-outs" if left else ""
    fields = ", ".join(dict.fromkeys(field for reader in readers for field in reader.fields))
    counts = f"{passed} of {len(checks)} checks passed{unrun} ({fields})"
    say(f"{'FAILED' if failed else 'PASSED'}: {counts}")
    return not failed


def failure_lines(vector: Vector, reader: Reader, found: list[str]) -> list[str]:
    task = f"project, {reader.policy}" if reader.policy else "reconstruct"
    lines = [f"FAILED {vector.name} ({task}): {vector.about}"]
    lines += [f"  {line}" for line in found[:DIFFERENCES_SHOWN]]
    if len(found) > DIFFERENCES_SHOWN:
        lines.append(f"  and {len(found) - DIFFERENCES_SHOWN} more")
    if differing := [release for release, marks in vector.codex.items() if marks]:
        lines.append(f"  Codex also differs on this vector: {', '.join(differing)}")
    return lines
