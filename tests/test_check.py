import json
import os
import signal
import subprocess
import sys
import time

import pytest

from rollcheck import api
from rollcheck.faults.deaths import Crash, Kill, PowerLoss
from rollcheck.faults.errors import HookStop, SummaryFails
from rollcheck.model.calls import END
from rollcheck.model.errors import HarnessError
from rollcheck.model.invariants import INVARIANTS
from rollcheck.reports.files import load_result
from rollcheck.stateful_tests.choosing.menu import Menu
from rollcheck.stateful_tests.operations import Compact, Restart, Start, Turn
from rollcheck.stateful_tests.running.checker import Coverage
from rollcheck.stateful_tests.running.execution import execute
from rollcheck.targets import load_target


def test_the_reference_holds_and_everything_is_exercised():
    result = api.check()
    assert (result.violations, result.errors) == ([], [])
    assert [name for name in INVARIANTS if not result.invariants[name].checks] == []
    assert [name for name, count in result.faults.items() if not count] == []
    menu = Menu(load_target("reference"))
    shapes = [kind() for kind in set(menu.operations)] + [Turn(overflow="tool", cwd="/work/b")]
    points = {point for shape in shapes for point in menu.points(shape)} - {END}
    assert len(points) > 25
    wanted = {f"{effect} {point}" for effect in ("kill", "cancel", "error") for point in points}
    assert wanted - set(result.points) == set()


def test_the_reference_holds_on_asyncio_with_real_files():
    result = api.check("reference:files", steps=300)
    assert result.verdict == "held"
    assert result.crash_states > 50


@pytest.mark.parametrize("command", ["check", "fuzz"])
def test_a_seed_gives_the_same_run_whatever_the_hash_seed(cli, tmp_path, command):
    def run(seed, hash_seed):
        arguments = "mutant:retry-writes-twice", "--steps", 400, "--seed", seed
        assert cli(command, *arguments, env={"PYTHONHASHSEED": hash_seed}).returncode == 1
        result = json.loads((tmp_path / "rollcheck-out/result.json").read_text())
        times = "started", "seconds", "cpu_seconds", "progress"
        return {name: value for name, value in result.items() if name not in times}

    first = run(3, "1")
    assert run(3, "2") == first
    in_process = getattr(api, command)("mutant:retry-writes-twice", steps=400, seed=3)
    assert in_process.points == first["points"]
    assert run(4, "1")["points"] != first["points"]


def test_a_failure_says_what_to_do_next(cli, tmp_path):
    done = cli("check", "mutant:terminal-overwritten", "--first", "--generated-only", "--out", "o")
    assert done.returncode == 1
    for part in (
        "terminal-once",
        INVARIANTS["terminal-once"].rule,
        "duplicate",
        "expected",
        "observed",
    ):
        assert part in done.stdout
    [violation] = json.loads((tmp_path / "o/result.json").read_text())["violations"]
    path = f"o/{violation['scenario']}"
    assert f"rollcheck replay {tmp_path / path} mutant:terminal-overwritten" in done.stdout
    assert json.loads((tmp_path / path).read_text())["steps"] == violation["steps"]
    assert cli("replay", path, "mutant:terminal-overwritten").returncode == 1
    assert cli("replay", path).returncode == 0


def test_faults_are_selected():
    result = api.check("mutant:terminal-overwritten", faults=["crash"], steps=200)
    assert (result.verdict, list(result.faults)) == ("held", ["crash"])


def test_a_time_that_never_passes_is_refused():
    with pytest.raises(HarnessError, match="not nan"):
        api.check("mutant:checkpoint-not-written", seconds=float("nan"), stop_at_first=True)


def test_a_run_that_checked_nothing_does_not_pass():
    assert api.check(seconds=0, faults=[], invariants=["single-writer"]).exit_code == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["check", "nonsense"], "unknown target"),
        (["check", "mutant:never-synked"], "did you mean 'never-synced'?"),
        (["check", "mutant:x"], "rollcheck list mutants"),
        (["check", "--faults", "crsh"], "unknown fault"),
        (["check", "--invariants", "x"], "unknown invariant"),
        (["check", "--scenarios", "absent"], "no folder"),
        (["check", "--plugin", "absent"], "cannot load the plugin"),
        (["fuzz", "-n", "2", "--known", "absent.json"], "absent.json"),
        (["replay", "absent.json"], "No such file"),
        (["accept", "known.json"], "name the --out folder of a run"),
    ],
)
def test_wrong_use_gets_one_line(cli, arguments, cause):
    done = cli(*arguments)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert cause in done.stderr


