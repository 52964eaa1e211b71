import fcntl
import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from rollcheck import api
from rollcheck.model.errors import HarnessError
from rollcheck.reports.files import load_result
from rollcheck.stateful_tests import scenario
from rollcheck.stateful_tests.drivers.corpus import Corpus


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_second_night_builds_on_the_first(tmp_path):
    first = api.fuzz(steps=300, corpus=tmp_path)
    entries = set(tmp_path.iterdir())
    second = api.fuzz(steps=300, corpus=tmp_path, seed=1)
    assert second.progress[0][1] >= first.progress[-1][1] > 0
    assert entries < set(tmp_path.iterdir())
    assert api.replay(min(entries)).verdict == "held"


def test_a_broken_corpus_entry_is_reported_and_kept(tmp_path):
    (tmp_path / "half.json").write_text('{"steps": [')
    result = api.fuzz(steps=50, corpus=tmp_path)
    assert (result.verdict, "half.json" in result.skipped[0]) == ("held", True)
    assert (tmp_path / "half.json").exists()


def test_a_campaign_goes_on_past_failures_and_groups_them():
    result = api.fuzz("mutant:no-writer-lock", steps=1000)
    [violation] = result.violations
    assert (violation.cause, result.steps >= 1000) == (["second process"], True)
    assert violation.count > 1


def test_shards_and_workers_merge(cli, tmp_path):
    for index in (1, 2):
        folders = "--out", f"out{index}", "--corpus", f"corpus{index}"
        arguments = "mutant:no-writer-lock", "--steps", 600, "-n", index, "--shard", f"{index}/2"
        assert cli("fuzz", *arguments, *folders).returncode == 1
    corpora = "--corpus", "all", "--corpus-from", "corpus1", "--corpus-from", "corpus2"
    assert cli("merge", "out1", "out2", "--out", "out", *corpora).returncode == 1
    one, two, both = (load_result(tmp_path / name) for name in ("out1", "out2", "out"))
    assert (both.steps, both.errors) == (one.steps + two.steps, [])
    half = api.merge([tmp_path / "out2/result.json"], tmp_path / "half")
    assert half.errors == ["shards missing: 1/2"]
    assert (tmp_path / "half" / half.violations[0].scenario).exists()
    [violation] = both.violations
    assert (tmp_path / "out" / violation.scenario).exists()
    one, two, both = (Corpus(tmp_path / name).behaviours for name in ("corpus1", "corpus2", "all"))
    assert one != two
    assert both == one | two


def test_a_night_passes_only_with_each_shard_once(tmp_path):
    for name, shard in {"a": "1/2", "b": "2/2", "whole": "1/1"}.items():
        api.fuzz(steps=20, shard=shard, out=tmp_path / name)

    def errors(*names):
        return api.merge([tmp_path / name for name in names], tmp_path / "night").errors

    assert errors("a") == errors("a", "whole") == ["shards missing: 2/2"]
    assert errors("a", "b", "b") == ["shards given more than once: 2/2"]
    assert errors("b", "a") == errors("night", "whole") == []


@pytest.mark.parametrize("shard", ["0/2", "3/2", "1", "1/99999"])
def test_a_shard_that_cannot_be_is_refused(shard):
    with pytest.raises(HarnessError, match="is not I/N"):
        api.fuzz(steps=1, shard=shard)


def test_a_dead_worker_is_reported_and_replaced(cli, tmp_path):
    (tmp_path / "fatal.py").write_text(
        "import os\n"
        "from rollcheck.extend import Step, step\n"
        "@step('fatal', weight=8)\n"
        "class Fatal(Step):\n"
        "    def run(self, runner):\n"
        "        if os.environ['PYTEST_XDIST_WORKER'] == 'gw0':\n"
        "            os.kill(os.getpid(), 9)\n"
    )
    done = cli("fuzz", "-n", 1, "--steps", 300, "--plugin", "fatal.py")
    result = load_result(tmp_path / "rollcheck-out")
    assert (done.returncode, result.errors) == (2, ["worker gw0 died; its findings are kept"])
    assert result.steps >= 300


