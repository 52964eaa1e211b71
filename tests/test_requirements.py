"""What the package and its workflows say that they need."""

import re
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest
from typer.main import get_command

from rollcheck.cli import app

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
WORKFLOWS = {path.stem: path.read_text() for path in ROOT.glob(".github/workflows/*.yml")}
PYTHONS = ["3.11", "3.14"]
# The first major of each action that runs on Node 24.
ACTIONS = {
    "actions/cache/restore": 5,
    "actions/cache/save": 5,
    "actions/checkout": 5,
    "actions/download-artifact": 7,
    "actions/setup-node": 5,
    "actions/setup-python": 6,
    "actions/upload-artifact": 6,
}


@pytest.mark.skipif(
    sys.version_info.minor > int(PYTHONS[-1].removeprefix("3.")),
    reason="the lowest versions have no wheels for this Python",
)
def test_the_commands_work_with_the_lowest_version_of_each_dependency(tmp_path):
    assert all(">=" in each for each in PROJECT["dependencies"])
    pins = [each.replace(">=", "==") for each in PROJECT["dependencies"]]
    venv.create(tmp_path / "venv", symlinks=True)
    python = tmp_path / "venv/bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python, "-q"]
    subprocess.run([*pip, "install", "--no-compile", *pins, ROOT], check=True)

    def run(*arguments, code=0):
        command = [python, "-m", "rollcheck", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == code and "Traceback" not in done.stderr, done.stdout + done.stderr

    for name in get_command(app).commands:
        run(name, "--help")
    run("audit", code=2)
    run("check", "--generated-only", "--steps", "50")
    run("fuzz", "-n", "2", "--steps", "50")
    run("report")
    run("prove", "window-advances")


def test_the_workflows_name_only_pythons_that_pull_requests_test():
    named = {
        name: re.findall(r"\b3\.\w+", " ".join(re.findall(r"python(?:-version)?: (.*)", text)))
        for name, text in WORKFLOWS.items()
    }
    assert PROJECT["requires-python"] == f">={PYTHONS[0]}"
    assert named["pull-request"] == PYTHONS
    assert len(named["nightly"]) == WORKFLOWS["nightly"].count("setup-python")
    assert set(named["nightly"]) <= set(PYTHONS)


@pytest.mark.parametrize("name", WORKFLOWS)
def test_each_action_runs_on_node_24(name):
    used = [each.partition("@v") for each in re.findall(r"uses: (\S+)", WORKFLOWS[name])]
    assert used
    assert [action for action, _, major in used if int(major) < ACTIONS[action]] == []
