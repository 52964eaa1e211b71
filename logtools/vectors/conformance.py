"""Running readers over a set of vectors, and telling how they did."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rollcheck.logtools.vectors.reader import NoAnswer, Reader, TimedOut
from rollcheck.logtools.vectors.vector import FIELDS, POLICIES, Vector
from rollcheck.model.claims import Policy
from rollcheck.model.errors import HarnessError

TIMEOUTS_MAX = 3  # A reader that always hangs should not cost a time-out for every vector.
DIFFERENCES_SHOWN = 5


class Task(NamedTuple):
    reader: Reader
    policy: Policy | None  # None to reconstruct.

    @property
    def title(self) -> str:
        return f"project, {self.policy}" if self.policy else "reconstruct"


def tasks_for(
    reconstruct: str | None,
    project: str | None,
    ordinals: str | None,
    fields: Sequence[str],
    timeout: float,
) -> list[Task]:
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
    tasks = []
    for kind, command in commands.items():
        named = [field for field in FIELDS[kind] if field in fields]
        reader = Reader.parse(command, named or list(FIELDS[kind]), timeout)
        if kind == "reconstruct":
            if reader.takes("db") or reader.takes("ordinals"):
                raise HarnessError("only --project is given {db} and {ordinals}")
            tasks.append(Task(reader, None))
        else:
            only = ordinals or (None if reader.takes("ordinals") else "strict")
            tasks += [Task(reader, policy) for policy in POLICIES if only in (None, policy)]
    return tasks


def run(vectors: list[Vector], tasks: list[Task], say: Callable[[str], None]) -> bool:
    """Whether every check passed. A legacy log has no projection, so it is no check of one."""
    checks = [(v, task) for v in vectors for task in tasks if task.policy in (None, *v.projections)]
    if not checks:
        raise HarnessError("nothing to check: these vectors are legacy logs, with no projection")
    passed = failed = timeouts = 0
    for vector, task in checks:
        try:
            found = task.reader.check(vector, task.policy)
        except NoAnswer as error:
            found = [str(error)]
            timeouts += isinstance(error, TimedOut)
        passed, failed = passed + (not found), failed + bool(found)
        if found:
            for line in failure_lines(vector, task, found):
                say(line)
        if timeouts == TIMEOUTS_MAX:
            break
    left = len(checks) - passed - failed
    unrun = f", {left} not run after {TIMEOUTS_MAX} time-outs" if left else ""
    fields = ", ".join(dict.fromkeys(field for task in tasks for field in task.reader.fields))
    counts = f"{passed} of {len(checks)} checks passed{unrun} ({fields})"
    say(f"{'FAILED' if failed else 'PASSED'}: {counts}")
    return not failed


def failure_lines(vector: Vector, task: Task, found: list[str]) -> list[str]:
    lines = [f"FAILED {vector.name} ({task.title}): {vector.about}"]
    lines += [f"  {line}" for line in found[:DIFFERENCES_SHOWN]]
    if len(found) > DIFFERENCES_SHOWN:
        lines.append(f"  and {len(found) - DIFFERENCES_SHOWN} more")
    if differing := [release for release, marks in vector.codex.items() if marks]:
        lines.append(f"  Codex also differs on this vector: {', '.join(differing)}")
    return lines
