"""The commands that write test vectors and run them against readers of Codex logs."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer()
vectors = typer.Typer(no_args_is_help=True)
app.add_typer(vectors, name="vectors", help="Test a program that only reads Codex logs.")

Only = Annotated[
    list[str] | None,
    Option("--only", "-k", metavar="TEXT", help="Only vectors whose name contains this."),
]


def say(line: str) -> None:
    from rollcheck.reports.words import safe

    print(safe(line), flush=True)


@vectors.command()
def write(out: Annotated[Path, Argument(metavar="DIR")], only: Only = None) -> None:
    """Write each log and its expected results as plain files, into a new folder."""
    from rollcheck.logtools.vectors import folder

    found = folder.built_in(only or ())
    folder.write(found, out)
    say(f"wrote {len(found)} vectors to {out}")


@vectors.command()
def run(
    source: Annotated[
        Path | None, Argument(metavar="[DIR]", help="Written vectors. Default: the built-in ones.")
    ] = None,
    reconstruct: Annotated[
        str | None, Option(metavar="COMMAND", help="Reads {log} and prints the restored state.")
    ] = None,
    project: Annotated[
        str | None,
        Option(metavar="COMMAND", help="Projects {log} into {db}, or prints the rows as JSON."),
    ] = None,
    ordinals: Annotated[
        str | None,
        Option(
            metavar="POLICY",
            help="strict, deferred or tolerant. Default: each, if the command holds {ordinals}; "
            "else strict.",
        ),
    ] = None,
    fields: Annotated[
        str, Option(metavar="NAMES", help="Compare only these, such as history,window_number.")
    ] = "",
    timeout: Annotated[float, Option(min=0.01, help="Seconds for each run of a command.")] = 10,
    only: Only = None,
) -> None:
    """Run a reader on every vector, and show where its answers differ."""
    from rollcheck.logtools.vectors import conformance, folder

    names = fields.replace(",", " ").split()
    readers = conformance.readers_for(reconstruct, project, ordinals, names, timeout)
    found = folder.load(source, only or ()) if source else folder.built_in(only or ())
    raise typer.Exit(0 if conformance.run(found, readers, say) else 1)


@vectors.command()
def codex(
    binaries: Annotated[list[str], Argument(metavar="BINARY...")],
    record: Annotated[
        Path | None, Option(metavar="FILE", help="Save the differences, and exit 0.")
    ] = None,
    only: Only = None,
) -> None:
    """Have real Codex releases resume each vector, offline, and show where they differ."""
    from rollcheck.logtools.vectors import folder, releases
    from rollcheck.targets.codex.target import CodexTarget

    found = [vector._replace(codex={}) for vector in folder.built_in(only or ())]
    for binary in binaries:
        with closing(CodexTarget(binary)) as target:
            release = target.claims.version
            for vector in found:
                vector.codex[release] = marks = releases.codex_differences(target, vector)
                if marks:
                    say(f"DIFFERS {vector.name}: {vector.about}")
                for line in marks:
                    say(f"  {line}")
        agreed = sum(not vector.codex[release] for vector in found)
        say(f"Codex {release} agrees with {agreed} of {len(found)} vectors")
    if record:
        releases.save(found, record)
    elif any(marks for vector in found for marks in vector.codex.values()):
        raise typer.Exit(1)
