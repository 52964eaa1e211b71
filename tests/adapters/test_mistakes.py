"""An adapter's mistake is reported as one, and no untrue claim passes."""

import json
import os
import shlex
import sqlite3
import sys
from contextlib import closing
from functools import partial

import pytest

from rollcheck.impl.projector import SCHEMA
from rollcheck.model.errors import HarnessError
from rollcheck.targets import load_target
from rollcheck.targets.files import Files


def running(code):
    return "command:" + shlex.join([sys.executable, "-IS", "-c", code])


def replying(*lines):
    """An adapter that writes these lines, one for each request."""
    return running(f"for line in {lines!r}: input(); print(line, flush=True)\ninput()")


HELLO = '{"protocol": 1, "name": "x"}'


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        (["starting up"], "not JSON.*wrote starting up.*log to stderr"),
        (["null"], "no JSON object"),
        (['{"protocol": 2, "name": "x"}'], "speaks version 2, not 1"),
        (['{"protocol": 1}'], "lacks the field 'name'"),
        (['{"protocol": 1, "name": "x", "capabilities": ["forks"]}'], "did you mean 'fork'"),
        (['{"protocol": 1, "name": "x", "capabilities": ["tools"]}'], "`tools` needs `model`"),
        (['{"protocol": 1, "name": "x", "logs": "../*"}'], "nothing inside the folder"),
        ([HELLO + "\n{}"], "after the reply|lacks the field 'thread'"),
        ([HELLO, '{"thread": 7}'], "`thread` must be of type string, not 7"),
        ([HELLO, '{"thread": "t"}', '{"save": false}'], "did you mean 'saved'"),
        ([HELLO, '{"thread": "t"}', '{"turn": null}'], "leave out a field"),
        ([HELLO, '{"thread": "t"}', '{"ask": "model", "items": []}'], "does not declare `model`"),
        ([HELLO, '{"thread": "t"}', "{}", '{"items": [{"role": "user"}]}'], r"`items\[0\]` lacks"),
        ([HELLO, '{"error": "no database"}'], "first, plain request failed: no database"),
    ],
)
def test_a_wrong_line_is_shown_with_its_cause(lines, said):
    with pytest.raises(HarnessError, match=f"protocol mistake: .*({said})"):
        load_target(replying(*lines))


def test_the_command_line_shows_the_request_and_stderr(cli):
    code = "import sys; input(); print('no config', file=sys.stderr); print('\\x1b[31moops')"
    done = cli("check", running(code))
    assert done.returncode == 2
    assert r"the adapter wrote \x1b[31moops" in done.stderr
    assert 'request: {"op": "hello"' in done.stderr
    assert "stderr:  no config" in done.stderr


def test_a_reply_that_is_not_flushed(monkeypatch):
    monkeypatch.setenv("ROLLCHECK_TIMEOUT", "1.5")
    with pytest.raises(HarnessError, match="not flushed"):
        load_target(running(f"import sys; print({HELLO!r}); sys.stdin.read()"))


@pytest.mark.parametrize("seconds", ["0", "-1", "inf", "nan", "soon"])
def test_a_wrong_time_limit_is_not_the_adapters_mistake(monkeypatch, seconds):
    monkeypatch.setenv("ROLLCHECK_TIMEOUT", seconds)
    with pytest.raises(HarnessError, match=r"^ROLLCHECK_TIMEOUT"):
        load_target(replying(HELLO))


