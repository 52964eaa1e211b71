"""The Hypothesis machines with no driver, as plain pytest runs them."""

import os
import re
import subprocess
import sys

import pytest
from test_mutants import PUBLISHED

from rollcheck.faults.mutants import MUTANTS
from rollcheck.impl.store import Store
from rollcheck.stateful_tests.choosing.menu import Menu
from rollcheck.stateful_tests.drivers.check import examples
from rollcheck.stateful_tests.machines import MACHINES, InterleavedMachine
from rollcheck.targets import load_target

MENU = Menu(load_target("reference"))


def python(folder, *arguments, **env):
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | env,
        capture_output=True,
        text=True,
    )
    return done.returncode, done.stdout


@pytest.mark.parametrize("name", sorted(PUBLISHED))
def test_they_kill_a_published_mutant_with_a_few_rules(name, tmp_path):
    arguments = "-xq", "--hypothesis-seed=0", "--pyargs", "rollcheck.stateful_tests"
    if MUTANTS[name].store.projector_type is not Store.projector_type:
        arguments += "-k", "Projection or Interleaved"  # The others would only pass, slowly.
    code, output = python(tmp_path, "-m", "pytest", *arguments, ROLLCHECK_TARGET=f"mutant:{name}")
    printed = re.findall(r"^E +state\.(\w+)\(", output, re.MULTILINE)
    rules = [each for each in printed if each not in ("resume_equals_live", "teardown")]
    assert (code, rules[0]) == (1, "first_turn")
    assert len(rules) <= 6


def test_the_interleaved_machine_has_every_step():
    drawn = {step.name for each in examples(InterleavedMachine, MENU, "0", 300) for step in each}
    assert drawn == {kind.name for kind in MENU.kinds}


def test_a_seed_gives_the_same_examples_whatever_else_is_imported(tmp_path):
    (tmp_path / "numbered.py").write_text("SIZES = 128, 200")
    (tmp_path / "draw.py").write_text(
        "from rollcheck.stateful_tests.drivers.check import *\n"
        "from rollcheck.targets import load_target\n"
        "print(examples(MACHINES[0], Menu(load_target('reference')), '0', 200))"
    )
    expected = 0, f"{examples(MACHINES[0], MENU, '0', 200)}\n"
    assert python(tmp_path, "-c", "import draw") == expected
    assert python(tmp_path, "-c", "import numbered, draw") == expected
