import re
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from rollcheck.cli import app
from rollcheck.model.errors import HarnessError
from rollcheck.proofs import prover
from rollcheck.proofs.declaring import Contract, Mutant

HERE = sys.modules[__name__]


def double(n):
    return 2 * n


def wrong(n):
    """Odd for one number."""
    return 2 * n + (n == 12345)


def harmless(n):
    """The same, written differently."""
    return n + n


def stale():
    """No longer takes the real function's arguments."""


def even(n: int) -> bool:
    """Doubles are even.

    post: _
    """
    return double(n) % 2 == 0


def false(n: int) -> bool:
    """post: _"""
    return double(n) != 14


def endless(n: int) -> bool:
    """post: _"""
    return even(n) and len(str(n)) > 0


def vacuous(n: int) -> bool:
    """
    pre: n < n
    post: _
    """
    return double(n) == 1


def misspelt(n: int) -> bool:
    """postcondition: _"""
    return double(n) == 1


def prove(monkeypatch, check, mutant):
    contract = Contract(check, "any number", (Mutant(HERE, "double", mutant),))
    monkeypatch.setattr(prover, "CONTRACTS", [contract])
    monkeypatch.setattr(prover, "CONTRACT_COUNT", 1)
    return CliRunner().invoke(app, ["prove", "--timeout", "0.3" if check is endless else "60"])


def test_every_contract_is_confirmed_and_every_mutant_refuted(cli):
    done = cli("prove")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.endswith("PROVED: 19 of 19 contracts confirmed, 30 of 30 twins refuted\n")


def test_a_true_contract_with_a_refuted_mutant_holds(monkeypatch):
    assert prove(monkeypatch, even, wrong).exit_code == 0
    assert double is not wrong


@pytest.mark.parametrize(
    ("check", "mutant", "said"),
    [
        (false, wrong, "false when calling false(7)"),
        (endless, wrong, "found   Not confirmed."),
        (vacuous, wrong, "Unable to meet precondition"),
        (misspelt, wrong, "exactly one postcondition"),
        (even, harmless, "NOT REFUTED: Confirmed"),
        (even, stale, "NOT REFUTED: TypeError"),
    ],
)
def test_anything_short_of_a_proof_fails(monkeypatch, check, mutant, said):
    result = prove(monkeypatch, check, mutant)
    assert result.exit_code == 1
    assert said in result.output
    assert "NOT PROVED" in result.output


def test_a_lost_contract_is_an_error(monkeypatch):
    monkeypatch.setattr(prover, "CONTRACTS", prover.CONTRACTS[1:])
    with pytest.raises(HarnessError, match="found 18 contracts, but there must be 19"):
        prover.chosen([])


def test_an_unknown_name_is_an_error():
    with pytest.raises(HarnessError, match="did you mean 'terminal-once'"):
        prover.chosen(["terminal-onse"])


def test_the_manual_states_each_contract_and_its_bound():
    page = (Path(__file__).parents[1] / "docs" / "proofs.md").read_text()
    rows = re.findall(r"^\| `([a-z-]+)` \| (.*) \| (.*) \|$", page, re.MULTILINE)
    assert sorted(rows) == sorted((c.name, c.claim, c.bound) for c in prover.CONTRACTS)
