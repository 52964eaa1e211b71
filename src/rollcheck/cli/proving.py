"""The command that proves the contracts."""

from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer()


@app.command()
def prove(
    names: Annotated[
        list[str] | None, Argument(metavar="[CONTRACT]...", help="Prove only these.")
    ] = None,
    timeout: Annotated[
        float, Option(min=0.001, max=86_400, help="CPU seconds for each contract and each mutant.")
    ] = 120,
    verbose: Annotated[
        bool,
        Option("--verbose", "-v", help="Show claims, bounds and counterexamples."),
    ] = False,
) -> None:
    """Have CrossHair confirm the contracts, and refute a mutant of each."""
    from rollcheck.proofs import prover

    proofs = []
    for contract in prover.chosen(names or []):
        proofs.append(prover.prove(contract, timeout))
        print(*prover.proof_lines(proofs[-1], verbose), sep="\n", flush=True)
    held = all(proof.holds for proof in proofs)
    refuted = [tried.refuted for proof in proofs for _, tried in proof.mutants]
    print(
        f"{'PROVED' if held else 'NOT PROVED'}: "
        f"{sum(proof.confirmed for proof in proofs)} of {len(proofs)} contracts confirmed, "
        f"{sum(refuted)} of {len(refuted)} twins refuted"
    )
    raise typer.Exit(0 if held else 1)
