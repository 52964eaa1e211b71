import json
import shlex
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from rollcheck import api
from rollcheck.model.errors import HarnessError
from rollcheck.reports.files import load_result
from rollcheck.testing import conformance

EXAMPLES = Path(__file__).parents[1] / "examples"
ECHO = EXAMPLES / "plugin/rollcheck_echo.py"
ADAPTER = "command:" + shlex.join([sys.executable, "-IS", str(EXAMPLES / "adapter/adapter.py")])
BOTH = """
from rollcheck.extend import Step, step

@step("both")
class Both(Step):
    def run(self, runner):
        runner.converse(runner.thread(0))
        runner.converse(runner.thread(0), prompt=None)
"""
DRAWN = """
import sys
from random import Random
from rollcheck.stateful_tests import plugins
from rollcheck.stateful_tests.choosing.chooser import Swarm
from rollcheck.stateful_tests.choosing.menu import Menu
from rollcheck.stateful_tests.drivers.check import MACHINES, examples
from rollcheck.targets import load_target

plugins.load(sys.argv[1:])
menu = Menu(load_target("reference"))
FAULTS = [kind for kind in menu.kinds if kind.fault]
drawn = [step for example in examples(MACHINES[0], menu, "0", 100) for step in example]
faults = [menu.choose(kind, Swarm(Random(n))) for n in range(99) for kind in FAULTS]
print(*("/".join(each.name for each in step.chain()) for step in drawn + faults))
"""
CHOP = """
from rollcheck.extend import Step, edit_log, step

@step("chop", fault=True)
class Chop(Step):
    def run(self, runner):
        return edit_log(runner, 0, lambda data: data[: data.find(b"#a1#")])
"""


@pytest.mark.parametrize("command", [["check"], ["fuzz", "-n", "1"]])
def test_a_fault_from_outside_is_found_shrunk_reported_and_replayed(cli, tmp_path, command):
    assert len(ECHO.read_text().splitlines()) < 40
    done = cli(*command, "--plugin", ECHO, "--first", "--out", "out")
    [violation] = load_result(tmp_path / "out").violations
    assert (done.returncode, violation.story[1:]) == (1, ["echo"])
    assert "echo" in (tmp_path / "out/report.html").read_text()
    [replay] = [line.split()[2:] for line in done.stdout.splitlines() if "rollcheck replay" in line]
    assert cli(*replay).returncode == 1


def test_plugins_reach_the_list_and_exhaustive_search(cli):
    assert "Append the last answer again" in cli("list", "faults", "--plugin", ECHO).stdout
    assert "2. echo" in cli("explore", "--faults", "echo", "--plugin", ECHO).stdout


def test_a_step_from_outside_is_run(cli, tmp_path):
    (tmp_path / "case.json").write_text('{"steps": [{"step": "burst", "turns": 5}]}')
    plugin = "--plugin", EXAMPLES / "extensions/burst.py"
    assert cli("replay", "case.json", *plugin, "--out", "out").returncode == 0
    assert load_result(tmp_path / "out").invariants["operations-succeed"].checks == 1 + 5 + 2


def test_an_operation_from_outside_is_struck_swept_explored_and_a_rule(cli, tmp_path):
    (tmp_path / "drawn.py").write_text(DRAWN)
    burst = EXAMPLES / "extensions/burst.py"
    done = subprocess.run([sys.executable, "drawn.py", burst], cwd=tmp_path, capture_output=True)
    assert {b"burst", b"crash/burst", b"crash-sweep/burst", b"io-error/burst"} <= {
        *done.stdout.split()
    }
    states = [
        cli("explore", "--depth", 1, "--max-faults", 0, *more).stdout.splitlines()[1]
        for more in ([], ["--plugin", burst])
    ]
    assert [line.split()[-1] for line in states] == ["6", "7"]


def test_an_operation_ends_once_a_fault_has_unloaded_its_thread(cli, tmp_path):
    same_thread = BOTH.replace("runner.thread(0))", "thread := runner.thread(0))")
    (tmp_path / "both.py").write_text(same_thread.replace("runner.thread(0),", "thread,"))
    crash = {"step": "crash", "at": "model.respond", "during": {"step": "both"}}
    (tmp_path / "case.json").write_text(json.dumps({"steps": [{"step": "turn"}, crash]}))
    assert cli("replay", "case.json", "--plugin", "both.py").returncode == 0


def test_points_count_on_through_all_the_calls_of_an_operation(cli, tmp_path):
    """The mutant goes wrong only in a compaction, which is this operation's second call."""
    (tmp_path / "both.py").write_text(BOTH)
    (tmp_path / "case.json").write_text(
        '{"steps": [{"step": "crash-sweep", "during": {"step": "both"}}]}'
    )
    arguments = "mutant:summary-recorded-as-answer", "--plugin", "both.py", "--out", "out"
    assert cli("replay", "case.json", *arguments).returncode == 1
    [swept] = load_result(tmp_path / "out").violations
    (tmp_path / "case.json").write_text(json.dumps({"steps": swept.steps}))
    assert cli("replay", "case.json", *arguments).returncode == 1
    [single] = load_result(tmp_path / "out").violations
    assert (single.observed, single.steps[0]["step"]) == (swept.observed, "crash")
    assert [each.answer for each in single.evidence.timeline[1:3]] == ["completed", "died"]


