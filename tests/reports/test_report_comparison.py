from attrs import evolve

from rollcheck.reports.comparison import compare
from rollcheck.reports.publish import publish


def found(older, newer):
    comparison = compare(older, newer)
    sizes = {name: len(group) for name, group in comparison.groups().items() if group}
    return sizes, comparison.exit_code


def test_new_fixed_and_unchanged(torn, sound):
    assert found(sound, torn) == ({"new": 1}, 1)
    assert found(torn, sound) == ({"fixed": 1}, 0)
    assert found(torn, torn) == ({"unchanged": 1}, 0)


def test_the_same_cause_at_another_point_is_unchanged(torn, replayed):
    crash = {
        "step": "crash",
        "at": "log.append:item_completed#2",
        "cut": "half",
        "during": {"step": "turn"},
    }
    other = replayed([{"step": "turn"}, crash], torn.target)
    assert other.violations[0].story != torn.violations[0].story
    assert found(torn, other) == ({"unchanged": 1}, 0)


def test_a_run_without_the_fault_fixes_nothing(torn, replayed):
    calm = replayed([{"step": "turn"}], torn.target)
    assert calm.verdict == "held" and calm.invariants["projection-catches-up"].checks
    ((_, reason),) = compare(torn, calm).not_rechecked
    assert reason.endswith("holds with crash")


def test_a_run_that_never_reached_the_argument_fixes_nothing(torn, sound):
    sound.unreached = ["crash(cut=whole)"]
    assert found(torn, sound) == ({"fixed": 1}, 0)
    sound.unreached = ["crash(cut=half)"]
    assert found(torn, sound) == ({"not rechecked": 1}, 0)


def test_a_simpler_cause_may_hide_the_old_one(torn, sound):
    other = {"invariant": "other", "shows": ["other"], "shows_later": []}
    sound.violations.append(
        evolve(torn.violations[0], cause=[], also=["projection-catches-up"], **other)
    )
    assert found(torn, sound) == ({"new": 1, "not rechecked": 1}, 1)


def test_accepting_a_violation_does_not_fix_it(torn, sound):
    accepted = evolve(torn, violations=[], known=torn.violations)
    assert found(torn, accepted) == ({"unchanged": 1}, 0)
    assert found(sound, accepted) == ({"new": 1}, 0)


def test_an_inconclusive_run_does_not_pass(sound):
    assert found(sound, evolve(sound, errors=["the run ended early"])) == ({}, 2)


def test_two_targets_are_compared_with_a_warning(torn, sound):
    assert "different targets" in compare(torn, sound).warning
    assert not compare(torn, evolve(torn, target="mutant:/elsewhere", target_version="2")).warning


def test_the_command(cli, torn, sound, tmp_path):
    publish(torn, tmp_path / "torn")
    publish(sound, tmp_path / "sound")
    better = cli("report", "sound", "--against", "torn")
    assert better.returncode == 0
    assert better.stdout.split()[:2] == ["FIXED", "projection-catches-up:"]
    assert "0 new, 1 fixed" in (tmp_path / "sound/summary.md").read_text("utf-8")
    assert cli("report", "torn", "--against", "sound").returncode == 1
