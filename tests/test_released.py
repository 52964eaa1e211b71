"""Files that a release wrote must open whole and do their job. They are never written again."""

import json
import shlex
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from rollcheck import api
from rollcheck.reports.files import load_result
from rollcheck.stateful_tests import scenario
from rollcheck.stateful_tests.drivers.corpus import Corpus

RELEASED = Path(__file__).parent / "released/v1"


@pytest.fixture(autouse=True)
def copies(tmp_path, monkeypatch):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def read(path):
    return json.loads(Path(path).read_text("utf-8"))


def assert_within(old, new):
    """A later release may add keys, but must keep every value."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_within(value, new[key])
    elif isinstance(old, list):
        for pair in zip(old, new, strict=True):
            assert_within(*pair)
    else:
        assert old == new


def test_each_scenario_still_shows_its_violation():
    paths = list(Path("scenarios").iterdir())
    assert len(paths) == 14
    for path in paths:
        assert list(map(scenario.step_to_json, scenario.load(path))) == read(path)["steps"]
        [violation] = api.replay(path, "mutant:articles").violations
        assert violation.invariant == path.stem.rpartition("-")[0]
        assert api.replay(path).verdict == "held"


def test_the_corpus_replays_merges_and_is_built_on():
    paths = list(Path("corpus").iterdir())
    behaviours = {each for path in paths for each in read(path)["behaviours"]}
    assert [api.replay(path).verdict for path in paths] == ["held"] * 5
    assert api.merge_corpora(["corpus"], "merged") == 5
    assert Corpus(Path("merged")).behaviours == behaviours
    result = api.fuzz(steps=1, corpus="corpus")
    assert (result.verdict, result.skipped) == ("held", [])
    assert result.progress[0][1] >= len(behaviours)


@pytest.mark.parametrize(
    ("name", "target", "count"),
    [("known.json", "mutant:articles", 14), ("known-lock.json", "mutant:no-writer-lock", 1)],
)
def test_known_failures_are_accepted_kept_and_seen_to_be_fixed(cli, name, target, count):
    result = api.fuzz(target, steps=1, known=name, out="out")
    assert (result.verdict, len(result.known), result.skipped) == ("held", count, [])
    assert cli("accept", name, "--from", "out").returncode == 0
    assert_within(read(RELEASED / name)["failures"], read(name)["failures"])
    on_the_reference = api.fuzz(steps=1, known=name)
    missed = [note for note in on_the_reference.skipped if note.endswith("never struck")]
    assert len(on_the_reference.fixed) + len(missed) == count > len(missed)


@pytest.mark.parametrize(("name", "status"), [("held", 0), ("known", 0), ("shard", 1)])
def test_a_result_is_reported_and_loses_nothing_in_a_merge(cli, name, status):
    path = f"results/{name}.json"
    old, done = read(path), cli("report", path, "--out", "reports")
    assert done.returncode == status
    for violation in old["violations"] + old["known"]:
        for text in (done.stdout, *(each.read_text() for each in Path("reports").glob("*.*"))):
            assert violation["invariant"] in text
    api.merge([path], "out")
    night = {"shard": "", "errors": ["shards missing: 2/2"]} if old["shard"] else {}
    assert_within(old | night, read("out/result.json"))


def test_a_result_joins_a_new_shard_is_compared_with_it_and_is_accepted(cli):
    old = load_result(Path("results/shard.json"))
    new = api.fuzz(old.target, steps=50, shard="2/2", out="new")
    night = api.merge(["results/shard.json", "new"], "night")
    assert (night.verdict, night.errors, night.steps) == ("violated", [], old.steps + new.steps)
    assert "UNCHANGED" in cli("report", "night", "--against", "results/shard.json").stdout
    assert cli("accept", "new.json", "--from", "results/shard.json").returncode == 0
    assert len(api.fuzz(old.target, steps=1, known="new.json").known) == 1


def test_the_vectors_pass_our_readers(cli):
    ours = f"{shlex.quote(sys.executable)} -m rollcheck"
    done = cli(
        *("vectors", "run", "vectors", "--reconstruct", f"{ours} reconstruct {{log}}"),
        *("--project", f"{ours} project {{log}} --db {{db}} --ordinals {{ordinals}}"),
    )
    assert (done.returncode, "8 of 8 checks passed" in done.stdout) == (0, True)
    for path in Path("vectors").glob("*/scenario.json"):
        assert api.replay(path).verdict == "held"


def test_a_database_is_caught_up_to_what_a_new_one_holds(cli):
    def rows(path):
        with closing(sqlite3.connect(path)) as db:
            tables = "thread_history_projection_state", "thread_turns", "thread_items"
            return [set(db.execute(f"SELECT * FROM {table}")) for table in tables]

    [log] = Path("vectors/checkpoint-manual").glob("*.jsonl")
    before = rows("projected.sqlite")
    for database in ("projected.sqlite", "new.sqlite"):
        assert cli("project", log, "--db", database).returncode == 0
    assert all(before) and before != rows("projected.sqlite") == rows("new.sqlite")


def test_files_that_name_a_retired_step_or_invariant_open_whole(cli):
    [odd_line], [misuse] = Path("retired").glob("lines-*"), Path("retired").glob("misuse-*")
    for path in (odd_line, misuse):
        assert list(map(scenario.step_to_json, scenario.load(path))) == read(path)["steps"]
        [note] = api.replay(path).skipped
        assert "is the retired" in note
    result = api.fuzz(steps=1, known="retired/known.json", out="out")
    assert (result.verdict, len(result.skipped), result.fixed) == ("held", 3, [])
    assert cli("accept", "retired/known.json", "--from", "out").returncode == 0
    kept, old = (read(each / "retired/known.json")["failures"] for each in (Path(), RELEASED))
    assert kept == old
    assert "lines-read-by-the-rules" in cli("report", "retired/result.json", "--out", "r").stdout
    assert cli("accept", "new.json", "--from", "retired/result.json").returncode == 0
