"""The command that reads result files."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from rollcheck.cli.checking import DEFAULT_OUT

app = typer.Typer()


@app.command()
def report(
    run: Annotated[
        Path, Argument(metavar="[RUN]", help="A run's folder, or its result.json.")
    ] = DEFAULT_OUT,
    against: Annotated[
        Path | None,
        Option(metavar="RUN", help="An older run. Then only a new violation gives exit 1."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Folder for the reports. By default the run's.")
    ] = None,
) -> None:
    """Write a run's HTML, JUnit and Markdown reports again, or compare it with an older run."""
    from rollcheck.reports import terminal
    from rollcheck.reports.comparison import compare
    from rollcheck.reports.files import locked
    from rollcheck.reports.merging import load_run
    from rollcheck.reports.publish import write_reports

    folder = run if run.is_dir() else run.parent
    if not run.exists():
        load_run(run)  # It says what is wrong, and no folder is made.
    with locked(out or folder):
        result = load_run(run)
        comparison = compare(load_run(against), result) if against else None
        write_reports(result, folder, out or folder, comparison)
    if comparison:
        print(terminal.render(terminal.comparison_lines(comparison, result)))
        raise typer.Exit(comparison.exit_code)
    print(terminal.render(terminal.result_lines(result, folder, reports=out)))
    raise typer.Exit(result.exit_code)
