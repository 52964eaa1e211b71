"""Stores whose verdict is known get it, and a claim that was not tested is no pass."""

import json
import shlex
import sys
from pathlib import Path

import pytest
import stores

from rollcheck import api
from rollcheck.model.errors import HarnessError

EXAMPLE = Path(__file__).parents[2] / "examples/adapter/adapter.py"
TURN, COMPACT = {"step": "turn"}, {"step": "compact"}
HERE = str(Path(__file__).parent)
NO_GATE = {"ROLLCHECK_TRACING": "off", "PYTHONPATH": HERE}


def command(path):
    return "command:" + shlex.join([sys.executable, "-IS", str(path)])


@pytest.mark.parametrize("name", stores.SOUND)
def test_a_sound_store_holds(gate, name):
    result = api.check(f"python:stores:{name}", steps=25)
    assert (result.violations, result.errors) == ([], [])
    assert result.crash_states > 20


@pytest.mark.parametrize("name", stores.BROKEN)
def test_a_broken_store_is_caught_by_the_fixed_scenarios(gate, name):
    result = api.check(f"python:stores:{name}", steps=1, stop_at_first=True, shrink=False)
    [violation] = result.violations
    assert violation.invariant in stores.BROKEN[name]
    assert violation.recurred == violation.replays


def test_a_limit_is_found_and_bisected(gate):
    result = api.check("python:stores:ShowsTheLast200", steps=40, stop_at_first=True)
    [violation] = result.violations
    assert violation.steps == [{"step": "repeat", "during": TURN, "times": 99}]
    assert violation.expected[:3] == ["u1", "a1", "u2"]
    assert violation.observed[:1] == ["u2"]


def test_the_example_needs_the_sync_of_its_append(broken, gate, tmp_path):
    careless = tmp_path / "careless.py"
    careless.write_text(EXAMPLE.read_text().replace('"\\n")\n    sync(log)', '"\\n")'))
    assert broken(command(careless), ["turn"]) == ["resume-equals-live"]
    assert broken(command(EXAMPLE), ["turn"]) == [None]


def test_a_second_writers_synced_commits_outlast_a_power_loss(broken, gate):
    cut = {"step": "power-loss", "at": "db.sync", "during": COMPACT}
    assert broken("python:stores:SharedDatabase", ["turn", "second-writer", cut]) == [None]


def test_a_writer_that_has_missed_a_turn_may_be_refused(broken):
    assert broken("python:stores:RefusesAStaleWriter", ["turn", "second-writer"]) == [None]


def test_a_commit_whose_sync_failed_may_return_until_another_follows(broken, agents_python, gate):
    steps = ["turn", {"step": "io-error", "at": "db.sync"}]
    vacuous = {"step": "summary-fails", "during": COMPACT}
    found = broken(f"openai-agents:{agents_python}", steps, [*steps, vacuous], [*steps, "restart"])
    assert found == [None] * 3


@pytest.mark.parametrize("name", ["PutsItsLastTurnBackLater", "MovesAnotherThreadAside"])
def test_what_a_sweep_finds_shows_as_one_crash_too(gate, name, tmp_path):
    path, during = tmp_path / "sweep.json", COMPACT if "Turn" in name else {"step": "start"}
    path.write_text(json.dumps({"steps": [TURN, {"step": "crash-sweep", "during": during}]}))
    [swept] = api.replay(path, f"python:stores:{name}").violations
    assert swept.faults == [swept.steps[-1]["step"]] == ["crash"]
    path.write_text(json.dumps({"steps": swept.steps}))
    [struck] = api.replay(path, f"python:stores:{name}").violations
    assert struck.invariant == swept.invariant


def test_no_time_at_all_still_checks_crash_states(gate):
    assert api.check("python:toys:InPlace", seconds=0.01, stop_at_first=True).verdict == "violated"


@pytest.mark.parametrize("driver", ["check", "fuzz"])
def test_with_no_crash_state_a_run_is_inconclusive_and_says_what_can_run(cli, driver):
    done = cli(driver, "python:toys:InPlace", "--steps", 30, env=NO_GATE)
    assert done.returncode == 2, done.stdout
    assert "ROLLCHECK_TRACING is off" in done.stdout and "no crash state" in done.stdout
    faults = done.stdout.partition("--faults ")[2].split()[0]
    done = cli(driver, "python:toys:Sound", "--steps", 100, "--faults", faults, env=NO_GATE)
    assert done.returncode == 0, done.stdout


def test_a_claim_to_survive_power_loss_needs_a_machine_that_can_cut_it(monkeypatch):
    monkeypatch.setenv("ROLLCHECK_TRACING", "off")
    result = api.check("python:stores:NeverSyncsItsDraft", steps=1)
    assert result.verdict == "inconclusive"
    assert any("`survives-power-loss` was never checked" in error for error in result.errors)


@pytest.mark.parametrize(
    ("declared", "claim"),
    [({"retains": "nothing"}, "retains"), ({"capabilities": ["summary-errors"]}, "summary-errors")],
)
def test_a_claim_that_never_took_effect_is_inconclusive(declared, claim):
    env = [f"TOY_DECLARES={json.dumps(declared)}"]
    result = api.check("python:toys:idly_claiming", steps=1, faults=["summary-fails"], env=env)
    assert any(error.startswith(f"`{claim}` was never checked") for error in result.errors)


def test_a_known_failure_whose_fault_never_struck_is_not_fixed(gate, monkeypatch, tmp_path):
    known = tmp_path / "known.json"
    steps = [TURN, {"step": "crash", "at": "log.append"}]
    known.write_text(json.dumps({"failures": [{"invariant": "thread-resumes", "steps": steps}]}))
    options = {"known": known, "faults": [], "steps": 1}
    assert api.check("python:toys:InPlace", **options).known
    assert api.check("python:toys:Sound", **options).fixed
    monkeypatch.setenv("ROLLCHECK_TRACING", "off")
    result = api.check("python:toys:InPlace", **options)
    assert result.fixed == []
    assert any("crash never struck" in note for note in result.skipped)


def test_a_late_stray_line_is_a_mistake_and_no_traceback():
    with pytest.raises(HarnessError, match="protocol mistake"):
        api.check("python:toys:Chatty", generated_only=True, faults=["kill", "crash"])


def test_the_targets_own_time_is_counted():
    result = api.check("python:toys:Busy", steps=1, faults=[], generated_only=True)
    assert result.cpu_seconds > 2 * 0.05 * result.scenarios  # Each starts it twice at least.