def test_an_invariant_from_outside_holds_and_kills_its_mutant(cli, tmp_path):
    plugin = "--plugin", EXAMPLES / "extensions/stamped.py"
    assert cli("check", "--steps", 300, *plugin).returncode == 0
    assert load_result(tmp_path / "rollcheck-out").invariants["items-name-a-thread"].checks
    assert "items-name-a-thread" in cli("mutants", "thread-id-forgotten", *plugin).stdout


def test_a_scenario_dropped_into_a_folder_is_run(cli, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/case.json").write_text('{"steps": [{"step": "turn"}, {"step": "echo"}]}')
    (tmp_path / "echo.py").write_text(ECHO.read_text().replace("True)", "True, weight=0)"))
    arguments = "check", "--steps", 1, "--faults", "echo", "--plugin", "echo.py"
    assert "VIOLATED" not in cli(*arguments).stdout
    assert "2. echo" in cli(*arguments, "--scenarios", "mine").stdout


def test_a_scenario_whose_point_is_never_reached_does_not_pass_in_silence(cli, tmp_path):
    (tmp_path / "cases").mkdir()
    (tmp_path / "cases/typo.json").write_text('{"steps": [{"step": "crash", "at": "hook:typo"}]}')
    cli("check", "--steps", 1, "--scenarios", "cases")
    skipped = load_result(tmp_path / "rollcheck-out").skipped
    assert skipped == ["typo.json: step 1 never reached hook:typo"]
    outcomes = run_suite(tmp_path, "scenarios=['cases']", "-k", "typo")
    assert outcomes == {"test_scenario[typo]": "skipped"}


def run_suite(tmp_path, call, *arguments):
    suite = f"from rollcheck.testing import conformance\nTestStore = conformance({call})\n"
    (tmp_path / "test_store.py").write_text(suite)
    command = [sys.executable, "-m", "pytest", "--junitxml=junit.xml", *arguments]
    subprocess.run(command, cwd=tmp_path, capture_output=True)
    cases = ElementTree.parse(tmp_path / "junit.xml").iter("testcase")
    return {case.get("name"): case[0].tag if len(case) else "passed" for case in cases}


def test_pytest_gives_a_test_for_each_invariant_and_scenario(tmp_path):
    call = "'mutant:terminal-overwritten', steps=600, faults=['duplicate']"
    outcomes = run_suite(tmp_path, call, "-n", "2", "-k", "invariant or duplicates or three")
    assert outcomes["test_invariant[terminal-once]"] == "failure"
    assert outcomes["test_invariant[resume-equals-live]"] == "passed"
    assert outcomes["test_invariant[single-writer]"] == "skipped"
    assert outcomes["test_scenario[late-duplicates]"] == "failure"
    assert outcomes["test_scenario[three-compactions]"] == "passed"


def test_pytest_shows_a_failed_harness_as_an_error(tmp_path):
    outcomes = run_suite(tmp_path, "'codex:/absent'", "-k", "terminal-once or three")
    assert set(outcomes.values()) == {"error"}


@pytest.mark.parametrize("target", ["reference", ADAPTER], ids=["rollout", "line-logs"])
def test_one_edit_reaches_either_kind_of_log(cli, tmp_path, target):
    (tmp_path / "chop.py").write_text(CHOP)
    (tmp_path / "case.json").write_text('{"steps": [{"step": "turn"}, {"step": "chop"}]}')
    done = cli("replay", "case.json", target, "--plugin", "chop.py")
    assert (done.returncode, "edit the log" in done.stdout) == (1, True)


def test_pytest_is_brief_about_a_target_that_cannot_start(tmp_path):
    target = "command:" + shlex.join([sys.executable, "-IS", "adaptr.py"])
    suite = f"from rollcheck.testing import conformance\nTestStore = conformance({target!r})\n"
    (tmp_path / "test_store.py").write_text(suite)
    command = [sys.executable, "-m", "pytest", "-q"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "passed" in done.stdout) == (1, False)
    assert "can't open file" in done.stdout
    assert len(done.stdout.splitlines()) < 30


def test_the_saved_scenarios_can_be_left_out():
    assert hasattr(conformance(), "test_scenario")
    assert not hasattr(conformance(generated_only=True), "test_scenario")


@pytest.mark.parametrize("function", [conformance, api.check])
@pytest.mark.parametrize("option", ["faults", "invariants", "plugins", "scenarios"])
def test_a_string_is_not_taken_for_a_list_of_letters(function, option):
    with pytest.raises(HarnessError, match=rf"write {option}=\['crash'\]"):
        function(**{option: "crash"})


def test_a_scenario_that_misses_several_points_is_skipped_once(tmp_path):
    steps = [{"step": "crash", "at": f"hook:{name}"} for name in "ab"]
    (tmp_path / "case.json").write_text(json.dumps({"steps": steps}))
    skipped = api.check(steps=1, scenarios=[tmp_path]).skipped
    assert skipped == ["case.json: step 1 never reached hook:a; step 2 never reached hook:b"]
