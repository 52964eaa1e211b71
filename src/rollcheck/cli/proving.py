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
        float, Option(min=0.001, max=86_400, help="CPU seconds for each contract and each twin.")
    ] = 120,
    verbose: Annotated[
        bool, Option("--verbose", "-v", help="Show claims, bounds and each twin's counterexample.")
    ] = False,
) -> None:
    """Have CrossHair confirm the contracts, and refute a wrong twin of each."""
    from rollcheck.proofs import prover

    proofs = []
    for contract in prover.chosen(names or []):
        proofs.append(prover.prove(contract, timeout))
        print(*prover.proof_lines(proofs[-1], verbose), sep="\n", flush=True)
    held = all(proof.holds for proof in proofs)
    twins = sum(len(proof.twins) for proof in proofs)
    print(
        f"{'PROVED' if held else 'NOT PROVED'}: "
        f"{sum(proof.confirmed for proof in proofs)} of {len(proofs)} contracts confirmed, "
        f"{twins - sum(len(proof.survivors) for proof in proofs)} of {twins} twins refuted"
    )
    raise typer.Exit(0 if held else 1)
