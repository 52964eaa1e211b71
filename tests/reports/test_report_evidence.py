import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollcheck import api
from rollcheck.faults import damage
from rollcheck.impl import wire
from rollcheck.model.calls import Outcome
from rollcheck.model.results import Evidence, Sighting
from rollcheck.reports.histories import aligned, side_by_side
from rollcheck.stateful_tests import scenario
from rollcheck.stateful_tests.running.execution import execute
from rollcheck.stateful_tests.running.flaws import lines_of
from rollcheck.stateful_tests.running.recorder import writes_of
from rollcheck.targets.reference import ReferenceTarget

LOG = wire.encode("task_started", {"turn_id": "t"}, 1, 0) + wire.encode(
    "task_complete", {"turn_id": "t"}, 2, 0
)
HARMLESS = [
    *({"step": name} for name in ("turn", "compact", "restart", "kill", "fork", "revert")),
    {"step": "turn", "tools": 1},
    {"step": "turn", "overflow": "tool"},
    {"step": "turn", "overflow": "answer"},
    {"step": "turn", "thread": 1},
    {"step": "delete-projection"},
]


@pytest.mark.parametrize(
    ("data", "flaw"),
    [
        (damage.appended(LOG, *damage.METADATA), None),
        (damage.with_torn_tail(LOG, "half"), "torn"),
        (damage.with_torn_tail(LOG, "zeros"), "torn"),
        (damage.with_torn_tail(LOG, "half") + LOG.splitlines(True)[0], "glued"),
        (damage.with_junk(LOG, "garbage"), "encoding"),
        (damage.with_junk(LOG, "unknown-record"), "bad"),
        (damage.appended(LOG, *damage.METADATA, gap=1), "gap"),
        (damage.with_duplicate(LOG, "task_complete", 0, repeated=True), "repeated"),
        (LOG + LOG.splitlines(True)[1], "copied"),
        (LOG + b'{"text":"\xe5\x8e', "encoding"),
        (damage.with_duplicate(LOG, "turn_aborted", 0, repeated=False), "doubled"),
    ],
    ids=lambda value: "log" if isinstance(value, bytes) else None,
)
def test_each_flaw_is_named_on_its_line(data, flaw):
    lines = lines_of(data, rollout=True)
    assert [line.flaw for line in lines] == [None, None, flaw]
    assert lines[-1].offset == len(LOG)


def test_the_evidence_ties_the_flawed_line_to_its_writer(torn):
    evidence = torn.violations[0].evidence
    glued = next(line for line in evidence.log if line.flaw)
    assert glued.flaw == "glued" and evidence.timeline[glued.moment].call == "turn 2"
    assert evidence.offset_projected <= glued.offset
    assert evidence.timeline[evidence.log[1].moment].call == "turn 1"


@pytest.mark.parametrize(
    ("data", "flaws"),
    [
        (b'{"a": 1}\n{"a": 2}\n', [None, None]),
        (b'{"a": 1}\n{"a": ', [None, "torn"]),
        (b'{"a": 1}\n{"a": "x{"a": 2}\n', [None, "glued"]),
        (b'[\n  "a",\n  "b"\n]', [None] * 4),
        (b"[1]\0\0", [None]),
        (b"plain\ntext", [None, None]),
        (b'{"a": 1} 9f\n{"a": 2} 0c\n', [None, None]),
    ],
)
def test_damage_is_seen_in_any_json_and_in_nothing_else(data, flaws):
    assert [line.flaw for line in lines_of(data, rollout=False)] == flaws


def test_a_sync_counts_only_for_its_own_file():
    points = "log.append", "log.append", "log.append", "log.sync"
    writes = writes_of(Outcome("ok", points=points, files=dict(enumerate("abbb"))))
    assert writes == ["write a, with no fsync after", "write b (2 times)", "fsync b"]


def test_a_message_that_a_resume_has_shown_is_due_for_that_reason():
    crash = {"step": "crash", "at": "log.sync#6", "during": {"step": "turn"}}
    steps = json.dumps({"steps": [{"step": "start", "legacy": True}, {"step": "turn"}, crash]})
    only = ["resume-equals-live"]
    [violation] = api.replay(steps, "mutant:not-synced-on-open", invariants=only).violations
    evidence = violation.evidence
    assert violation.says.endswith("lacked answer 2, which it had already shown.")
    assert evidence.reasons["a2"] == "turn 2 was not acknowledged, but resume showed it"
    resume = next(each for each in evidence.timeline if each.call == "resume")
    assert resume.shown == ["history: u1 a1 u2 a2"]
    assert [row.token for row in side_by_side(evidence).rows if row.wrong] == ["a2"]


def test_a_failure_in_a_copy_shows_that_copy(replayed):
    sweep = {"step": "crash-sweep", "during": {"step": "turn"}}
    [violation] = replayed([sweep], "mutant:tail-not-terminated").violations
    assert [line.flaw for line in violation.evidence.log].count("glued") == 1
    assert sum(bool(moment.fault) for moment in violation.evidence.timeline) == 1


@given(st.dictionaries(st.sampled_from("xyz"), st.lists(st.sampled_from(["u1", "a1", "u2", "s2"]))))
def test_alignment_keeps_each_view_whole_and_in_order(views):
    merged = aligned(views)
    for view, tokens in views.items():
        assert [token for token, holders in merged if view in holders] == tokens


def test_only_an_unexplained_absence_is_a_difference():
    histories = {"live": "u1 c1.0 a1", "resumed": "u1 c1.0 u2", "projected": "u1 a1 u2"}
    evidence = Evidence(
        histories={view: tokens.split() for view, tokens in histories.items()},
        sightings={view: Sighting(int(view != "live"), False) for view in histories},
    )
    table = side_by_side(evidence)
    assert [row.cells for row in table.rows] == [
        ["present", "present", "present"],
        ["present", "present", "n/a"],
        ["present", "missing", "present"],
        ["not yet", "present", "present"],
    ]
    assert [row.wrong for row in table.rows] == [False, False, True, False]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(HARMLESS), min_size=3, max_size=8))
def test_a_sound_store_shows_no_difference_and_no_flaw(steps):
    def watch(execution, step):
        recorder, storage = execution.checker.recorder, execution.store.storage
        for views in recorder.views.values():
            evidence = Evidence(
                histories={view: list(tokens) for view, (tokens, _) in views.items()},
                sightings={view: sighting for view, (_, sighting) in views.items()},
            )
            assert not any(row.wrong for row in side_by_side(evidence).rows), evidence.histories
        for name in recorder.growth:
            assert not any(line.flaw for line in lines_of(storage.read(name), rollout=True))

    loaded = scenario.from_json({"steps": steps})
    assert execute(ReferenceTarget("reference"), loaded, watch=watch, record=True) is None
