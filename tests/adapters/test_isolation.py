"""A target cannot harm its user, still starts under a toolchain, and runs on a strict machine."""

import ctypes
import errno
import json
import os
import platform
import resource
import shlex
import shutil
import struct
import sys
from pathlib import Path

import pytest

from rollcheck import api
from rollcheck.model.errors import HarnessError
from rollcheck.targets import load_target

EXAMPLE = Path(__file__).parents[2] / "examples/adapter/adapter.py"
HERE = {"PYTHONPATH": str(Path(__file__).parent)}
SECRET = "correct-horse-battery"


@pytest.fixture
def home(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    return home


def test_a_store_in_the_home_folder_never_meets_the_real_one(home):
    with pytest.raises(HarnessError, match="outside hello's `folder`"):
        load_target("python:toys:at_home")
    assert list(home.iterdir()) == []


def test_a_store_that_ignores_its_folder_is_stopped_before_it_writes(gate, tmp_path):
    (tmp_path / "draft").write_text("the user's")
    with pytest.raises(HarnessError, match=f"tried to change {tmp_path}/draft, and was stopped"):
        load_target("python:toys:elsewhere", [f"TOY_FOLDER={tmp_path}"])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the user's"]


def test_only_variables_that_are_passed_reach_a_target_and_no_value_reaches_a_report(cli, tmp_path):
    (tmp_path / "case.json").write_text('{"steps": [{"step": "turn"}]}')
    env = HERE | {"PASSED": SECRET, "KEPT_BACK": "another-secret"}
    options = ("--env", "PASSED", "--out", "out")
    done = cli("replay", "case.json", "python:toys:Tattler", *options, env=env)
    assert done.returncode == 1, done.stderr
    reports = "".join(path.read_text() for path in (tmp_path / "out").glob("*.*"))
    assert "PASSED=$PASSED" in reports and "--env PASSED" in reports
    assert SECRET not in reports and "KEPT_BACK" not in reports


@pytest.mark.parametrize(("option", "said"), [("ABSENT", "no such variable"), ("HOME", "scratch")])
def test_a_variable_that_cannot_be_passed_says_why(option, said):
    with pytest.raises(HarnessError, match=said):
        load_target("python:toys:Sound", [option])


def test_a_version_managers_shim_finds_its_toolchain(broken, home, monkeypatch):
    monkeypatch.delenv("PYENV_ROOT", raising=False)
    (home / ".pyenv").mkdir()
    (home / ".pyenv/python").symlink_to(sys.executable)
    shim = home / "shim"
    shim.write_text('#!/bin/sh\nexec "${PYENV_ROOT:-$HOME/.pyenv}/python" "$@"\n')
    shim.chmod(0o755)
    assert broken("command:" + shlex.join([str(shim), "-IS", str(EXAMPLE)]), ["turn"]) == [None]


def test_pi_starts_when_node_is_a_shim_that_needs_the_real_home(pi, home, monkeypatch):
    (home / "real").symlink_to(shutil.which("node"))
    (home / "node").write_text('#!/bin/sh\nexec "$HOME/real" "$@"\n')
    (home / "node").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}:{os.environ['PATH']}")
    load_target(f"pi:{pi}").close()


def test_a_full_temporary_folder_is_not_the_stores_fault(monkeypatch):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill(share, status):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))

    try:
        with pytest.raises(HarnessError, match=r"temporary folder .* is full"):
            api.check("python:toys:InPlace", progress=fill)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def as_in_docker():
    """Refuse `pidfd_getfd` and `unshare`, and give up every privilege of root's."""
    libc, unshare = ctypes.CDLL(None), {"x86_64": 272, "aarch64": 97}[platform.machine()]
    rules = [(0x20, 0, 0, 0), (0x15, 2, 0, 438), (0x15, 1, 0, unshare)]
    rules += [(6, 0, 0, 0x7FFF0000), (6, 0, 0, 0x50000 | errno.EPERM)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    for capability in range(64):
        libc.prctl(24, *map(ctypes.c_ulong, (capability, 0, 0, 0)))
    libc.prctl(38, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    assert libc.prctl(22, 2, struct.pack("HP", len(rules), ctypes.addressof(code))) == 0


def test_under_dockers_default_profile_images_work_and_the_rest_is_named(gate, cli, tmp_path):
    options = {"env": HERE | {"PATH": ""}, "preexec_fn": as_in_docker}
    assert cli("check", "python:toys:InPlace", "--first", **options).returncode == 1
    done = cli("check", "python:toys:Sound", "--steps", 1, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    out = tmp_path / "rollcheck-out"
    result = json.loads((out / "result.json").read_text())
    assert result["crash_states"] and result["faults"]["io-error"]
    assert "short-write" in result["faults_unsupported"]
    reports = [(out / name).read_text() for name in ("report.html", "summary.md", "junit.xml")]
    for report in (done.stdout, *reports):
        assert "--cap-add SYS_PTRACE" in report and "--cap-add SYS_ADMIN" in report