def test_what_an_import_started_ends_with_the_target(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "eager.py").write_text(
        "import subprocess, sys\n"
        "sys.exit(f\"pid {subprocess.Popen(['sleep', '20'], start_new_session=True).pid}\")"
    )
    with pytest.raises(HarnessError, match="cannot load eager:absent: pid") as raised:
        load_target("python:eager:absent")
    assert not os.path.exists(f"/proc/{str(raised.value).split()[-1]}")


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ("command:", "needs a command line"),
        ("command:'open", "cannot split"),
        ("command:./missing", "no executable file"),
        ("python:toys", "expected python:MODULE:FACTORY"),
        ("python:absent:make", "No module named 'absent'"),
        ("python:toys:absent", "has no attribute 'absent'"),
        ("pi:.", "not pi's npm package"),
        ("served:absent", "unknown mutant"),
        ("redis", "unknown target"),
    ],
)
def test_a_target_that_cannot_be_tested_says_why(spec, said):
    with pytest.raises(HarnessError, match=said):
        load_target(spec)


@pytest.mark.parametrize(
    "declared",
    [
        *({"capabilities": [c]} for c in ("fork", "revert", "listing", "thread-list", "model")),
        *({"capabilities": [c]} for c in ("window", "rollout")),
        {"logs": "*.jsonl"},
        {"projection": "index.db"},
    ],
    ids=json.dumps,
)
def test_a_claim_with_nothing_behind_it_is_a_mistake(declared):
    with pytest.raises(HarnessError, match="protocol mistake"):
        load_target("python:toys:claiming", [f"TOY_DECLARES={json.dumps(declared)}"])


@pytest.mark.parametrize(
    ("declared", "step", "invariant"),
    [
        ({"retains": "last-turn"}, "compact", "compaction-retains"),
        ({"second_writer": "refused"}, "second-writer", "single-writer"),
        ({"capabilities": ["events"]}, "compact", "compaction-events-ordered"),
        ({"capabilities": ["survives-power-loss"]}, "turn", "thread-resumes"),
    ],
)
def test_a_broken_promise_is_a_violation(declared, step, invariant, broken, gate):
    env = [f"TOY_DECLARES={json.dumps(declared)}"]
    assert broken("python:toys:claiming", ["turn", step], env=env) == [invariant]


@pytest.mark.parametrize(
    ("toy", "invariant"), [("Forgetful", "resume-equals-live"), ("Empty", "history-as-told")]
)
def test_a_toy_that_stores_nothing_fails(toy, invariant, broken):
    assert broken(f"python:toys:{toy}", ["turn"]) == [invariant]


@pytest.fixture
def store():
    with closing(load_target("python:toys:Sound")) as target, closing(target.open()) as store:
        store.files = Files(store.storage, "index.db")
        yield store


def test_tables_with_other_columns_are_not_taken_for_an_empty_projection(store):
    assert store.files.rows("log").position is None
    with closing(sqlite3.connect(store.storage.path / "index.db")) as db:
        for table in ("thread_history_projection_state", "thread_turns", "thread_items"):
            db.execute(f"CREATE TABLE {table} (other)")
    with pytest.raises(HarnessError, match=r"index\.db: no such column"):
        store.files.rows("log")


def test_a_locked_projection_is_not_taken_for_an_empty_one(store, monkeypatch):
    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, timeout=0))
    with closing(sqlite3.connect(store.storage.path / "index.db")) as db:
        assert store.files.rows("log").position is None  # It has no tables yet.
        db.execute("BEGIN EXCLUSIVE")
        with pytest.raises(HarnessError, match=r"index\.db: database is locked"):
            store.files.rows("log")


def test_rows_are_read_past_a_journal_that_a_crash_left_and_the_store_is_not_touched(store):
    with closing(sqlite3.connect(store.storage.path / "index.db", isolation_level=None)) as db:
        db.executescript(f"{SCHEMA} PRAGMA cache_size = 1")
        db.execute("INSERT INTO thread_history_projection_state VALUES ('log', 7, 1)")
        db.execute("BEGIN")
        db.execute("INSERT INTO thread_history_projection_state VALUES (zeroblob(1e5), 0, 0)")
        crashed = store.storage.image()
    with store.opened(crashed) as copy:
        assert copy.files.rows("log.jsonl").position == (7, 1)
    assert store.storage.image().contents() == crashed.contents()
