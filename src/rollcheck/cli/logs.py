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


def warn(text: str) -> None:
    if text:
        from rollcheck.reports.terminal import safe

        print(f"rollcheck: {safe(text)}", file=sys.stderr)


@app.command()
def reconstruct(log: Log) -> None:
    """Print as JSON what a resume of this log would start from."""
    from rollcheck.stateful_tests.audit import reading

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
    from rollcheck.stateful_tests.audit import reading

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
