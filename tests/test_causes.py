"""One bug is one violation, whatever the route, and two bugs are two."""

import json
from functools import partial

import pytest
from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st

from rollcheck import api
from rollcheck.faults.deaths import Crash, PowerLoss
from rollcheck.faults.edits import DeleteProjection, Garble
from rollcheck.faults.errors import HookStop, ShortWrite
from rollcheck.faults.sketches import Sketch
from rollcheck.model.causes import Cause, grouped
from rollcheck.model.results import Violation
from rollcheck.model.symptoms import symptom_of
from rollcheck.stateful_tests import scenario
from rollcheck.stateful_tests.operations import Page, Revert, Turn
from rollcheck.stateful_tests.running.execution import execute
from rollcheck.stateful_tests.running.state import declared
from rollcheck.stateful_tests.triage.shrinker import shrink
from rollcheck.targets import load_target

WORDS = st.sets(st.sampled_from("abc"))
VIOLATIONS = st.builds(
    lambda shows, cause, more, exact, recurred: Violation(
        *("name", "", "", [], [], [], None, None),
        **{"shows": [shows], "cause": sorted(cause), "facts": sorted(cause | more)},
        **{"exact": exact, "shrunk": True, "replays": 3, "recurred": recurred},
    ),
    *(st.sampled_from("xy"), WORDS, WORDS, st.booleans(), st.sampled_from([0, 1, 3])),
)


@pytest.mark.parametrize(
    ("expected", "observed", "kind", "subjects"),
    [
        (["u1", "s2.0"], ["u1"], "lost", ("s2.0",)),
        ({"one of": [["u1", "a1"], ["s2.0"]]}, [], "lost", ("u1", "a1")),
        ({"one of": [["u1"], ["u1", "a1", "u2"]]}, ["u1", "u2"], "lost", ("a1",)),
        ([], ["u1"], "extra", ("u1",)),
        (["u1", "a1"], ["u1", "a1", "a1"], "doubled", ("a1",)),
        (["u1", "a1"], ["a1", "u1"], "reordered", ("a1", "u1")),
        (["u1"], ["u1", "s2.0(as assistant)"], "wrong role", ("s2.0(as assistant)",)),
        (["01a2-7111-a9cd-a299"], ["01a2-7951-bf7c-c123"], "reordered", ()),
    ],
)
def test_a_symptom_names_the_messages_at_fault(expected, observed, kind, subjects):
    assert symptom_of("history", expected, observed)[1:3] == (kind, subjects)


def test_a_history_can_be_wrong_in_two_ways():
    assert symptom_of("history", ["u1"], ["s2.0"]).names == ["history: lost", "history: extra"]


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (
            "cannot load $STORE/a/b-01.jsonl: bad UTF-8",
            "cannot load $STORE/c.jsonl: bad UTF-8",
            True,
        ),
        ("no fork: store: a transaction is open", "no delete: db: a transaction is open", True),
        ("KeyError('t4f9a01c2')", "KeyError('t77b0e1d3')", True),
        ("JSONDecodeError('Expecting value')", "Unterminated string in JSON at position 9", True),
        ("OperationalError('database is locked')", "OperationalError('disk I/O error')", False),
    ],
)
def test_an_error_counts_without_its_ids_paths_and_numbers(one, other, same):
    one, other = (symptom_of("call", "ok", f"error: {each}").names for each in (one, other))
    assert (one == other) == same


def test_a_kill_a_power_cut_and_a_failed_write_that_leave_one_damage_are_one_cause():
    target = load_target("mutant:tail-not-terminated")
    routes = (
        Crash(Turn(), "log.append:task_started", "half"),
        PowerLoss(Turn(), "log.sync", unsynced="half-kept"),
        ShortWrite(Turn(), "log.append:task_started"),
    )
    causes = [execute(target, [Turn(), each]).cause for each in routes]
    assert [each.state for each in causes] == [{"glued line"}] * 3
    assert all(one.explains(other) for one in causes for other in causes)


