"""The commands about the harness itself: what it has, and which planted bugs it finds."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from rollcheck.cli.checking import Plugins, Seed

app = typer.Typer()


class Topic(StrEnum):
    invariants = "invariants"
    steps = "steps"
    faults = "faults"
    mutants = "mutants"
    capabilities = "capabilities"
    features = "features"  # The same.


@app.command("list")
def list_(
    topics: Annotated[list[Topic] | None, Argument(help="By default, all of them.")] = None,
    markdown: Annotated[bool, Option("--markdown", help="Print the manual's tables.")] = False,
    plugins: Plugins = None,
) -> None:
    """List the invariants, steps, faults, mutants and capabilities, with those of plugins."""
    from rollcheck import catalogue
    from rollcheck.reports.terminal import render
    from rollcheck.stateful_tests.plugins import load

    load(plugins or [])
    named = (Topic.capabilities if each is Topic.features else each for each in topics or Topic)
    form = catalogue.markdown if markdown else catalogue.text
    print(render(form(dict.fromkeys(named))))


@app.command()
def mutants(
    names: Annotated[list[str] | None, Argument(help="By default, all of them.")] = None,
    seed: Seed = 0,
    seeds: Annotated[int, Option(min=1, help="Try this many seeds, from --seed on.")] = 1,
    swarm: Annotated[bool, Option("--fuzz", help="Hunt with fuzz instead of check.")] = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="Save each kill in DIR/NAME.")] = None,
    plugins: Plugins = None,
) -> None:
    """Hunt each mutant of the reference with generated scenarios, up to its first kill."""
    from rollcheck import api
    from rollcheck.faults.mutants import MUTANTS, mutant_named
    from rollcheck.stateful_tests.plugins import load

    load(plugins or [])
    chosen = [mutant_named(name).name for name in names or MUTANTS]
    hunt = partial(api.fuzz) if swarm else partial(api.check, generated_only=True)
    options: dict[str, Any] = {"stop_at_first": True, "plugins": plugins or []}
    survivors = 0
    print(f"{'mutant':<34}{'seed':>6}  {'killed by':<30}{'steps':>7}{'CPU s':>8}{'shrunk to':>11}")
    for name in chosen:
        for each in range(seed, seed + seeds):
            result = hunt(f"mutant:{name}", seed=each, out=out and out / name, **options)
            kill = result.violations[0] if result.violations else None
            survivors += kill is None
            by, length = (kill.invariant, len(kill.steps)) if kill else ("SURVIVED", "")
            cost = f"{result.steps:>7,}{result.cpu_seconds:>8.2f}"
            print(f"{name:<34}{each:>6}  {by:<30}{cost}{length:>11}", flush=True)
    print(f"{len(chosen) * seeds - survivors} killed, {survivors} survived")
    raise typer.Exit(1 if survivors else 0)
