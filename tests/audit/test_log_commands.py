"""`reconstruct`, `project` and `audit` on files that need no Codex to make."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
import zstandard
from logsmith import OTHER, TURN, audit, base, codes, contents, extended, log, written

from rollcheck.faults.sketches import Sketch
from rollcheck.impl import wire
from rollcheck.logtools import disk, reading
from rollcheck.logtools.audit import run
from rollcheck.logtools.audit.diagnoses import DIAGNOSES
from rollcheck.model.errors import HarnessError

SOUND = log(*TURN, *TURN)
DEEP = b'{"a":' + b"[" * 2000 + b"]" * 2000 + b"}\n"


def history(path):
    return [
        item["content"][0]["text"] for item in json.loads(reading.reconstruct(path)[0])["history"]
    ]


def rows(database, query="SELECT * FROM thread_turns"):
    with closing(sqlite3.connect(database)) as db:
        return db.execute(query).fetchall()


def without(data, line, instead=b""):
    lines = data.splitlines(keepends=True)
    return b"".join([*lines[:line], instead, *lines[line + 1 :]])


def test_a_fork_finds_a_compressed_ancestor_in_the_archive(tmp_path, cli):
    parent = written(tmp_path / "archived_sessions", b"").with_suffix(".jsonl.zst")
    parent.with_suffix("").unlink()
    parent.write_bytes(zstandard.compress(SOUND[:99]) + zstandard.compress(SOUND[99:]))
    fork = log("start", "prompt", thread=OTHER, history_base=base(log(*TURN)))
    answer = cli("reconstruct", written(tmp_path / "sessions/2027/01/02", fork, OTHER))
    found = json.loads(answer.stdout)
    assert [item["role"] for item in found.pop("history")] == ["user", "assistant", "user"]
    assert found == {"window_number": 0, "reference_context": None, "world_state": None}


def test_reconstruct_reads_only_the_last_window(tmp_path):
    data = log(*TURN) + DEEP + b" " * 3 * disk.BLOCK + b"\n"
    assert len(history(written(tmp_path, extended(data, "checkpoint", *TURN)))) == 3
    with pytest.raises(HarnessError, match=f"byte {len(log(*TURN))} is refused, as it nests"):
        history(written(tmp_path, extended(data, *TURN)))


def test_project_catches_up_and_stores_nothing_of_a_pass_that_stops(tmp_path, cli):
    path = tmp_path / "rollout.jsonl"
    path.write_bytes(log(*TURN, thread=OTHER) + b'{"half')
    assert cli("project", path, "--db", "db").returncode == 0
    path.write_bytes(log(*TURN, *TURN, Sketch(skip=1), thread=OTHER))
    stopped = cli("project", path, "--db", "db")
    assert (stopped.returncode, len(rows(tmp_path / "db"))) == (1, 1)
    assert "ordinal 16, expected 15" in stopped.stderr
    assert cli("project", path, "--db", "db", "--ordinals", "tolerant").returncode == 0
    assert [row[0] for row in rows(tmp_path / "db")] == [OTHER, OTHER]


def test_project_writes_only_to_a_database_of_its_own(tmp_path):
    path = written(tmp_path / "sessions", SOUND)
    rows(tmp_path / "foreign", "CREATE TABLE thread_turns (x)")
    (tmp_path / "link").symlink_to(path)
    before = contents(tmp_path)
    codex = "thread_history_1.sqlite", "state_5.sqlite-wal"
    for database in (path, "link", "foreign", *codex, "sessions"):
        with pytest.raises(HarnessError, match="not a database of rollcheck's own"):
            reading.project(path, tmp_path / database, "strict")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("command", [["reconstruct"], ["project", "--db", "db"], ["audit"]])
def test_a_file_that_is_no_log_gets_one_line(tmp_path, cli, command):
    (tmp_path / "x.jsonl").write_bytes(b"\xef\xbb\xbf" + SOUND)
    answer = cli(*command, "x.jsonl")
    assert (answer.returncode, answer.stdout, answer.stderr.count("\n")) == (2, "", 1)
    assert "byte-order mark" in answer.stderr
    assert not (tmp_path / "db").exists()


@pytest.mark.parametrize(
    "data",
    [
        SOUND.replace(b"\n", b"\r\n"),
        b"\n" + SOUND.replace(b"\n", b"\n\n"),
        SOUND[:-1],
        SOUND.replace(b'"payload":{', b'"new":1.5,"payload":{"newer":[],'),
        extended(log(*TURN), "unknown", *TURN),
    ],
    ids=["crlf", "blank-lines", "no-last-newline", "new-fields", "new-type"],
)
def test_a_log_from_an_editor_or_a_newer_release_reads_the_same(tmp_path, data):
    assert history(written(tmp_path / "a", data)) == history(written(tmp_path / "b", SOUND))
    assert codes(audit(tmp_path / "a")) == []


def test_a_model_item_of_an_unknown_type_is_not_dropped_in_silence(tmp_path):
    path = written(tmp_path, SOUND.replace(b'"message"', b'"hologram"', 1))
    assert "unknown type hologram" in reading.reconstruct(path)[1]
    assert codes(audit(path), "notes") == ["unknown-record"]


ANSWER, USAGE = 5, 6  # Lines of the first turn, from 0.
LEGACY = log(*TURN, legacy=True)
LEGACY_ANSWER = LEGACY.splitlines(keepends=True)[ANSWER]
CASES = {
    "sound": (SOUND, [], []),
    "torn": (SOUND + b'{"timestamp":"\xe5', [], ["torn-tail"]),
    "no-newline": (SOUND[:-1], [], ["newline-missing"]),
    "repaired": (extended(log(*TURN) + b"\0\0\0", *TURN), [], ["torn-line"]),
    "usage-gone": (without(SOUND, USAGE), [], ["ordinal-gap", "other-release-freezes"]),
    "answer-gone": (without(SOUND, ANSWER), ["record-lost"], ["other-release-freezes"]),
    "answer-garbled": (without(SOUND, ANSWER, b"?\n"), ["record-lost"], ["other-release-freezes"]),
    "turn-gone": (log(*TURN, Sketch("start", skip=9), "end"), ["record-lost"], None),
    "legacy-garbled": (without(LEGACY, ANSWER, b"?\n"), ["record-lost"], []),
    "legacy-retried": (
        without(LEGACY, ANSWER, LEGACY_ANSWER[:99] + b"\n" + LEGACY_ANSWER),
        [],
        ["torn-line"],
    ),
    "legacy-cut": (without(LEGACY, ANSWER, LEGACY_ANSWER[:99] + b"\n"), ["record-lost"], []),
    "legacy-doubled": (
        log("start", "answer-shown", "answer", Sketch("answer", again=True), "end", legacy=True),
        ["history-doubled"],
        [],
    ),
    "second-end": (extended(SOUND, "abort"), [], ["late-event"]),
    "no-output": (log("start", "call"), [], ["call-without-output", "turn-unfinished"]),
    "no-call": (log("start", "output", "end"), ["output-without-call"], []),
    "no-checkpoint": (log("start", "checkpoint-shown", "end"), ["checkpoint-missing"], []),
    "summary": (log("start", "answer"), [], ["summary-without-checkpoint", "turn-unfinished"]),
    "window": (log("checkpoint", Sketch("checkpoint", again=True)), [], ["window-chain"]),
    "start-skipped": (
        log(*TURN, Sketch("start", back=1), "end"),
        [],
        ["other-release-freezes", "turn-event-skipped"],
    ),
    "float-last": (log(*TURN, "rate-limits", cli_version="0.153.4"), [], ["resume-will-freeze"]),
    "float-strict": (log("rate-limits", *TURN, cli_version="0.146.1"), ["projection-frozen"], []),
    "overlap": (
        log("start", "start", "end", legacy=True)
        + log("start", "end", legacy=True).splitlines(keepends=True)[-1],
        ["two-writers"],
        ["turn-unfinished"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_scar_is_a_note_and_each_loss_a_finding(tmp_path, case):
    data, findings, notes = CASES[case]
    report = audit(written(tmp_path, data))
    assert codes(report) == findings
    assert notes is None or codes(report, "notes") == notes
    assert report["exit_code"] == bool(findings)
    for found in report["findings"] + report["notes"]:
        assert data[: found["offset"]].count(b"\n") + 1 == found["line"]


def test_a_log_is_judged_by_the_newest_release_that_wrote_it(tmp_path):
    data = log(*TURN, Sketch(back=1), *TURN, cli_version="0.153.4")
    path = written(tmp_path, data)
    assert codes(audit(path)) == ["projection-frozen"]
    assert codes(audit(path, "0.154.0")) == []
    path.write_bytes(data.replace(b'"task_started",', b'"task_started","root_turn_id":"r",'))
    assert codes(audit(path), "notes") == ["ordinal-repeated", "other-release-freezes"]
    assert codes(audit(path, "0.153.4")) == ["projection-frozen"]


def test_a_rollback_across_a_checkpoint_drops_history_before_0_153(tmp_path):
    def line(kind, **payload):
        return wire.encode(kind, payload, None, 0)

    turns = log(*TURN, "start", "prompt", "checkpoint", "end", legacy=True, cli_version="0.152.0")
    data = turns + line("thread_rolled_back", num_turns=1)
    path = written(tmp_path, data)
    assert codes(audit(path)) == ["rollback-drops-history"]
    assert codes(audit(path, "0.153.0")) == []
    path.write_bytes(data + line("token_usage_record"))
    assert codes(audit(path)) == []


def test_a_parent_that_regrew_moves_the_fork_point(tmp_path):
    written(tmp_path, log("start", "end", *TURN))
    fork = written(tmp_path, log(thread=OTHER, history_base=base(log(*TURN))), OTHER)
    assert codes(audit(fork)) == ["cut-misplaced"]


def test_output_holds_content_only_on_request(tmp_path, cli):
    data = log(*TURN, Sketch("answer", back=1, again=True)).replace(b"# text", b"# secret\\u001b")
    written(tmp_path / "logs", data + b"secret\x1b[2J\n")
    for options in (["--verbose"], ["--json"], ["--case", "case.json"]):
        answer = cli("audit", tmp_path / "logs", *options)
        assert answer.returncode == 1
        assert "secret" not in answer.stdout + answer.stderr
        assert str(tmp_path) not in answer.stdout
    assert "secret" not in (tmp_path / "case.json").read_text()
    quoted = cli("audit", "logs", "--content").stdout
    assert "secret" in quoted and "\x1b" not in quoted


@pytest.mark.parametrize(
    ("suffix", "data", "cause"),
    [
        ("", SOUND + DEEP, f"line 16, at byte {len(SOUND)}, is refused"),
        ("", SOUND + b"x" * 5 * disk.BLOCK, f"byte {len(SOUND)} is longer than 4 MiB"),
        (".zst", zstandard.compress(SOUND + b"\n" * 50 * disk.BLOCK), "zstd bomb"),
    ],
    ids=["nesting", "length", "bomb"],
)
def test_past_a_limit_one_thread_is_refused(tmp_path, monkeypatch, suffix, data, cause):
    monkeypatch.setattr(disk, "LINE_MAX", 4 * disk.BLOCK)
    monkeypatch.setattr(run, "POOL_BYTES", 1 << 40)  # Only a forked worker would see that limit.
    path = written(tmp_path, data)
    path = path.rename(f"{path}{suffix}")
    written(tmp_path, log(*TURN, thread=OTHER) + b" " * 3 * disk.BLOCK + b"\n", OTHER)
    report = audit(tmp_path)
    assert cause in report["errors"][0]["cause"]
    assert (report["exit_code"], [each["thread"] for each in report["threads"]]) == (2, [OTHER])
    with pytest.raises(HarnessError, match=f"byte {len(SOUND)}|zstd bomb"):
        reading.project(path, tmp_path / "db", "tolerant")


def test_a_case_replaces_an_earlier_case_and_no_log(tmp_path, cli):
    path = written(tmp_path, log("start", "output", "end"))
    other = written(tmp_path, SOUND, OTHER)
    refused = cli("audit", "--case", other, path)
    assert (refused.returncode, other.read_bytes()) == (2, SOUND)
    for _ in range(2):
        assert "wrote output-without-call" in cli("audit", "--case", "case.json", path).stderr


def test_a_folder_with_no_rollout_is_not_called_sound(tmp_path):
    (tmp_path / "history.jsonl").write_text('{"text": "hello"}\n')
    with pytest.raises(HarnessError, match=r"history\.jsonl is no rollout"):
        run.audit(tmp_path)


def test_a_subfolder_named_like_one_above_keeps_its_name(tmp_path, cli):
    path = written(tmp_path / "backup" / tmp_path.parts[1], SOUND)
    [thread] = json.loads(cli("audit", tmp_path, "--json").stdout)["threads"]
    assert thread["file"] == str(path.relative_to(tmp_path))


def test_a_character_that_is_still_being_written_is_no_finding(tmp_path, monkeypatch):
    whole = log(*TURN, "start", "prompt", legacy=True).replace(b'text"', '界"'.encode())
    path = written(tmp_path, whole[: whole.rindex("界".encode()) + 1])
    monkeypatch.setattr(run, "SETTLE_SECONDS", 0)
    assert codes(audit(path)) == ["invalid-utf8"]
    monkeypatch.setattr(run.time, "sleep", lambda _: path.write_bytes(whole + b'{"a":"\xe5'))
    assert codes(audit(path)) == []


def test_each_copy_of_a_fork_reads_the_ancestor_beside_it(tmp_path):
    for folder, parent in (("a", log(*TURN)), ("b", SOUND)):
        written(tmp_path / folder, parent)
        written(tmp_path / folder, log(thread=OTHER, history_base=base(parent)), OTHER)
    report = audit(tmp_path)
    assert (codes(report), len(report["threads"])) == ([], 4)


def test_workers_find_what_one_process_does(tmp_path, monkeypatch):
    for number, (data, _, _) in enumerate(CASES.values()):
        written(tmp_path, data, f"{number:08x}{OTHER[8:]}")
    alone, shares = run.audit(tmp_path), []
    monkeypatch.setattr(run, "POOL_BYTES", 0)
    assert run.audit(tmp_path, progress=lambda share, _: shares.append(share)) == alone
    assert (len(shares), shares[-1]) == (len(CASES), 1)


def test_a_killed_audit_leaves_no_worker(tmp_path):
    written(tmp_path / "logs", SOUND)
    written(tmp_path / "logs", log(*TURN, thread=OTHER), OTHER)
    code = """
import os, pathlib
from rollcheck.logtools.audit import run
run.POOL_BYTES, os.cpu_count = 0, lambda: 2
run.audit(pathlib.Path("logs"), progress=lambda *_: os.kill(os.getpid(), 9))
"""
    process = subprocess.Popen(
        [sys.executable, "-c", code],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    try:
        process.communicate(timeout=20)  # Each worker holds the pipe open.
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        raise
    assert process.returncode == -signal.SIGKILL


def test_the_manual_lists_every_diagnosis(pytestconfig):
    manual = (pytestconfig.rootpath / "docs/audit.md").read_text()
    assert [code for code in DIAGNOSES if f"`{code}`" not in manual] == []
