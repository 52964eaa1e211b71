"""A run's folder, what it prints and its exit status tell the same story, however it ends."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from xml.etree import ElementTree

import pytest
from attrs import evolve

from rollcheck import api
from rollcheck.model.errors import HarnessError
from rollcheck.reports.files import load_result
from rollcheck.reports.publish import publish
from rollcheck.stateful_tests import scenario
from rollcheck.stateful_tests.triage import known

BROKEN = "mutant:no-writer-lock"
FINDING = BROKEN, "--faults", "second-writer"
SAVED = scenario.SAVED / "three-compactions.json"
NOT_UTF8 = os.fsdecode(b"caf\xe9")


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def running(folder, *arguments, ignoring=()):
    """A long run, once it has saved a result. Its temporary folder is `tmp`."""

    def set_signals():
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN if number in ignoring else signal.SIG_DFL)

    (folder / "tmp").mkdir()
    with subprocess.Popen(
        [sys.executable, "-m", "rollcheck", *arguments, "--time", "60", "--out", "out"],
        cwd=folder,
        env=os.environ | {"TMPDIR": str(folder / "tmp")},
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=set_signals,
    ) as process:
        try:
            wait_for(lambda: saved(folder))
            yield process
        finally:
            process.terminate()


def saved(folder):
    return [load_result(path) for path in folder.glob("out/**/result.json")]


def test_a_second_run_in_one_folder_is_refused_and_changes_nothing(cli, tmp_path):
    out = tmp_path / "out"
    api.fuzz(steps=5, out=tmp_path / "other")

    def intrude(share, status):
        if intruded:
            return
        before = files(out)
        for second in (
            lambda: api.check(steps=1, out=out),
            lambda: api.fuzz(steps=1, out=out),
            lambda: api.fuzz(steps=1, workers=1, out=out),
            lambda: api.replay(SAVED, out=out),
            lambda: api.explore(depth=1, out=out),
            lambda: api.merge([tmp_path / "other"], out),
        ):
            with pytest.raises(HarnessError, match="in use by another run"):
                second()
        for command in (["replay", SAVED, SAVED], ["report", "other"]):
            done = cli(*command, "--out", "out")
            assert (done.returncode, "in use by another run" in done.stderr) == (2, True)
        assert files(out) == before
        intruded.append(share)

    intruded = []
    api.fuzz(steps=1, out=out, progress=intrude)
    assert intruded and api.replay(SAVED, out=out).verdict == "held"


def test_the_workers_of_a_killed_campaign_keep_its_folder_until_they_end(tmp_path):
    (tmp_path / "stall.py").write_text(
        "import os, time\n"
        "from rollcheck.extend import Step, step\n"
        "@step('stall', weight=8)\n"
        "class Stall(Step):\n"
        "    def run(self, runner):\n"
        "        open('stalled', 'w').close()\n"
        "        while not os.path.exists('go'):\n"
        "            time.sleep(0.02)\n"
    )
    with running(tmp_path, "fuzz", "-n", "1", "--plugin", "stall.py") as process:
        try:
            wait_for((tmp_path / "stalled").exists)
            process.kill()
            process.wait()
            with pytest.raises(HarnessError, match="in use by another run"):
                api.fuzz(steps=1, out=tmp_path / "out")
        finally:
            (tmp_path / "go").touch()


@pytest.mark.parametrize(
    "wrong",
    [
        ["absent"],
        ["out", "absent"],
        ["out", "--plugin", "absent"],
        ["out", "--corpus", "all", "--corpus-from", "absent"],
    ],
)
def test_a_merge_that_fails_leaves_no_pass_and_loses_none(cli, tmp_path, wrong):
    out = tmp_path / "out"
    night = api.fuzz(steps=5, out=out)
    assert cli("merge", *wrong, "--out", "out").returncode == 2
    assert "held" not in [result.verdict for result in saved(tmp_path)]
    assert load_result(out / "result.json.previous") == night


def test_a_merge_into_one_of_its_inputs_keeps_the_previous_result(tmp_path):
    out, other = tmp_path / "out", tmp_path / "other"
    first, second = (api.fuzz(steps=5, out=folder) for folder in (out, other))
    assert api.merge([out, other], out).steps == first.steps + second.steps
    assert load_result(out / "result.json.previous") == first
    assert api.merge([out / "result.json.previous"], out).steps == first.steps


@pytest.mark.parametrize("full", ["out", "rollcheck-"])
def test_workers_lose_no_finding_to_one_full_folder(cli, tmp_path, full):
    (tmp_path / "full.py").write_text(
        "import errno, os, pathlib\n"
        "replace = pathlib.Path.replace\n"
        "def failing(draft, path):\n"
        f"    if any(part.startswith({full!r}) for part in path.parts[-4:]):\n"
        "        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))\n"
        "    return replace(draft, path)\n"
        "pathlib.Path.replace = failing\n"
    )
    done = cli("fuzz", *FINDING, "--first", "-n", 1, "--plugin", "full.py", "--out", "out")
    assert (done.returncode, "VIOLATED single-writer" in done.stdout) == (1, True)
    assert "No space left" in done.stdout


def test_every_report_takes_a_lone_surrogate_in_any_text(tmp_path):
    def spoilt(value):
        if isinstance(value, str):
            return f"{value}\ud800"
        if isinstance(value, dict):
            return {spoilt(key): spoilt(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(spoilt, value))
        if hasattr(value, "__attrs_attrs__"):
            names = [field.name for field in value.__attrs_attrs__]
            return evolve(value, **{name: spoilt(getattr(value, name)) for name in names})
        return value

    result = api.fuzz(BROKEN, faults=["second-writer"], stop_at_first=True)
    result.errors = result.skipped = result.fixed = ["x"]
    out = tmp_path / NOT_UTF8
    publish(spoilt(result), out)
    assert load_result(out).violations[0].invariant == "single-writer\\ud800"
    assert ElementTree.parse(out / "junit.xml").find(".//failure") is not None
    for name in ("report.html", "summary.md"):
        assert "single-writer\\ud800" in (out / name).read_text("utf-8")


def test_a_known_failure_keeps_a_note_with_a_lone_surrogate(tmp_path):
    path, entry = tmp_path / "known.json", {"invariant": "single-writer", "steps": []}
    path.write_text(json.dumps({"failures": [entry | {"note": "\ud800"}]}))
    known.update(path, api.replay(SAVED))
    assert [entry.note for entry in known.load(path)] == ["\ud800"]


def test_workers_get_names_that_are_not_utf8_unchanged(cli, tmp_path):
    (tmp_path / NOT_UTF8).mkdir()
    (tmp_path / NOT_UTF8 / "empty.py").touch()
    names = "--plugin", f"{NOT_UTF8}/empty.py", "--out", NOT_UTF8
    assert cli("fuzz", "-n", 1, "--steps", 5, *names).returncode == 0


@pytest.mark.parametrize(
    ("command", "number", "ignoring"),
    [
        (["check"], signal.SIGINT, []),
        (["fuzz", "-n", "1"], signal.SIGINT, []),
        (["fuzz", "-n", "1"], signal.SIGHUP, [signal.SIGINT]),
    ],
)
def test_an_interrupted_run_prints_its_findings_and_cleans_up(tmp_path, command, number, ignoring):
    with running(tmp_path, *command, *FINDING, ignoring=ignoring) as process:
        wait_for(lambda: saved(tmp_path)[0].violations)
        process.send_signal(number)
        printed, _ = process.communicate(timeout=15)
    assert (process.returncode, "VIOLATED single-writer" in printed) == (130, True)
    assert "ended early: interrupted" in printed
    assert load_result(tmp_path / "out").violations
    assert list((tmp_path / "tmp").iterdir()) == []


def test_nohup_is_respected_and_an_interrupted_run_is_no_pass(tmp_path):
    with running(tmp_path, "fuzz", ignoring=[signal.SIGHUP]) as process:
        process.send_signal(signal.SIGHUP)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.7)
        process.terminate()
        assert process.communicate()[0].endswith("INCONCLUSIVE: reference\n")


def test_an_interrupt_that_also_ended_the_reader_keeps_its_status(tmp_path):
    with running(tmp_path, "fuzz") as process:
        process.stdout.close()
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130


def test_a_failed_harness_prints_what_was_found_before(cli, tmp_path):
    (tmp_path / "late.py").write_text(
        "import os\n"
        "from rollcheck.extend import Step, step\n"
        "from rollcheck.model.errors import HarnessError\n"
        "@step('late')\n"
        "class Late(Step):\n"
        "    def run(self, runner):\n"
        "        if os.path.exists('rollcheck-out/scenarios'):\n"
        "            raise HarnessError('no licence left')\n"
    )
    done = cli("fuzz", *FINDING, "--plugin", "late.py")
    assert (done.returncode, "VIOLATED single-writer" in done.stdout) == (2, True)


def test_an_adapter_can_override_ask(tmp_path):
    shutil.copy(Path(__file__).parent / "adapters/toys.py", tmp_path)
    (tmp_path / "loud.py").write_text(
        "from toys import Sound\n"
        "from rollcheck.adapter import serve\n"
        "class Loud(Sound):\n"
        "    def ask(self, ask):\n"
        "        return {'text': super().ask(ask)['text'].upper()}\n"
        "serve(Loud)\n"
    )
    (tmp_path / "t").write_text("[]")
    lines = {"op": "compact", "folder": str(tmp_path), "thread": "t"}, {"text": "brief"}
    text = "".join(f"{json.dumps(line)}\n" for line in lines)
    subprocess.run([sys.executable, tmp_path / "loud.py"], input=text, text=True, check=True)
    assert json.loads((tmp_path / "t").read_text()) == [{"role": "summary", "text": "BRIEF"}]


def test_the_version_is_shown(cli):
    done = cli("--version")
    assert (done.returncode, done.stdout) == (0, f"rollcheck {version('rollcheck')}\n")


@pytest.mark.parametrize("faults", [[], ["crash-sweep"], ["power-loss"]])
def test_the_plugin_and_check_run_the_same_saved_scenarios(cli, tmp_path, faults):
    (tmp_path / "test_store.py").write_text(
        f"from rollcheck.testing import conformance\nTestStore = conformance(faults={faults})\n"
    )
    command = sys.executable, "-m", "pytest", "-v", "-k", "test_scenario"
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    names = {path.stem for path in scenario.SAVED.glob("*.json")}
    ran = {name for name in names if f"[{name}] PASSED" in done.stdout}
    cli("check", "--faults", ",".join(faults) or "none", "--steps", 1)
    skipped = {
        line.partition(".json")[0] for line in load_result(tmp_path / "rollcheck-out").skipped
    }
    assert (done.returncode, ran) == (0, names - skipped)
    assert ("projection-ahead-of-log" in ran) == ("power-loss" in faults)
