"""The commands that run scenarios against a target."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from rollcheck.model.results import Result

app = typer.Typer()

DEFAULT_OUT = Path("rollcheck-out")
TargetName = Annotated[
    str,
    Argument(
        metavar="[TARGET]",
        help="reference[:files], mutant:NAME, codex[:BINARY], pi[:PACKAGE_DIR], "
        "openai-agents[:PYTHON], python:MODULE:FACTORY or command:COMMAND LINE",
    ),
]
Seed = Annotated[int, Option(help="The same seed and step budget give the same scenarios.")]
Seconds = Annotated[float | None, Option("--time", min=0, help="Run for this many seconds.")]
Steps = Annotated[int | None, Option(min=1, help="Run this many steps.")]
Out = Annotated[Path, Option(metavar="DIR", help="Folder for the result, reports and scenarios.")]
Faults = Annotated[str | None, Option(help="Kinds of fault, separated by commas, or 'none'.")]
Invariants = Annotated[str | None, Option(help="Check only these, separated by commas.")]
Verbose = Annotated[bool, Option("--verbose", "-v", help="Count each invariant, fault and point.")]


def names(text: str | None) -> list[str] | None:
    if text is None or text == "all":
        return None
    return [name for name in text.replace(",", " ").split() if name != "none"]


@contextmanager
def progress_bar() -> Iterator[Callable[[float, str], None] | None]:
    """Takes the share that is done, and a status. Only a terminal gets one."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting", total=1)
        yield lambda share, status: bar.update(task, completed=share, description=status)


def conclude(result: "Result", out: Path | None, verbose: bool = False) -> None:
    from rollcheck.reports.terminal import render, result_lines

    print(render(result_lines(result, out, verbose)))
    raise typer.Exit(result.exit_code)


@app.command()
def check(
    target: TargetName = "reference",
    seed: Seed = 0,
    seconds: Seconds = None,
    steps: Steps = None,
    out: Out = DEFAULT_OUT,
    faults: Faults = None,
    invariants: Invariants = None,
    generated_only: Annotated[
        bool, Option("--generated-only", help="Skip saved scenarios.")
    ] = False,
    scenarios: Annotated[
        list[Path] | None, Option(metavar="DIR", help="Also run the scenarios in this folder.")
    ] = None,
    first: Annotated[bool, Option("--first", help="Stop at the first violation.")] = False,
    verbose: Verbose = False,
) -> None:
    """Run the saved scenarios, then the state machines."""
    from rollcheck import api

    options: dict[str, Any] = {"seed": seed, "seconds": seconds, "steps": steps, "out": out}
    with progress_bar() as progress:
        result = api.check(
            target,
            generated_only=generated_only,
            scenarios=scenarios or (),
            progress=progress,
            faults=names(faults),
            invariants=names(invariants),
            stop_at_first=first,
            **options,
        )
    conclude(result, out, verbose)


@app.command()
def replay(
    scenario: Path,
    target: TargetName = "reference",
    out: Annotated[Path | None, Option(metavar="DIR", help="Write a result and reports.")] = None,
    verbose: Verbose = False,
) -> None:
    """Run one scenario and explain the verdict."""
    from rollcheck import api
    from rollcheck.reports.terminal import render, violation_lines

    result = api.replay(scenario, target, out=out)
    for violation in result.violations:
        calls = [f"  {each.call:<24}{each.answer}" for each in violation.evidence.timeline]
        print(render(["calls made:", *calls, *violation_lines(violation, target, None)]))
        raise typer.Exit(1)
    if verbose or result.errors:
        conclude(result, out, verbose)
    checked = sum(bool(count.checks) for count in result.invariants.values())
    name = f"{target} {result.target_version}".strip()
    print(render([f"HELD: {name} kept {checked} invariants over {result.steps} steps"]))
