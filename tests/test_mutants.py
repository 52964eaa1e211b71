import pytest

from rollcheck import api
from rollcheck.faults.mutants import MUTANTS
from rollcheck.model.invariants import INVARIANTS
from rollcheck.stateful_tests import scenario
from rollcheck.stateful_tests.running.checker import Coverage
from rollcheck.stateful_tests.running.execution import execute
from rollcheck.targets import load_target

# The rows of the published design's two failure tables.
PUBLISHED = {
    *("checkpoint-not-written", "checkpoint-before-ids", "patch-after-checkpoint"),
    *("reference-context-kept", "terminal-overwritten", "duplicate-moves-item"),
    *("ordinal-gap-accepted", "position-not-rechecked"),
}
# The search takes most of its budget to kill these, and a fixed scenario a moment.
FIXED = {"lost-race-not-retried", "delete-takes-ancestor", "newest-by-clock", "repeat-dropped"}


def test_the_set_is_large_and_holds_the_published_failures():
    assert len(MUTANTS) >= 50
    assert sum(mutant.hard for mutant in MUTANTS.values()) == 11
    assert set(MUTANTS) >= PUBLISHED


@pytest.mark.parametrize("name", sorted(MUTANTS))
def test_a_mutant_dies_within_the_default_budget_and_by_its_invariant_alone(name):
    result = api.check(f"mutant:{name}", generated_only=name not in FIXED, stop_at_first=True)
    [violation] = result.violations
    assert violation.recurred == 1
    assert len(violation.steps) <= (6 if name in PUBLISHED else 10)

    only, target = [MUTANTS[name].breaks], load_target(f"mutant:{name}")
    steps = scenario.from_json({"steps": violation.steps})
    if not (alone := execute(target, steps, Coverage(target.claims, only))):
        result = api.fuzz(f"mutant:{name}", invariants=only, stop_at_first=True, shrink=False)
        [alone] = result.violations
    assert [alone.invariant] == only


def test_every_invariant_is_named_by_a_mutant():
    assert {mutant.breaks for mutant in MUTANTS.values()} == set(INVARIANTS)


def test_the_command_prints_each_kill(cli):
    done = cli("mutants", "no-writer-lock", "--seeds", 2)
    assert done.returncode == 0
    assert done.stdout.count("single-writer") == 2
    assert done.stdout.endswith("2 killed, 0 survived\n")


def test_a_survivor_fails_the_command(cli, tmp_path):
    (tmp_path / "harmless.py").write_text(
        "from rollcheck.extend import mutant\n"
        "from rollcheck.impl.writer import Writer\n"
        "from rollcheck.targets.reference import ReferenceTarget\n"
        "ReferenceTarget.steps_budget = 50\n"
        "mutant('harmless', breaks='ordinals-rise')(type('Same', (Writer,), {}))\n"
    )
    done = cli("mutants", "harmless", "--plugin", "harmless.py")
    assert (done.returncode, "SURVIVED" in done.stdout) == (1, True)
