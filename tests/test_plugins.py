from typing import get_args

import pytest

from rollcheck.model.capabilities import CAPABILITIES, DECLARED
from rollcheck.reports.files import load_result
from rollcheck.targets import messages


def test_a_plugin_that_exits_gives_no_verdict(cli, tmp_path):
    (tmp_path / "script.py").write_text("raise SystemExit(0)")
    done = cli("check", "--plugin", "script.py")
    assert (done.returncode, "cannot load the plugin script.py" in done.stderr) == (2, True)


def test_the_kill_of_a_mutant_names_the_plugins_that_replay_it(cli, tmp_path):
    (tmp_path / "mine.py").write_text("")
    name = "checkpoint-not-written"
    assert cli("mutants", name, "--plugin", "mine.py", "--out", "out").returncode == 0
    assert load_result(tmp_path / "out" / name).violations[0].plugins == ["mine.py"]


@pytest.mark.parametrize(
    "source",
    [
        "@step('mine', needs='logs')\nclass Mine(Step): pass",
        "@step('mine')\nclass Mine(Step): size: int = choice(1, 2, needs='logs')",
        "@invariant('mine', on=object, needs='logs')\ndef mine(seen): pass",
    ],
    ids=["step", "argument", "invariant"],
)
def test_an_unknown_capability_is_an_error(cli, tmp_path, source):
    (tmp_path / "mine.py").write_text(f"from rollcheck.extend import *\n{source}\n")
    done = cli("list", "--plugin", "mine.py")
    assert done.returncode == 2
    assert "mine: unknown capability 'logs'; did you mean 'line-logs'?" in done.stderr


def test_the_protocol_names_just_the_capabilities_that_an_adapter_can_declare():
    declared = {name for name, each in CAPABILITIES.items() if each.source == DECLARED}
    once_declared = {"content:at-budget", "content:over-budget"}  # Version 1 of the protocol.
    assert set(get_args(messages.Capability)) == declared | once_declared


def test_capabilities_are_listed_under_their_first_name_too(cli):
    assert "line-logs" in cli("list", "capabilities").stdout == cli("list", "features").stdout


def test_the_report_of_a_replay_names_its_plugins(cli, tmp_path):
    (tmp_path / "mine.py").write_text("")
    (tmp_path / "case.json").write_text('{"steps": [{"step": "turn"}, {"step": "compact"}]}')
    cli("replay", "case.json", "mutant:checkpoint-not-written", "--plugin", "mine.py", "--out", "o")
    assert "--plugin mine.py" in (tmp_path / "o/summary.md").read_text()
