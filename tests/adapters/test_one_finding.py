"""What users of a real program get: one violation for a bug, and a list that hides no other."""

import shlex
import sys
from contextlib import closing
from pathlib import Path

import pytest

from rollcheck import api
from rollcheck.faults.errors import ShortWrite
from rollcheck.reports.stored import places
from rollcheck.stateful_tests.operations import Turn
from rollcheck.stateful_tests.running.execution import execute
from rollcheck.stateful_tests.triage import known
from rollcheck.stateful_tests.triage.shrinker import shrink
from rollcheck.targets import load_target

EXAMPLE = (Path(__file__).parents[2] / "examples/adapter/adapter.py").read_text()
APPEND = '        append(log, {"replace": [{"role": "summary", "text": summary}]})\n'
CLEARS_FIRST = APPEND, '        append(log, {"replace": []})\n' + APPEND
TURN = '        append(log, {"add": [user, {"role": "assistant", "text": request["answer"]}]})\n'
REWRITES = TURN, '        append(log, {"replace": []})\n' + TURN.replace("[user", "[*items, user")
CUTS = '"text": request["user"]}', '"text": request["user"][:255]}'
SKIPS_REPEATS = 'items + record["add"]', 'items + [i for i in record["add"] if i not in items]'


@pytest.fixture
def store(tmp_path):
    def with_bugs(*bugs):
        source = EXAMPLE
        for old, new in bugs:
            assert old in source
            source = source.replace(old, new)
        (path := tmp_path / "store.py").write_text(source)
        return "command:" + shlex.join([sys.executable, "-IS", str(path)])

    return with_bugs


def test_two_unrelated_bugs_are_two_violations(store):
    result = api.check(store(CUTS, SKIPS_REPEATS), steps=1, faults=[])
    causes = [(*each.shows, *each.cause) for each in result.violations]
    assert sorted(causes) == [("history: lost", "repeated text"), ("text: cut short", "long text")]


def test_a_list_hides_no_second_bug_of_the_same_invariant_and_fault(store, gate, tmp_path):
    options = {"steps": 1, "faults": ["crash", "crash-sweep"], "generated_only": True}
    [first] = (result := api.check(store(CLEARS_FIRST), **options)).violations
    known.update(path := tmp_path / "known.json", result)
    both = api.check(store(CLEARS_FIRST, REWRITES), known=path, stop_at_first=True, **options)
    [second] = both.violations
    assert (len(both.known), both.fixed, first.shows) == (1, [], second.shows)
    assert (first.cause, second.cause) == (
        ["compaction", "unfinished compaction"],
        ["unfinished turn"],
    )


def test_the_rows_of_any_store_are_marked(agents_python, gate):
    crash = '{"step": "crash", "at": "db.commit#2", "during": {"step": "compact"}}'
    result = api.replay(f'{{"steps": [{crash}]}}', f"openai-agents:{agents_python}")
    [violation] = result.violations
    assert violation.says == (
        "After a kill during a compaction, then a restart,"
        " the history lacked prompt 1 and answer 1, which had been acknowledged."
    )
    assert places(violation.evidence) == [
        "sessions.db: prompt 1 and answer 1 cannot be found in it"
    ]


def test_shrinking_does_not_slip_from_one_bug_into_another(pi, gate):
    """Without its first turn, this scenario meets the bug of a failed first write."""
    steps = [Turn(), ShortWrite(Turn(), "log.append", lasting=True), Turn()]
    with closing(load_target(f"pi:{pi}")) as target:
        glued, first_write = (execute(target, each) for each in (steps, steps[1:]))
    shrunk = shrink(glued, lambda tried: first_write if tried == steps[1:] else None, 60)
    assert "EEXIST" in first_write.says and shrunk.cause.state == {"glued line"}


def test_the_lines_of_any_store_are_marked(pi):
    result = api.replay('{"steps": [{"step": "turn"}, {"step": "revert"}]}', f"pi:{pi}")
    evidence = result.violations[0].evidence
    assert [line.tokens for line in evidence.log if line.mark] == [["u1"], ["a1"]]
    assert evidence.reasons["u1"] == "revert removed it, and replied ok"
