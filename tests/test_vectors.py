import gc
import json
import re
import shlex
import sys
import tempfile
import time
from contextlib import chdir, closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from rollcheck.cli import app
from rollcheck.faults.lines import whole_lines
from rollcheck.faults.mutants import MUTANTS
from rollcheck.impl.store import Store
from rollcheck.logtools import reading
from rollcheck.logtools.vectors import conformance, folder, reader, releases
from rollcheck.logtools.vectors.differences import differences
from rollcheck.model.errors import HarnessError
from rollcheck.targets.codex.target import CodexTarget

ROOT = Path(__file__).parents[1]
ROLLCHECK = shlex.join([sys.executable, "-m", "rollcheck"])
RECONSTRUCT = "reconstruct {log}"
PROJECT = "project {log} --db {db} --ordinals {ordinals}"
RELEASES = ["0.146.1", "0.153.4", "0.177.4"]


@pytest.fixture(scope="module")
def vectors():
    return {vector.name: vector for vector in folder.built_in()}


@pytest.fixture
def in_process(monkeypatch):
    """Commands are rollcheck's own, run without a process each."""

    def execute(words, output, errors, timeout):
        result = CliRunner().invoke(app, words)
        output.write_bytes(result.stdout_bytes)
        errors.write_text(repr(result.exception))
        return result.exit_code

    monkeypatch.setattr(reader, "execute", execute)
    yield
    gc.enable()  # The commands turn it off.


def run(vectors, reconstruct=None, project=None, ordinals=None, fields=(), timeout=60):
    lines = []
    readers = conformance.readers_for(reconstruct, project, ordinals, fields, timeout)
    passed = conformance.run(list(vectors), readers, lines.append)
    assert lines[-1].startswith("PASSED" if passed else "FAILED")
    return "\n".join(lines)


def shell(script):
    return shlex.join(["sh", "-c", script, "reader", "{log}"])


def printing(answer):
    return shell(f"printf %s {shlex.quote(json.dumps(answer))}")


# Right readers


def test_our_own_readers_pass_every_vector(vectors, in_process):
    checks = sum(1 + len(vector.projections) for vector in vectors.values())
    assert run(vectors.values(), RECONSTRUCT, PROJECT).startswith(f"PASSED: {checks} of {checks} ")


def test_written_vectors_run_against_real_commands(cli):
    assert cli("vectors", "write", "it's here", "-k", "lineage", "-k", "repeated").returncode == 0
    readers = "--reconstruct", f"{ROLLCHECK} {RECONSTRUCT}", "--project", f"{ROLLCHECK} {PROJECT}"
    done = cli("vectors", "run", "it's here", *readers, "--ordinals", "strict", "--timeout", 120)
    assert (done.returncode, done.stdout[:15]) == (0, "PASSED: 4 of 4 "), done.stdout + done.stderr


def test_rows_may_be_printed_and_fields_left_out(vectors):
    plain = vectors["plain"]
    history = printing({"history": plain.reconstruction["history"]})
    rows = printing(plain.projections["strict"])
    assert run([plain], history, rows, fields=["history"]).startswith("PASSED: 2 of 2")
    assert "window_number: expected 0, got no such key" in run([plain], history)


# Wrong readers


def test_the_naive_example_fails_with_a_diff(cli):
    naive = shlex.join([sys.executable, str(ROOT / "examples" / "naive_reader.py"), "{log}"])
    only = "-k", "plain", "-k", "rollback-across"
    done = cli("vectors", "run", "--reconstruct", naive, "--fields", "history", *only)
    assert done.returncode == 1
    lines = done.stdout.splitlines()
    assert lines[:3] + lines[-2:] == [
        "FAILED rollback-across-checkpoint (reconstruct): "
        "The checkpoint is discarded with its turn.",
        "  history: expected 3 entries, got 5",
        '  history[0].content[0].text: expected "<environment_context><cwd>/work/a</cwd>'
        '</environment_context>", got "#u1# hello"',
        "  Codex also differs on this vector: 0.146.1",
        "FAILED: 1 of 2 checks passed (history)",
    ]