def test_a_run_gives_them_as_routes_of_one_violation(tmp_path):
    for number, fault in enumerate((Crash, ShortWrite)):
        steps = [Turn(), fault(Turn(), "log.append:task_started", "half"), Turn()]
        (tmp_path / f"{number}.json").write_text(scenario.dumps(steps))
    target = "mutant:tail-not-terminated"
    parts = [api.replay(tmp_path / f"{n}.json", target, out=tmp_path / f"out{n}") for n in (0, 1)]
    [violation] = api.merge([tmp_path / "out0", tmp_path / "out1"], tmp_path / "out").violations
    assert sorted(name for each in violation.all_routes for name in each.struck) == [
        "crash",
        "short-write",
    ]
    assert violation.count == len(parts)


@given(st.lists(VIOLATIONS, max_size=6))
def test_grouping_loses_no_failure_and_puts_the_elusive_last(violations):
    groups = grouped(violations)
    assert sum(each.count for each in groups) == len(violations)
    assert {each.shows[0] for each in groups} == {each.shows[0] for each in violations}
    assert [each.elusive for each in groups] == sorted(each.elusive for each in groups)
    assert all(each.elusive for each in groups) == all(each.elusive for each in violations)


def test_a_bug_that_needs_no_fault_explains_none_that_needs_more():
    plain = Cause(("history: lost",), frozenset({"fork"}), exact=True)
    state = frozenset({"fork", "compaction"})
    failure = Cause((), state, first=("history: lost",), facts=state)
    assert plain.explains(failure) and not plain.explains(failure._replace(firm=True))


def test_an_argument_is_part_of_a_cause_unless_it_is_incidental():
    _, setting = declared([Page(size=2), Turn(tools=1), Turn(prompt="cjk")], [])
    assert setting == {"page", "non-ASCII text"}
    assert declared([Sketch(skip=2, back=1)], []) == (set(), {"log-line", "skip=2"})


def test_only_a_fault_that_struck_is_part_of_a_cause_or_marked(tmp_path):
    idle = {"step": "io-error", "at": "log.append#99", "during": {"step": "turn"}}
    steps = json.dumps({"steps": [idle, {"step": "second-writer"}]})
    [violation] = api.replay(steps, "mutant:no-writer-lock").violations
    assert (violation.cause, violation.faults) == (["second process"], ["second-writer"])
    assert violation.evidence.struck == [1] and "never reached" in violation.told[0]


@pytest.mark.parametrize(
    ("name", "steps", "left"),
    [
        (
            "summary-recorded-as-answer",
            [Turn(), PowerLoss(HookStop(Turn(), "post_compact"), "log.append:compacted")],
            {"crash", "compact"},
        ),
        (
            "ancestors-not-projected",
            [DeleteProjection("tolerant"), Turn(), Turn(), Revert(), Turn(), Garble()],
            {"fork", "delete-projection"},
        ),
        ("split-on-unicode-breaks", [Turn(), Turn(answer="line-separators"), Page()], set()),
    ],
)
def test_shrinking_ends_in_the_mildest_steps_that_show_the_bug(name, steps, left):
    attempt = partial(execute, load_target(f"mutant:{name}"))
    shrunk = shrink(attempt(steps), attempt, seconds=60).violated.steps
    assert {each.name for step in shrunk for each in step.chain()} - {"turn"} == left


def test_one_that_never_recurred_stands_for_none_that_did():
    [sure] = api.replay(
        '{"steps": [{"step": "turn"}, {"step": "second-writer"}]}', "mutant:no-writer-lock"
    ).violations
    elusive = evolve(sure, replays=3, recurred=0, cause=[], facts=[], exact=False)
    sure = evolve(sure, replays=3, recurred=3, cause=["fork"], facts=["fork"])
    assert [each.elusive for each in grouped([elusive, sure])] == [False, True]
