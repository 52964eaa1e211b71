"""The commands that run scenarios against a target."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from rollcheck.targets import FORMS

if TYPE_CHECKING:
    from rollcheck.model.results import Result

app = typer.Typer()

DEFAULT_OUT = Path("rollcheck-out")
TargetName = Annotated[str, Argument(metavar="[TARGET]", help=FORMS)]
Seed = Annotated[int, Option(help="The same seed and step budget give the same scenarios.")]
Seconds = Annotated[float | None, Option("--time", min=0, help="Run for this many seconds.")]
Steps = Annotated[int | None, Option(min=1, help="Run this many steps.")]
Out = Annotated[Path, Option(metavar="DIR", help="Folder for the result, reports and scenarios.")]
Faults = Annotated[str | None, Option(help="Kinds of fault, separated by commas, or 'none'.")]
Invariants = Annotated[str | None, Option(help="Check only these, separated by commas.")]
SkipFaults = Annotated[str | None, Option(help="Leave these kinds of fault out.")]
SkipInvariants = Annotated[str | None, Option(help="Leave these invariants out.")]
Verbose = Annotated[bool, Option("--verbose", "-v", help="Count each invariant, fault and point.")]
Known = Annotated[Path | None, Option(metavar="FILE", help="Accept the failures listed here.")]
Plugins = Annotated[
    list[str] | None, Option("--plugin", metavar="MODULE", help="Load this module or .py file.")
]
Env = Annotated[
    list[str] | None, Option(metavar="NAME[=VALUE]", help="Give the target this variable too.")
]
First = Annotated[bool, Option("--first", help="Stop at the first violation.")]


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


def drive(context: typer.Context) -> "Result":
    """Call the API function of the command's name. Its parameters are named as the keywords are."""
    from rollcheck import api

    given = {name: value for name, value in context.params.items() if value not in (None, ())}
    given |= {name: names(given.get(name)) for name in ("faults", "invariants")}
    skipped = given.keys() & {"skip_faults", "skip_invariants"}
    given |= {name: given[name].replace(",", " ").split() for name in skipped}
    del given["verbose"]
    function: Callable[..., Result] = getattr(api, str(context.command.name))
    try:
        with progress_bar() as progress:
            return function(progress=progress, **given)
    except BaseException as error:
        found = getattr(error, "result", None)
        if found and (found.violations or isinstance(error, KeyboardInterrupt)):
            try:
                show(found, Path(given["out"]), context.params["verbose"])
            except OSError:  # The same signal ended the reader. That must not change the status.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def show(result: "Result", out: Path | None, verbose: bool) -> None:
    from rollcheck.reports.terminal import render, result_lines

    print(render(result_lines(result, out, verbose)), flush=True)


def conclude(result: "Result", out: Path | None, verbose: bool = False) -> None:
    show(result, out, verbose)
    raise typer.Exit(result.exit_code)


@app.command()
def check(
    context: typer.Context,
    target: TargetName = "reference",
    seed: Seed = 0,
    seconds: Seconds = None,
    steps: Steps = None,
    out: Out = DEFAULT_OUT,
    faults: Faults = None,
    invariants: Invariants = None,
    skip_faults: SkipFaults = None,
    skip_invariants: SkipInvariants = None,
    generated_only: Annotated[
        bool, Option("--generated-only", help="Skip saved scenarios.")
    ] = False,
    scenarios: Annotated[
        list[Path] | None, Option(metavar="DIR", help="Also run the scenarios in this folder.")
    ] = None,
    known: Known = None,
    plugins: Plugins = None,
    env: Env = None,
    stop_at_first: First = False,
    verbose: Verbose = False,
) -> None:
    """Run the fixed and saved scenarios, the state machines, and a guided search."""
    conclude(drive(context), out, verbose)


@app.command()
def replay(
    arguments: Annotated[
        list[str],
        Argument(metavar="SCENARIO... [TARGET]", help=f"Files or JSON, then one of {FORMS}"),
    ],
    out: Annotated[Path | None, Option(metavar="DIR", help="Write a result and reports.")] = None,
    plugins: Plugins = None,
    env: Env = None,
    verbose: Verbose = False,
) -> None:
    """Run scenarios and explain each verdict."""
    from rollcheck import api
    from rollcheck.reports.merging import claimed, merged
    from rollcheck.reports.terminal import render
    from rollcheck.stateful_tests.scenario import inline

    *paths, target = arguments
    # A target's command line can end in .json too, but then it follows a colon.
    file = target.endswith(".json") and (":" not in target or os.path.isfile(target))
    if not paths or file or inline(target):
        paths, target = arguments, "reference"
    several = len(paths) > 1
    results: list[Result] = []
    with claimed(out if several else None):
        for path in paths:
            if several:
                print(render([*([""] if results else []), f"{path}:"]), flush=True)
            own = None if several else out
            results.append(api.replay(path, target, out=own, plugins=plugins or [], env=env or []))
            print(render(replay_lines(results[-1], out, verbose)))
        joint = merged(results)
        if out and several:
            from rollcheck.reports.publish import publish

            if not publish(joint, out):
                print(render([f"ERROR    {joint.errors[-1]}"]))
    if several:
        held = sum(result.verdict == "held" for result in results)
        print(f"\n{joint.verdict.upper()}: {held} of {len(results)} scenarios held")
    raise typer.Exit(joint.exit_code)