@pytest.mark.parametrize(
    ("mutant", "name"),
    [
        ("oldest-checkpoint-wins", "checkpoint-several"),
        ("discarded-checkpoint-ends-replay", "rollback-across-checkpoint"),
        ("late-terminal-merges-turns", "rollback-after-late-terminal"),
        ("rollback-counts-every-turn", "rollback-past-manual-checkpoint"),
        ("reference-survives-checkpoint", "checkpoint-manual"),
        ("patches-ignored", "world-patch-over-number"),
        ("bad-line-ends-history", "bad-lines"),
        ("legacy-checkpoint-skipped", "legacy-checkpoint"),
        ("terminal-overwritten", "duplicate-terminal"),
        ("duplicate-moves-item", "duplicate-item"),
        ("partial-line-consumed", "torn-tail"),
        ("unknown-line-keeps-ordinal", "unknown-records"),
        ("bad-lines-explain-any-gap", "ordinal-gap-after-bad-line"),
        ("offset-counts-characters", "unicode"),
        ("commentary-as-summary", "phases"),
        ("inherited-records-projected", "subagent"),
    ],
)
def test_a_reading_mistake_fails_its_vector(vectors, in_process, monkeypatch, mutant, name):
    store = MUTANTS[mutant].store
    monkeypatch.setattr(reading, "Reconstruction", store.reconstruction_type)
    if store.projector_type is not Store.projector_type:
        bases = reading.CodexProjector, store.projector_type
        monkeypatch.setattr(reading, "CodexProjector", type("Wrong", bases, {}))
    said = run([vectors[name]], RECONSTRUCT, PROJECT)
    assert said.startswith(f"FAILED {name} ") and "Error" not in said


@pytest.mark.parametrize(
    ("declared", "real", "name", "said"),
    [
        ("strict", "tolerant", "ordinal-gap", "expected exit status 1"),
        ("tolerant", "deferred", "ordinal-gap", "expected exit status 0"),
        ("deferred", "strict", "bad-last-line", "position.next_rollout_byte_offset: expected"),
    ],
)
def test_the_policies_are_told_apart(vectors, in_process, declared, real, name, said):
    assert said in run([vectors[name]], None, PROJECT.replace("{ordinals}", real), declared)


def test_a_projector_that_stops_too_late_fails(vectors, in_process, monkeypatch):
    execute = reader.execute
    monkeypatch.setattr(reader, "execute", lambda *arguments: execute(*arguments) + 1)
    said = run([vectors["ordinal-gap"]], None, PROJECT.replace("{ordinals}", "tolerant"))
    assert "comes after the line that must stop it" in said


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("true", 'expected one JSON object on standard output, got ""'),
        ("echo []", "the answer: expected {"),
        ("echo broken >&2; exit 3", "got exit status 3 (broken)"),
        ("kill -9 $$", "got signal 9"),
        ('echo >> "$1"', "it changed rollout-"),
        ("yes", "it wrote more than 1 MiB"),
    ],
)
def test_a_reader_with_no_answer_fails(vectors, monkeypatch, script, said):
    monkeypatch.setattr(reader, "OUTPUT_MAX", 1 << 20)
    assert said in run([vectors["plain"]], shell(script))


@pytest.mark.parametrize(
    ("script", "said"), [("true", "made no database"), ('echo junk > "$2"', "three tables")]
)
def test_a_projector_with_no_tables_fails(vectors, script, said):
    assert said in run([vectors["plain"]], None, shell(script) + " {db}")


def test_a_hung_reader_times_out_and_leaves_nothing(vectors, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with chdir(tmp_path):
        hung = shell("while :; do echo >> beats; sleep 0.02; done & wait")
        said = run(vectors.values(), hung, timeout=0.3)
    assert said.count("it timed out after 0.3 s") == 3
    assert f"{len(vectors) - 3} not run after 3 time-outs" in said
    beats = (tmp_path / "beats").read_bytes()
    time.sleep(0.2)
    assert (tmp_path / "beats").read_bytes() == beats
    assert not list(scratch.iterdir())


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.text("ab", max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=5,
)


@given(JSON, JSON)
def test_a_world_state_has_differences_exactly_if_it_differs(a, b):
    same = json.dumps(a, sort_keys=True) == json.dumps(b, sort_keys=True)
    assert bool(list(differences({"world_state": a}, {"world_state": b}))) != same
    assert not list(differences(a, a))


def test_a_long_text_is_shown_where_it_differs():
    [line] = differences("x" * 9000 + "good", "x" * 9000 + "evil")
    assert "xgood" in line and "xevil" in line and len(line) < 400


# Wrong use


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({}, "name a reader"),
        ({"reconstruct": "cat"}, "must hold {log}"),
        ({"reconstruct": "cat '{log}"}, "No closing quotation"),
        ({"reconstruct": "cat {log} {db}"}, "only --project"),
        ({"reconstruct": "./absent {log}"}, "cannot run ./absent"),
        ({"reconstruct": "cat {log}", "fields": ["turns"]}, "unknown field 'turns'"),
        ({"project": "cat {log}", "ordinals": "lax"}, "unknown ordinal policy"),
        ({"project": "cat {log}"}, "nothing to check"),
    ],
)
def test_wrong_use_is_no_verdict(vectors, arguments, said):
    with pytest.raises(HarnessError, match=re.escape(said)):
        run([vectors["legacy-mode"]], **arguments)


