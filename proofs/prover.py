"""Has CrossHair confirm each contract and refute each of its twins.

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

import rollcheck.proofs.contracts  # noqa: F401
from rollcheck.model.errors import HarnessError, suggestion
from rollcheck.proofs import projecting, resuming, session  # noqa: F401
from rollcheck.proofs.declaring import CONTRACTS, Contract, Twin

CONTRACT_COUNT = 19  # Pinned, so that a contract cannot drop out unseen.


class Attempt(NamedTuple):
    state: MessageType | None  # None unless CrossHair gave exactly one verdict.
    message: str
    paths: int


class Proof(NamedTuple):
    contract: Contract
    attempt: Attempt
    twins: list[tuple[Twin, Attempt]]
    seconds: float

    @property
    def confirmed(self) -> bool:
        return self.attempt.state is MessageType.CONFIRMED

    @property
    def survivors(self) -> list[tuple[Twin, Attempt]]:
        """A twin that merely raises has gone stale, and shows nothing about the contract."""
        return [each for each in self.twins if each[1].state is not MessageType.POST_FAIL]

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
    options = AnalysisOptionSet(
        analysis_kind=[AnalysisKind.PEP316], per_condition_timeout=seconds, per_path_timeout=seconds
    )
    stats: Counter[str] = Counter()
    checkables = analyze_function(contract.check, options)
    for checkable in checkables:
        if hasattr(checkable, "options"):
            checkable.options.stats = stats
    messages = run_checkables(checkables)
    if len(checkables) != 1 or len(messages) != 1:
        return Attempt(None, "It must have exactly one postcondition.", 0)
    return Attempt(messages[0].state, messages[0].message, stats["num_paths"])


def prove(contract: Contract, seconds: float) -> Proof:
    started = time.process_time()
    found, twins = attempt(contract, seconds), []
    for twin in contract.twins:
        with patch.object(twin.owner, twin.attribute, twin.wrong):
            twins.append((twin, attempt(contract, seconds)))
    return Proof(contract, found, twins, time.process_time() - started)


def proof_lines(proof: Proof, verbose: bool) -> Iterator[str]:
    contract, found = proof.contract, proof.attempt
    refuted = f"{len(proof.twins) - len(proof.survivors)}/{len(proof.twins)} twins refuted"
    word = "confirmed" if proof.holds else "FAILED"
    yield f"{word:<10}{contract.name:<32}{found.paths:>4} paths  {refuted}  {proof.seconds:4.1f} s"
    if verbose or not proof.holds:
        yield f"  claim   {contract.claim}"
        yield f"  bound   {contract.bound}"
    if not proof.confirmed:
        yield f"  found   {found.message}"
    for twin, tried in proof.twins if verbose else proof.survivors:
        yield f"  twin    {twin.mistake}"
        survived = tried.state is not MessageType.POST_FAIL
        yield f"          {'NOT REFUTED: ' if survived else ''}{tried.message}"
