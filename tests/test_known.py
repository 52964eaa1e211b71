import json
from functools import partial

import pytest
from attrs import evolve

from rollcheck import api
from rollcheck.faults.deaths import PowerLoss
from rollcheck.faults.edits import DeleteProjection, Garble
from rollcheck.faults.errors import HookStop
from rollcheck.model.errors import HarnessError
from rollcheck.reports.files import load_result
from rollcheck.reports.merging import merged
from rollcheck.stateful_tests.operations import Revert, Turn
from rollcheck.stateful_tests.running.execution import execute
from rollcheck.stateful_tests.triage import known
from rollcheck.stateful_tests.triage.causes import traits
from rollcheck.stateful_tests.triage.shrinker import shrink
from rollcheck.targets import load_target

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


def test_a_run_fails_only_on_something_new_or_fixed(cli, tmp_path):
    check = "check", TARGET, "--steps", 1000, "--faults", "second-writer,crash,io-error"
    assert cli(*check).returncode == 1
    assert cli("accept", "known.json").returncode == 0
    again = cli(*check, "--seed", 7, "--known", "known.json")
    assert (again.returncode, "KNOWN" in again.stdout) == (0, True)
    fixed = cli("check", "--steps", 50, "--known", "known.json")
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


@pytest.mark.parametrize(
    ("name", "steps", "left"),
    [
        (
            "summary-recorded-as-answer",
            [Turn(), PowerLoss(HookStop(Turn(), "post_compact"), "log.append:compacted")],
            {"crash", "compaction"},
        ),
        (
            "ancestors-not-projected",
            [DeleteProjection("tolerant"), Turn(), Turn(), Revert(), Turn(), Garble()],
            {"revert", "delete-projection"},
        ),
    ],
)
def test_shrinking_ends_in_the_mildest_fault_that_shows_the_bug(name, steps, left):
    attempt = partial(execute, load_target(f"mutant:{name}"))
    assert traits(shrink(attempt(steps), attempt, seconds=60).steps) == left


def test_an_entry_is_not_fixed_because_an_earlier_step_of_it_fails_too(cli, tmp_path):
    (tmp_path / "two.py").write_text(TWO)
    steps = [{"step": name} for name in ("turn", "compact", "restart", "second-writer")]
    path = tmp_path / "known.json"
    path.write_text(json.dumps({"failures": [{"invariant": "single-writer", "steps": steps}]}))
    cli("fuzz", "mutant:two", "--plugin", "two.py", "--known", path, "--steps", 1, "-n", 1)
    result = load_result(tmp_path / "rollcheck-out")
    assert (result.fixed, len(result.known)) == ([], 1)
    assert len(result.known[0].steps) < len(steps)
