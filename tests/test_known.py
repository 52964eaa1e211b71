import json

import pytest
from attrs import evolve

from rollcheck import api
from rollcheck.model.errors import HarnessError
from rollcheck.reports.files import load_result
from rollcheck.reports.merging import merged
from rollcheck.stateful_tests.triage import known

# Two bugs that both lose history on resume, and a store that has both.
BOTH = """
from rollcheck.extend import mutant
from rollcheck.faults.mutants.resuming import OldestCheckpointWins
from rollcheck.faults.mutants.writing import SplitOnUnicodeBreaks
from rollcheck.impl.store import Store

@mutant("both", breaks="resume-equals-live")
class Both(Store):
    reconstruction_type = OldestCheckpointWins
    logs_type = SplitOnUnicodeBreaks
"""
TWO = """
from rollcheck.extend import mutant
from rollcheck.faults.mutants.compaction import CheckpointNotWritten
from rollcheck.faults.mutants.threads import NoWriterLock

@mutant("two", breaks="single-writer")
class Two(NoWriterLock):
    session_type = CheckpointNotWritten
"""
TARGET = "mutant:no-writer-lock"
ENTRY = {
    "invariant": "single-writer",
    "note": "mine",
    "shows": ["single-writer"],
    "state": ["second process"],
    "steps": [{"step": "turn"}, {"step": "second-writer"}],
}


def test_a_run_fails_only_on_something_new_or_fixed(cli, tmp_path):
    check = "fuzz", TARGET, "--steps", 1000
    assert cli(*check).returncode == 1
    assert cli("accept", "known.json").returncode == 0
    again = cli(*check, "--seed", 7, "--known", "known.json")
    assert (again.returncode, "KNOWN" in again.stdout) == (0, True)
    fixed = cli("fuzz", "--steps", 50, "--known", "known.json")
    assert (fixed.returncode, "FIXED" in fixed.stdout) == (1, True)
    assert cli("accept", "known.json").returncode == 0
    assert known.load(tmp_path / "known.json") == []


def test_an_entry_does_not_swallow_another_bug_of_its_invariant(cli, tmp_path):
    (tmp_path / "both.py").write_text(BOTH)
    only = "--faults", "none", "--invariants", "resume-equals-live", "--steps", 500
    assert cli("check", "mutant:oldest-checkpoint-wins", *only).returncode == 1
    cli("accept", "known.json")
    only += "--known", "known.json"
    assert cli("check", "mutant:both", "--plugin", "both.py", *only).returncode == 1
    result = json.loads((tmp_path / "rollcheck-out/result.json").read_text())
    assert result["known"]
    assert not result["fixed"]
    assert any("line-separators" in str(each["cause"]) for each in result["violations"])


def test_notes_outlive_an_update(tmp_path):
    path, result = tmp_path / "known.json", api.fuzz(TARGET, stop_at_first=True)
    known.update(path, result)
    path.write_text(path.read_text().replace('"note": ""', '"note": "reported"'))
    known.update(path, result)
    assert [entry.note for entry in known.load(path)] == ["reported"]


def test_an_entry_is_not_fixed_while_any_worker_sees_it_fail(tmp_path):
    path = tmp_path / "known.json"
    known.update(path, api.fuzz(TARGET, faults=["second-writer"], stop_at_first=True))
    met = api.fuzz(TARGET, faults=[], steps=20, known=path)
    missed = evolve(api.fuzz(faults=[], steps=20, known=path), target=TARGET)
    assert merged([missed, missed]).verdict == "violated"
    assert merged([missed, met]).verdict == "held"


def test_a_typo_is_named_with_its_place(tmp_path):
    path = tmp_path / "known.json"
    path.write_text('{"failures": [{"invariant": "terminal-ones", "steps": []}]}')
    with pytest.raises(HarnessError, match=r"failure 1: unknown invariant .* 'terminal-once'"):
        known.load(path)


@pytest.fixture
def listed(tmp_path):
    """Writes one entry, and gives the result of a short run under it."""

    def run(entry, target=TARGET, **options):
        (path := tmp_path / "known.json").write_text(json.dumps({"failures": [entry]}))
        options = {"faults": ["second-writer"], "steps": 1} | options
        return api.fuzz(target, known=path, **options)

    return run


def test_an_entry_whose_steps_pass_stands_while_the_run_meets_its_bug(listed, tmp_path):
    result = listed(ENTRY | {"steps": [{"step": "turn"}]})
    assert (result.verdict, len(result.known), result.fixed) == ("held", 1, [])
    known.update(tmp_path / "known.json", result)
    [entry] = known.load(tmp_path / "known.json")
    assert (entry.note, str(entry.steps[-1])) == ("mine", "second-writer")


def test_an_entry_of_version_1_is_not_both_fixed_and_new_and_hides_nothing(listed):
    result = listed({"invariant": "single-writer", "steps": [{"step": "turn"}]})
    assert (len(result.violations), result.known, result.fixed) == (1, [], [])


def test_a_race_is_never_fixed(listed):
    assert listed(ENTRY, "reference").fixed
    assert listed(ENTRY | {"race": True}, "reference").verdict == "held"


def test_an_entry_can_be_widened_by_hand(listed):
    assert listed(ENTRY | {"state": ["second process", "fork"]}).violations
    assert listed(ENTRY | {"shows": ["history: lost"]}).violations
    assert listed(ENTRY | {"shows": ["single-*"], "state": []}).verdict == "held"


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"shows": "single-writer"}, '"shows" must be a list of texts'),
        ({"shows": []}, '"shows" must name a symptom'),
        ({"race": "yes"}, '"race" must be true or false'),
        ({"stat": []}, "unknown key 'stat'; did you mean 'state'"),
    ],
)
def test_a_slip_in_an_entry_is_named(listed, change, complaint):
    with pytest.raises(HarnessError, match=f"failure 1: {complaint}"):
        listed(ENTRY | change)


def test_an_entry_is_not_fixed_because_an_earlier_step_of_it_fails_too(cli, tmp_path):
    (tmp_path / "two.py").write_text(TWO)
    steps = [{"step": name} for name in ("turn", "compact", "restart", "second-writer")]
    path = tmp_path / "known.json"
    path.write_text(json.dumps({"failures": [{"invariant": "single-writer", "steps": steps}]}))
    cli("fuzz", "mutant:two", "--plugin", "two.py", "--known", path, "--steps", 1, "-n", 1)
    result = load_result(tmp_path / "rollcheck-out")
    assert (result.fixed, len(result.known)) == ([], 1)
    assert len(result.known[0].steps) < len(steps)