def test_a_run_that_cannot_start_leaves_no_earlier_pass_and_loses_none(cli, tmp_path):
    def files():
        return {path.name: path.read_bytes() for path in (tmp_path / "rollcheck-out").iterdir()}

    assert cli("check", "--steps", 20).returncode == 0
    kept = {f"{name}.previous": data for name, data in files().items()}
    for wrong in (["codex:/absent"], ["--faults", "torn_line"], ["--known", "absent.json"]):
        assert cli("check", *wrong).returncode == 2
        assert files() == kept
    assert cli("report").returncode == 2
    assert cli("report", "rollcheck-out/result.json.previous").returncode == 0


@pytest.mark.parametrize("command", [["check"], ["fuzz", "-n", "1"]])
def test_an_interrupted_run_leaves_no_temporary_folder(tmp_path, command):
    scratch = tmp_path / "tmp"
    scratch.mkdir()
    process = subprocess.Popen(
        [sys.executable, "-m", "rollcheck", *command, "reference:files", "--time", "120"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(scratch)},
    )
    while process.poll() is None and not any(
        any(f.startswith("rollout-") for f in files) for _, _, files in os.walk(scratch)
    ):
        time.sleep(0.02)
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 130
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize("command", ["check", "fuzz"])
def test_a_named_fault_that_never_took_effect_does_not_pass(cli, tmp_path, command):
    (tmp_path / "dud.py").write_text(
        "from rollcheck.extend import Step, step\n"
        "@step('dud', fault=True)\n"
        "class Dud(Step):\n"
        "    def run(self, runner):\n"
        "        return False\n"
    )
    done = cli(command, "--steps", 60, "--plugin", "dud.py", "--faults", "dud,torn-line")
    assert done.returncode == 2
    assert "dud was asked for, but never took effect" in done.stdout
    assert "torn-line was asked for, but is not supported" in done.stdout


def checked(steps):
    target = load_target("reference")
    coverage = Coverage(target.claims)
    assert execute(target, steps, coverage) is None
    return coverage


def test_a_long_thread_has_its_rows_read_seldom_until_a_fault_has_struck():
    def reads(steps):
        return checked(steps).invariants["rows-equal-log"]

    assert reads([Turn()] * 64) - reads([Turn()] * 54) == 10
    assert reads([Turn()] * 128) - reads([Turn()] * 64) == 4
    assert reads([Kill(), *[Turn()] * 128]) - reads([Kill(), *[Turn()] * 64]) == 64


@pytest.mark.parametrize(
    ("struck", "missed"),
    [
        (Crash(Turn(), "model.respond"), Crash(Turn(), "model.summarise")),
        (PowerLoss(Turn(), "model.respond"), PowerLoss(Turn(), "model.summarise")),
        (HookStop(Compact()), HookStop(Start())),
        (SummaryFails(Compact()), SummaryFails(Restart())),
    ],
)
def test_a_fault_counts_only_if_it_struck(struck, missed):
    assert checked([Turn(), struck]).steps[struck.name] == 1
    assert checked([Turn(), missed]).steps[missed.name] == 0


def test_a_fault_or_an_invariant_can_be_left_out(cli, tmp_path):
    check = "fuzz", "mutant:hook-stop-ignored", "--steps", 300, "--faults", "hook-stop,kill"
    assert cli(*check, "--first").returncode == 1
    assert "faults left out: " in cli(*check, "--skip-faults", "hook-stop").stdout
    result = load_result(tmp_path / "rollcheck-out")
    assert (result.verdict, list(result.faults)) == ("held", ["kill"])
    assert cli(*check, "--skip-invariants", "hook-stops").returncode == 0
    assert load_result(tmp_path / "rollcheck-out").invariants_left_out == ["hook-stops"]
    assert "unknown fault 'crsh'" in cli("check", "--skip-faults", "crsh").stderr
