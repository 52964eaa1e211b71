"""Sound stores pass over the protocol, and flawed ones are caught."""

import shlex
import sys
from pathlib import Path

from rollcheck import api

EXAMPLE = Path(__file__).parents[2] / "examples/adapter/adapter.py"
TURN, COMPACT = {"step": "turn"}, {"step": "compact"}
SHORT_WRITE = {"step": "short-write", "at": "log.append", "lasting": True, "during": TURN}
TORN = ["turn", "torn-line"]


def sweep(during):
    return {"step": "crash-sweep", "during": during}


def test_the_example_holds(gate):
    result = api.check("command:" + shlex.join([sys.executable, "-IS", str(EXAMPLE)]), steps=60)
    assert (result.violations, result.errors) == ([], [])
    assert result.crash_states and result.invariants["resume-equals-live"].checks


def test_the_example_needs_its_repair(broken, gate, tmp_path):
    careless = tmp_path / "careless.py"
    careless.write_text(EXAMPLE.read_text().replace("file.truncate(", "int("))
    for path, holds in ((EXAMPLE, True), (careless, False)):
        spec = "command:" + shlex.join([sys.executable, "-IS", str(path)])
        found = broken(spec, TORN, ["turn", SHORT_WRITE, "turn"])
        assert [each is None for each in found] == [holds, holds]


def test_a_python_store_is_crashed_at_each_write(broken, gate):
    steps = ["turn", sweep(COMPACT)]
    assert broken("python:toys:Sound", steps) == [None]
    assert broken("python:toys:InPlace", steps) == ["thread-resumes"]


def test_a_turn_that_overtakes_a_compaction_must_be_kept(broken):
    assert broken("python:toys:Rereading", ["turn", "overtaken"]) == [None]
    assert broken("python:toys:Overwriting", ["turn", "overtaken"]) == ["acknowledged-survives"]


def test_without_tracing_kills_still_work_and_the_rest_is_named(cli):
    off = {"ROLLCHECK_TRACING": "off"}
    done = cli("check", "served", "--steps", 40, "--faults", "kill,power-loss", env=off)
    assert done.returncode == 2, done.stdout + done.stderr
    assert "not supported: power-loss" in done.stdout
    errors = [line for line in done.stdout.splitlines() if line.startswith("ERROR")]
    assert errors == ["ERROR    the fault power-loss was asked for, but is not supported here"]


def test_the_served_reference_holds_where_its_mutants_die(broken, gate):
    scenarios = {
        "never-synced": [{"step": "start", "legacy": True}, "turn"],
        "tail-repaired-only-at-open": ["turn", SHORT_WRITE],
        "backward-page-skips-row": ["turn", "page"],
        "hook-stop-ignored": ["turn", {"step": "hook-stop", "during": COMPACT}],
        "ancestors-not-projected": ["turn", "fork", "delete-projection"],
    }
    assert broken("served", *scenarios.values()) == [None] * len(scenarios)
    assert [m for m, steps in scenarios.items() if broken(f"served:{m}", steps) == [None]] == []


def test_pi_repairs_a_torn_line_at_open_but_not_after_a_failed_write(broken, pi, gate):
    reasoned = {"step": "turn", "reasoning": True}  # pi's summariser is not given the reasoning.
    sound = [reasoned, "turn", "compact", {"step": "fork", "drop": 1}, "turn", "revert", "turn"]
    found = broken(f"pi:{pi}", sound, TORN, ["turn", SHORT_WRITE, "turn"])
    assert found == [None, None, "resume-equals-live"]


def test_pi_saves_a_revert_only_with_the_next_turn(broken, pi):
    assert broken(f"pi:{pi}", ["turn", "turn", "revert"]) == ["resume-equals-live"]


def test_openai_agents_compacts_atomically_only_by_itself(broken, agents_python, gate):
    automatic = [{"step": "turn", "tools": 1}, sweep(TURN)]
    found = broken(f"openai-agents:{agents_python}", automatic, ["turn", sweep(COMPACT)])
    assert found == [None, "crash-atomic"]


def test_openai_agents_takes_a_session_of_the_users(broken, agents_python, tmp_path, monkeypatch):
    source = "import agents\ndef make(name, folder): return agents.SQLiteSession(name)\n"
    (tmp_path / "in_memory.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    spec = f"openai-agents:{agents_python}:in_memory:make"
    assert broken(spec, ["turn"]) == ["resume-equals-live"]


def test_the_terminal_shows_why_an_adapter_died(cli, tmp_path):
    source = EXAMPLE.read_text().replace("file.truncate(", "int(")
    source = source.replace("import sys\n", "import sys\nsys.excepthook = last_words\n")
    hook = "def last_words(*_): sys.stderr.write('noise\\n' * 50 + '\\x1b[2Jbad line\\n')\n"
    (tmp_path / "careless.py").write_text(hook + source)
    (tmp_path / "case.json").write_text('{"steps": [{"step": "turn"}, {"step": "torn-line"}]}')
    target = "command:" + shlex.join([sys.executable, "-IS", "careless.py"])
    for done in (cli("replay", "case.json", target, "--out", "out"), cli("report", "out")):
        assert "  stderr    \\x1b[2Jbad line\n" in done.stdout
        assert done.stdout.count("noise") == 11
