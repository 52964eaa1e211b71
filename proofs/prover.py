"""Has CrossHair confirm each contract and refute each of its mutants.

CrossHair's own command exits 0 when it runs out of time, cannot meet a precondition or finds no
contract. Here only its verdict "confirmed over all paths" counts.
"""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from unittest.mock import patch

from crosshair.core_and_libs import AnalysisKind, MessageType, analyze_function, run_checkables
from crosshair.options import AnalysisOptionSet

from rollcheck.model.errors import HarnessError, suggestion
from rollcheck.proofs import contracts, projecting, resuming, session  # noqa: F401
from rollcheck.proofs.declaring import CONTRACTS, Contract, Mutant

CONTRACT_COUNT = 19  # Pinned, so that a contract cannot drop out unseen.


class Attempt(NamedTuple):
    state: MessageType | None  # None unless CrossHair gave exactly one verdict.
    message: str
    paths: int

    @property
    def refuted(self) -> bool:
        """A mutant that merely raises has gone stale, and shows nothing about the contract."""
        return self.state is MessageType.POST_FAIL


class Proof(NamedTuple):
    contract: Contract
    attempt: Attempt
    mutants: list[tuple[Mutant, Attempt]]
    seconds: float

    @property
    def confirmed(self) -> bool:
        return self.attempt.state is MessageType.CONFIRMED

    @property
    def survivors(self) -> list[tuple[Mutant, Attempt]]:
        return [(mutant, tried) for mutant, tried in self.mutants if not tried.refuted]

    @property
    def holds(self) -> bool:
        return self.confirmed and not self.survivors


def chosen(names: Sequence[str]) -> list[Contract]:
    """All of them, if none is named."""
    known = {contract.name: contract for contract in CONTRACTS}
    if len(known) != CONTRACT_COUNT:
        raise HarnessError(f"found {len(known)} contracts, but there must be {CONTRACT_COUNT}")
    for name in names:
        if name not in known:
            raise HarnessError(f"unknown contract {name!r}: {suggestion(name, list(known))}")
    return [known[name] for name in dict.fromkeys(names or known)]


def attempt(contract: Contract, seconds: float) -> Attempt:
    """CrossHair counts `seconds` in CPU time, so a busy machine does not change the verdict."""
    stats: Counter[str] = Counter()
    options = AnalysisOptionSet(
        [AnalysisKind.PEP316], per_condition_timeout=seconds, per_path_timeout=seconds, stats=stats
    )
    checkables = analyze_function(contract.check, options)
    messages = run_checkables(checkables)
    if len(checkables) != 1 or len(messages) != 1:
        return Attempt(None, "It must have exactly one postcondition.", 0)
    return Attempt(messages[0].state, messages[0].message, stats["num_paths"])


def prove(contract: Contract, seconds: float) -> Proof:
    started = time.process_time()
    found, mutants = attempt(contract, seconds), []
    for mutant in contract.mutants:
        with patch.object(mutant.owner, mutant.attribute, mutant.wrong):
            mutants.append((mutant, attempt(contract, seconds)))
    return Proof(contract, found, mutants, time.process_time() - started)


def proof_lines(proof: Proof, verbose: bool) -> Iterator[str]:
    contract, found = proof.contract, proof.attempt
    refuted = f"{len(proof.mutants) - len(proof.survivors)}/{len(proof.mutants)} twins refuted"
    word = "confirmed" if proof.holds else "FAILED"
    yield f"{word:<10}{contract.name:<32}{found.paths:>4} paths  {refuted}  {proof.seconds:4.1f} s"
    if verbose or not proof.holds:
        yield f"  claim   {contract.claim}"
        yield f"  bound   {contract.bound}"
    if not proof.confirmed:
        yield f"  found   {found.message}"
    for mutant, tried in proof.mutants if verbose else proof.survivors:
        yield f"  mutant  {mutant.mistake}"
        yield f"          {'' if tried.refuted else 'NOT REFUTED: '}{tried.message}"
