"""The commands that read stored logs."""

import gc
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer()

Log = Annotated[Path, Argument(metavar="LOG", help="A rollout, plain or as .jsonl.zst.")]


class Ordinals(StrEnum):
    strict = "strict"
    deferred = "deferred"
    tolerant = "tolerant"


def warn(text: str | None) -> None:
    if text:
        from rollcheck.reports.words import safe

        print(f"rollcheck: {safe(text)}", file=sys.stderr)


@app.command()
def reconstruct(log: Log) -> None:
    """Print as JSON what a resume of this log would start from."""
    from rollcheck.logtools import reading

    gc.disable()  # Parsed JSON has no cycles, and searching it for them is slow.
    answer, warning = reading.reconstruct(log)
    warn(warning)
    sys.stdout.buffer.write(answer)


@app.command()
def project(
    log: Log,
    database: Annotated[
        Path, Option("--db", metavar="FILE", help="A new file, or one that this command made.")
    ],
    ordinals: Annotated[
        Ordinals, Option(help="What to do where ordinals skip or repeat.")
    ] = Ordinals.strict,
) -> None:
    """Catch a database of its own up with one log. Exit 1 if the projection stops."""
    from rollcheck.logtools import reading

    gc.disable()
    key, position, stopped, warning = reading.project(log, database, ordinals.value)
    if stopped:
        warn(f"{log}: the {ordinals} projection stopped and stored nothing: {stopped}")
        raise typer.Exit(1)
    warn(warning)
    if position is None:
        print("nothing to project: a legacy log has no ordinals and no projection")
    else:
        print(f"projected {key!a} up to byte {position.offset}; next ordinal {position.ordinal}")


@app.command()
def audit(
    path: Annotated[Path, Argument(metavar="PATH", help="A log, a folder or a Codex home.")],
    as_json: Annotated[bool, Option("--json", help="Print one JSON document.")] = False,
    release: Annotated[
        str | None, Option(metavar="VERSION", help="Judge by this release of Codex.")
    ] = None,
    thread: Annotated[
        list[str] | None, Option(metavar="ID", help="Audit only this thread of the folder.")
    ] = None,
    content: Annotated[
        bool, Option("--content", help="Quote the start of each line named. It may be private.")
    ] = False,
    case: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write a finding as a content-free scenario for replay."),
    ] = None,
    verbose: Annotated[
        bool, Option("--verbose", "-v", help="Every note in full, and every thread's resume.")
    ] = False,
) -> None:
    """Say which layer of a stored thread broke. Nothing under PATH is changed."""
    import orjson

    from rollcheck.cli.checking import progress_bar
    from rollcheck.logtools.audit import report, run
    from rollcheck.model.codex import releases
    from rollcheck.model.errors import HarnessError
    from rollcheck.reports.words import safe

    judge = None if release is None else releases.parse(release)
    if release is not None and judge is None:
        raise HarnessError(f"--release takes a version such as 0.153.4, not {release!r}")
    if case:
        from rollcheck.logtools.audit import cases

        cases.require_spare(case, path)
    with progress_bar() as progress:
        results = run.audit(path, judge, frozenset(thread or ()), content, progress)
    public = report.relative(results, path.absolute() if path.is_dir() else path.absolute().parent)
    if as_json:
        sys.stdout.buffer.write(orjson.dumps(report.document(public), option=orjson.OPT_INDENT_2))
        print()
    elif path.is_dir() or not public[0].error:
        print("\n".join(map(safe, report.lines(public, verbose))))
    for each in public:
        warn(each.error and f"not audited: {each.error}")
    if case:
        warn(cases.write_case(results, case))
    raise typer.Exit(report.exit_code(results))