def test_a_folder_in_use_is_not_written_to_or_taken_for_vectors(tmp_path):
    (tmp_path / "mine").touch()
    with pytest.raises(HarnessError, match="not empty"):
        folder.write([], tmp_path)
    with pytest.raises(HarnessError, match="holds no vectors"):
        folder.load(tmp_path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("vector.json", '{"version": 1, "about": "", "log": "../outside.jsonl"}'),
        ("vector.json", '{"version": 2, "about": "", "log": "a.jsonl"}'),
        ("reconstruct.json", "{}"),
        ("project.strict.json", "{"),
    ],
)
def test_a_broken_vector_is_named(vectors, tmp_path, name, text):
    folder.write([vectors["plain"]], tmp_path)
    (tmp_path / "plain" / name).write_text(text)
    with pytest.raises(HarnessError, match=name):
        folder.load(tmp_path)


# The vectors themselves


def test_files_hold_the_whole_vector(vectors, tmp_path):
    folder.write(list(vectors.values()), tmp_path)
    assert {v.name: (v.digest, v.codex) for v in folder.load(tmp_path)} == {
        v.name: (v.digest, v.codex) for v in vectors.values()
    }


def test_each_log_is_what_its_name_says(vectors):
    """A step that finds nothing to act on does nothing, which would leave a vector hollow."""
    assert len({vector.digest for vector in vectors.values()}) == len(vectors)
    for name, vector in vectors.items():
        records = [record for log in vector.lineage for _, record in whole_lines(log.data)]
        kinds = {record.kind for record in records}
        assert ("thread_rolled_back" in kinds) == name.startswith("rollback"), name
        assert "compacted" in kinds or "checkpoint" not in name or name == "checkpoint-torn", name
        assert vector.lineage[-1].data.endswith(b"\n") != (
            name in ("checkpoint-torn", "torn-tail", "torn-newline")
        ), name
    assert len(vectors["lineage"].lineage) == 4
    assert len(vectors["subagent"].projections["strict"]["turns"]) == 1
    assert vectors["checkpoint-several"].reconstruction["window_number"] == 3
    assert vectors["checkpoint-without-baselines"].reconstruction["world_state"] is None
    half = vectors["checkpoint-without-context"].reconstruction
    assert half["world_state"] and not half["reference_context"]
    stops = {name: [p["stops"] for p in v.projections.values()] for name, v in vectors.items()}
    assert {name: each for name, each in stops.items() if any(each)} == {
        "overwritten-record": [True, False, False],
        "ordinal-gap": [True, True, False],
        "ordinal-gap-after-bad-line": [True, True, False],
        "ordinal-repeated": [True, True, False],
    }


def test_every_vector_was_checked_against_each_release(vectors):
    stale = [name for name, vector in vectors.items() if list(vector.codex) != RELEASES]
    assert not stale, "the reference writes other logs now: record them as docs/vectors.md says"


def test_a_changed_vector_loses_its_marks(vectors):
    assert releases.marked(vectors["plain"]._replace(projections={})).codex == {}


def test_the_manual_lists_the_recorded_differences(vectors):
    page = (ROOT / "docs" / "vectors.md").read_text()
    rows = re.findall(r"^\| `([a-z-]+)` \| (0\.[\d., ]+) \|", page, re.MULTILINE)
    differing = {v.name: ", ".join(r for r in v.codex if v.codex[r]) for v in vectors.values()}
    assert dict(rows) == {name: found for name, found in differing.items() if found}


def test_real_codex_does_what_is_recorded(vectors, codex_0_153):
    with closing(CodexTarget(codex_0_153)) as target:
        for name in ("lineage", "world-patches", "rollback-after-late-terminal"):
            found = releases.codex_differences(target, vectors[name])
            assert found == vectors[name].codex["0.153.4"]


def test_real_codex_exposes_a_wrong_vector(vectors, codex):
    right = vectors["checkpoint-mid-turn"]
    history = right.reconstruction["history"][:-1]
    wrong = {"history": history, "window_number": 2, "reference_context": None, "world_state": None}
    with closing(CodexTarget(codex)) as target:
        assert releases.codex_differences(target, right) == []
        found = releases.codex_differences(target, right._replace(reconstruction=wrong))
    assert {re.match(r"\w+", line)[0] for line in found} == {
        *("history", "window_number", "has_baselines")
    }
