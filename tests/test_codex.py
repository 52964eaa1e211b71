"""The real Codex binary as a target, and programs that only pretend to be it."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from rollcheck import api
from rollcheck.faults import rivals
from rollcheck.faults.deaths import Sweep
from rollcheck.faults.errors import HookStop
from rollcheck.faults.rivals import Race
from rollcheck.model.calls import Converse, Resume, Start
from rollcheck.model.script import Script, tokens_of
from rollcheck.stateful_tests import operations, scenario
from rollcheck.stateful_tests.operations import Compact, Turn
from rollcheck.stateful_tests.running import saved as saved_images
from rollcheck.stateful_tests.running.checker import Coverage
from rollcheck.stateful_tests.running.execution import execute
from rollcheck.targets.codex.target import CodexTarget


@pytest.fixture(scope="module")
def target(codex):
    with closing(CodexTarget(codex)) as target:
        yield target


def saved(name):
    return scenario.load(scenario.SAVED / f"{name}.json")


def test_every_operation_holds_when_storage_is_sound(target):
    steps = [
        Turn(prompt="cjk", tools=1, cwd="/work/b"),
        Turn(overflow="tool", floats=True),
        Turn(ending="interrupted"),
        HookStop(Compact(), "pre_compact"),
        HookStop(Turn(), "post_compact"),
        Compact(),
        rivals.SecondWriter(),
        operations.Fork(drop=1),
        Turn(),
        operations.Revert(),
        operations.Inspect(),
        operations.Start(legacy=True),
        Turn(),
        operations.Restart(),
    ]
    coverage = Coverage(target.claims)
    assert execute(target, steps, coverage) is None
    assert all(coverage.steps[step.name] for step in steps)
    for name in ("resume-equals-live", "hook-stops", "single-writer", "rows-equal-log"):
        assert coverage.invariants[name]


def test_a_sweep_checks_images_that_recover(target, gate):
    def some_kills(states):
        return [each for each in states if each.crash.strike.effect == "kill"][::12]

    coverage = Coverage(target.claims)
    assert execute(target, [Turn(), Sweep(Turn())], coverage, some_kills) is None
    assert coverage.crash_states >= 4


@pytest.mark.parametrize(
    ("name", "invariant"),
    [
        ("summary-before-checkpoint", "log-holds-history"),
        ("legacy-tail-inside-character", "thread-resumes"),
        ("append-short-of-newline", "ordinals-rise"),
        ("projection-ahead-of-log", "projection-within-log"),
        ("first-turn-inside-character", "threads-listed"),
    ],
)
def test_known_faults_show(target, gate, name, invariant):
    failure = execute(target, saved(name))
    assert invariant in failure.broken


def test_a_race_strikes_and_holds(target, gate):
    coverage = Coverage(target.claims)
    assert execute(target, [Turn(), Race(Turn(), first=2)], coverage) is None
    assert coverage.steps["race"] == 1


def test_ordinal_reuse_shows_only_before_its_fix(target, codex_0_153):
    steps = saved("ordinal-reuse-after-float")
    with closing(CodexTarget(codex_0_153)) as old:
        assert execute(old, steps).invariant == "projection-catches-up"
    assert execute(target, steps) is None


def test_replay_falls_back_on_the_saved_image(target, codex, gate, tmp_path):
    failure = execute(target, saved("summary-before-checkpoint"))
    path = tmp_path / "harmless.json"
    path.write_text(scenario.dumps([Turn()]))
    image = saved_images.path_beside(path)
    image.write_bytes(saved_images.dumps(failure.image))
    [violation] = api.replay(path, f"codex:{codex}").violations
    assert (violation.invariant, violation.observed) == (
        failure.invariant,
        failure.observed,
    )
    image.unlink()
    assert api.replay(path, f"codex:{codex}").verdict == "held"


def test_an_image_opens_at_another_path_if_its_own_is_taken(target):
    with closing(target.open()) as store:
        thread = store.call(Start()).thread
        store.call(Converse(thread, Script(1)))
        store.stop("kill")
        before = store.storage.image()
        with closing(target.restored(before, store.storage.path)) as clone:
            clone.call(Resume(thread))
            [request] = clone.call(Converse(thread, Script(2))).requests
            assert b"#a2#" in clone.files.lineage(thread)[-1].data
        assert tokens_of(request.view.items) == ("u1", "a1", "u2")
        assert store.storage.image().contents() == before.contents()


def test_a_violation_names_the_promises_that_break_after_the_log_does(codex, gate):
    [violation] = api.replay(
        scenario.SAVED / "summary-before-checkpoint.json", f"codex:{codex}"
    ).violations
    assert (violation.invariant, "crash-atomic" in violation.also) == ("log-holds-history", True)


def test_without_tracing_the_report_says_what_was_left_out(cli, codex, tmp_path):
    options = ("--generated-only", "--time", "0.1", "--out", "out")
    options += ("--faults", "kill,power-loss")
    done = cli("check", f"codex:{codex}", *options, env={"ROLLCHECK_TRACING": "off"})
    assert done.returncode == 2  # A fault that was asked for by name went unchecked.
    assert "ROLLCHECK_TRACING is off" in done.stdout
    result = json.loads((tmp_path / "out/result.json").read_text())
    assert result["faults_unsupported"] == ["power-loss"]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "no executable file"),
        ("exec /bin/sleep 60", "no answer within 1 s"),
        ("echo out of memory >&2; exit 3", "out of memory"),
        ("kill -9 $$", "signal 9"),
        ("read line; echo hello; read line", "not a message of codex"),
    ],
)
def test_a_binary_that_does_not_work_is_one_line_and_exit_2(cli, tmp_path, script, cause):
    binary, scratch = tmp_path / "codex", tmp_path / "scratch"
    scratch.mkdir()
    if script:
        binary.write_text(f"#!/bin/sh\n{script}\n")
        binary.chmod(0o755)
    patience = "1" if "answer" in cause else "30"
    env = {"ROLLCHECK_TIMEOUT": patience, "TMPDIR": str(scratch)}
    done = cli("check", f"codex:{binary}", env=env)
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout, cause in line) == (2, "", True), line
    assert list(scratch.iterdir()) == []


def processes_naming(folder):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            text = (process / "cmdline").read_bytes() + (process / "environ").read_bytes()
        except OSError:
            continue
        found += [process.name] if bytes(folder) in text else []
    return found


def test_ctrl_c_leaves_no_process_or_folder(codex, gate, tmp_path):
    scratch, path = tmp_path / "scratch", tmp_path / "sweep.json"
    scratch.mkdir()
    path.write_text(scenario.dumps([Sweep(Turn(tools=2))]))
    with subprocess.Popen(
        [sys.executable, "-m", "rollcheck", "replay", path, f"codex:{codex}"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(scratch)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not any(
            folder.endswith("/store/sessions") for folder, _, _ in os.walk(scratch)
        ):
            time.sleep(0.02)
        assert len(processes_naming(scratch)) > 1
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    assert (processes_naming(scratch), list(scratch.iterdir())) == ([], [])