def replay_lines(result: "Result", out: Path | None, verbose: bool) -> list[str]:
    from rollcheck.reports.terminal import result_lines, violation_lines
    from rollcheck.reports.timeline import call_lines
    from rollcheck.reports.words import subject

    for violation in result.violations:
        calls = [f"  {line}" for line in call_lines(violation.evidence)]
        return ["calls made:", *calls, *violation_lines(violation, result, None)]
    if verbose or result.errors:
        return result_lines(result, out, verbose)
    checked = sum(bool(count.checks) for count in result.invariants.values())
    notes = [f"note: {note}, so no fault struck there" for note in result.skipped]
    notes += [f"note: {limit}" for limit in result.limits]
    return [*notes, f"HELD: {subject(result)} kept {checked} invariants over {result.steps} steps"]


@app.command()
def fuzz(
    context: typer.Context,
    target: TargetName = "reference",
    seconds: Seconds = None,
    steps: Steps = None,
    workers: Annotated[
        int | None, Option("--workers", "-n", min=1, max=1024, help="Processes to run.")
    ] = None,
    corpus: Annotated[
        Path | None, Option(metavar="DIR", help="Scenarios to build on and add to.")
    ] = None,
    shard: Annotated[
        str, Option(metavar="I/N", help="This machine's place in a CI matrix.")
    ] = "1/1",
    seed: Seed = 0,
    out: Out = DEFAULT_OUT,
    faults: Faults = None,
    invariants: Invariants = None,
    skip_faults: SkipFaults = None,
    skip_invariants: SkipInvariants = None,
    known: Known = None,
    plugins: Plugins = None,
    env: Env = None,
    stop_at_first: First = False,
    verbose: Verbose = False,
) -> None:
    """Run a long campaign that goes on past failures."""
    conclude(drive(context), out, verbose)


@app.command()
def explore(
    context: typer.Context,
    target: TargetName = "reference",
    depth: Annotated[int, Option(min=1, max=12, help="Steps in a scenario, at most.")] = 2,
    max_faults: Annotated[int, Option(min=0, help="Faults in a scenario, at most.")] = 1,
    out: Out = DEFAULT_OUT,
    faults: Faults = None,
    skip_faults: SkipFaults = None,
    plugins: Plugins = None,
    verbose: Verbose = False,
) -> None:
    """Run every scenario within a bound, and give the shortest counterexamples."""
    result = drive(context)
    print(f"bound: {depth} steps, {max_faults} of them faults, common arguments, the newest thread")
    print(f"new states at each depth: {', '.join(map(str, result.states))}")
    conclude(result, out, verbose)


@app.command()
def merge(
    results: Annotated[list[Path], Argument(help="The --out folders of shards.")],
    out: Out = DEFAULT_OUT,
    corpus: Annotated[Path | None, Option(metavar="DIR", help="The corpus to merge into.")] = None,
    corpus_from: Annotated[
        list[Path] | None, Option(metavar="DIR", help="A shard's corpus.")
    ] = None,
    plugins: Plugins = None,
) -> None:
    """Merge the results and corpora of a campaign's shards."""
    from rollcheck import api
    from rollcheck.stateful_tests.plugins import load

    if corpus_from and not corpus:
        raise typer.BadParameter("needs --corpus to merge into", param_hint="--corpus-from")
    with api.merging(results, out) as result:
        load(plugins or [])
        if corpus:
            print(f"the corpus has {api.merge_corpora(corpus_from or [], corpus):,} scenarios")
    conclude(result, out)


@app.command()
def accept(
    file: Annotated[Path, Argument(help="The known-failures file to write.")],
    result: Annotated[
        Path, Option("--from", metavar="DIR", help="A run's --out folder.")
    ] = DEFAULT_OUT,
    plugins: Plugins = None,
) -> None:
    """Write a run's violations, old and new, into a known-failures file."""
    from rollcheck.reports.merging import load_run
    from rollcheck.stateful_tests.plugins import load
    from rollcheck.stateful_tests.triage import known

    load(plugins or [])
    print(f"{file} lists {known.update(file, load_run(result))} known failure(s)")
