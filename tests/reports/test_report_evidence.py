import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollcheck.faults import damage
from rollcheck.impl import wire
from rollcheck.model.results import Evidence, Moment, Sighting
from rollcheck.reports import timeline
from rollcheck.reports.histories import aligned, side_by_side
from rollcheck.stateful_tests import scenario
from rollcheck.stateful_tests.running.evidence import log_lines
from rollcheck.stateful_tests.running.execution import execute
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
        (damage.with_junk(LOG, "garbage"), "bad"),
        (damage.with_junk(LOG, "unknown-record"), "bad"),
        (damage.appended(LOG, *damage.METADATA, gap=1), "gap"),
        (damage.with_duplicate(LOG, "task_complete", 0, repeated=True), "repeated"),
        (damage.with_duplicate(LOG, "turn_aborted", 0, repeated=False), "doubled"),
    ],
    ids=lambda value: "log" if isinstance(value, bytes) else None,
)
def test_each_flaw_is_named_on_its_line(data, flaw):
    lines = log_lines(data)
    assert [line.flaw for line in lines] == [None, None, flaw]
    assert lines[-1].offset == len(LOG)


def test_the_evidence_ties_the_flawed_line_to_its_writer(torn):
    evidence = torn.violations[0].evidence
    glued = next(line for line in evidence.log if line.flaw)
    assert glued.flaw == "glued" and evidence.timeline[glued.moment].call == "turn 2"
    assert evidence.offset_projected <= glued.offset
    assert evidence.timeline[evidence.log[1].moment].call == "turn 1"


def test_points_keep_their_order_across_the_lanes():
    points = ["log.append:a", "log.size", "log.sync", "db.read", "db.read", "model.respond"]
    points += ["log.append:b", "log.sync!"]
    rows = timeline.rows(timeline.marks(Moment(0, "turn 1", "died", points), []))
    mark = timeline.Mark
    assert rows == [
        [[], [mark("a")], [mark("read", times=2)]],
        [[mark("model.respond")], [mark("b", "unsynced"), mark("log.sync", "struck")], []],
    ]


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
    assert table.first_difference == 2


@settings(max_examples=150)
@given(st.lists(st.sampled_from(HARMLESS), min_size=3, max_size=8))
def test_a_sound_store_shows_no_difference_and_no_flaw(steps):
    def watch(execution, step):
        evidence = execution.checker.recorder.evidence()
        assert side_by_side(evidence).first_difference is None, evidence.histories
        assert not any(line.flaw for line in evidence.log)

    loaded = scenario.from_json({"steps": steps})
    assert execute(ReferenceTarget("reference"), loaded, watch=watch, record=True) is None