def test_a_worker_that_cannot_start_says_why_and_spoils_no_other(cli, tmp_path):
    (tmp_path / "picky.py").write_text(
        "import os\nassert os.environ.get('PYTEST_XDIST_WORKER') != 'gw0', 'no licence left'\n"
    )
    arguments = "-n", 2, "--steps", 40, "--plugin", "picky.py"
    assert cli("fuzz", *arguments, env={"PYTEST_XDIST_WORKER": ""}).returncode == 2
    result = load_result(tmp_path / "rollcheck-out")
    [error] = result.errors
    assert error.startswith("worker gw0 could not start") and "no licence left" in error
    assert result.steps >= 20 and result.unreached


def test_sigkill_loses_no_finding_and_leaves_no_worker(cli, tmp_path):
    (tmp_path / "pid.py").write_text("import os\nopen('pid', 'w').write(str(os.getpid()))\n")
    arguments = (
        "fuzz mutant:no-writer-lock -n 1 --time 600 --corpus corpus --out out --plugin pid.py"
    )
    process = subprocess.Popen(
        [sys.executable, "-m", "rollcheck", *arguments.split()],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
    )
    saved = tmp_path / "out/workers/gw0/result.json"
    wait_for(lambda: saved.exists() and json.loads(saved.read_text())["violations"])
    process.send_signal(signal.SIGKILL)
    process.wait()
    worker = Path("/proc", (tmp_path / "pid").read_text(), "cmdline")
    wait_for(lambda: subprocess.run(["cat", worker], capture_output=True).stdout == b"")
    folder = os.open(tmp_path / "out", os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)  # pytest has it until just after its last worker ends.
    os.close(folder)
    reported = cli("report", "out")
    assert (reported.returncode, "VIOLATED single-writer" in reported.stdout) == (1, True)
    assert "gw0 ended early: the rollcheck process that started it is gone" in reported.stdout
    assert cli("merge", "out", "--out", "out").returncode == 1
    assert scenario.load(tmp_path / "out" / load_result(tmp_path / "out").violations[0].scenario)
    assert Corpus(tmp_path / "corpus").unreadable == []


def test_a_killed_campaign_does_not_pass_on_the_workers_that_finished(cli, tmp_path):
    assert api.fuzz(steps=20, out=tmp_path / "out/workers/gw0").verdict == "held"
    for command in ("report", "merge"):
        done = cli(command, "out")
        assert (done.returncode, "the campaign had not finished" in done.stdout) == (2, True)


def test_a_run_clears_only_its_own_workers(tmp_path):
    ours, theirs = (tmp_path / "workers" / name / "result.json" for name in ("gw0", "mailer"))
    for path in (ours, theirs):
        path.parent.mkdir(parents=True)
        path.write_text("{}")
    api.fuzz(steps=20, out=tmp_path)
    assert (ours.exists(), theirs.exists()) == (False, True)


def test_a_full_disk_ends_nothing_and_spoils_nothing(cli, tmp_path):
    api.fuzz(steps=100, corpus=tmp_path / "corpus")
    before = Corpus(tmp_path / "corpus").behaviours

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))

    arguments = "mutant:no-writer-lock", "--steps", 600, "--corpus", "corpus", "--seed", 1
    done = cli("fuzz", *arguments, preexec_fn=no_room, env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert done.returncode == 1
    assert "second-writer" in done.stdout
    assert "cannot add to the corpus" in done.stdout
    after = Corpus(tmp_path / "corpus")
    assert (after.behaviours, after.unreadable) == (before, [])


def test_wrong_use_keeps_what_a_killed_campaign_had_saved(tmp_path):
    saved = api.fuzz(steps=20, out=tmp_path / "workers/gw0")
    with pytest.raises(HarnessError):
        api.fuzz("nonsense", out=tmp_path)
    assert load_result(tmp_path / "result.json.previous").steps == saved.steps


def test_a_merge_keeps_one_copy_of_an_entry_that_was_dropped_in(tmp_path):
    entry = {"note": "mine", "steps": [{"step": "fork"}]}
    shards = [tmp_path / "a", tmp_path / "b"]
    for shard in shards:
        shard.mkdir()
        (shard / "mine.json").write_text(json.dumps(entry))
    assert [api.merge_corpora(shards, tmp_path / "all") for _ in range(2)] == [1, 1]
    assert [json.loads(path.read_text()) for path in (tmp_path / "all").iterdir()] == [entry]


def test_a_result_names_its_shard(tmp_path):
    api.fuzz(steps=20, shard="2/4", out=tmp_path)
    assert (load_result(tmp_path).command, load_result(tmp_path).shard) == ("fuzz", "2/4")
