"""The reference and the model get their answers by separate logic, on any soup of records."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import orjson
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from logsmith import OTHER, THREAD, TURN, audit, base, codes, log, name, written

from rollcheck.faults.foreign import PIECES
from rollcheck.faults.lines import classify
from rollcheck.impl import wire, world
from rollcheck.impl.files import SqliteDatabase
from rollcheck.impl.logs import Span
from rollcheck.impl.ports import StoreError, finished
from rollcheck.impl.projector import SCHEMA, Projector
from rollcheck.impl.reconstruction import Reconstruction
from rollcheck.impl.reducer import Stopped
from rollcheck.logtools import reading
from rollcheck.logtools.items import FIELDS, ClientFormat
from rollcheck.logtools.stored import StoredLogs
from rollcheck.model.codex.projection import Projection
from rollcheck.model.codex.records import BAD, BLANK, message
from rollcheck.model.codex.rollout import Rollout, merged
from rollcheck.targets.tables import stored_rows

WINDOW = "00000000-0000-7000-9000-00000000000a"
MORE = {
    "complete": lambda turn: [("task_complete", {"turn_id": turn, "completed_at": 9})],
    "abort": lambda turn: [("turn_aborted", {"turn_id": turn, "reason": "interrupted"})],
    "dated": lambda turn: [
        ("item_completed", {"turn_id": turn, "item": {"type": "Plan", "id": "u"}} | times)
        for times in [{"started_at_ms": 4}]
    ],
    "checkpoint": lambda turn: [
        (
            "compacted",
            {"message": "", "replacement_history": [message("user", turn)], "window_number": 2}
            | {"window_id": WINDOW},
        )
    ],
    "tokens": lambda turn: [("token_count", {"info": {"of": turn}})],
    "unknown": lambda turn: [("from_the_future", {})],
}
ROLLBACKS = {
    f"rollback-{n}": lambda turn, n=n: [("thread_rolled_back", {"num_turns": n})] for n in range(3)
}
ALL = PIECES | MORE | ROLLBACKS
ROWS = ["start", "end", "complete", "abort", "users", "finals", "answers", "commentary", "dated"]
ODDITIES = ["gap", "repeat", "unnumbered", "undated", "garbage", "replaced", "blank"]
KEYS = st.sampled_from("ab")
JSON = st.recursive(
    st.none() | st.booleans() | st.sampled_from([0, -1, 1.5, 2**63, "", "a", "{}", "user"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner),
    max_leaves=6,
)


@st.composite
def soups(draw, pieces, legacy=False, odd=8):
    header = {"id": THREAD, "history_mode": "legacy" if legacy else "paginated"}
    header["subagent_history_start_ordinal"] = draw(st.sampled_from([None, None, 4]))
    lines, ordinal = [wire.encode("session_meta", header, None if legacy else 0, 0)], 0
    oddities = st.sampled_from([None] * odd * len(ODDITIES) + ODDITIES)
    chosen = st.tuples(st.sampled_from(pieces), st.sampled_from("xyz"), oddities)
    for piece, turn, oddity in draw(st.lists(chosen, min_size=4, max_size=24)):
        for kind, payload in ALL[piece](turn):
            ordinal += {"gap": 2, "repeat": 0}.get(oddity, 1)
            number = None if legacy or oddity == "unnumbered" else ordinal
            line = wire.encode(kind, payload, number, 0)
            lines += {"garbage": [b"\xff{\n"], "blank": [b" \n"]}.get(oddity, [])
            lines.append(line.replace(b"1970", b"year") if oddity == "undated" else line)
            lines[-1] = b"?\n" if oddity == "replaced" else lines[-1]
    return header, b"".join(lines)


def folded(header, data):
    rollout = Rollout(header, wire.is_boundary)
    for line in data.split(b"\n"):
        rollout.feed(wire.decode(line))
    return rollout.restored()


@settings(max_examples=300)
@given(
    soups([*PIECES, *MORE, *["start"] * 6]) | soups([*ALL, *ROLLBACKS, *["start"] * 6], True),
    st.integers(1, 400),
)
def test_the_reverse_scan_restores_what_the_forward_fold_does(soup, block):
    header, data = soup
    with tempfile.TemporaryDirectory() as folder, closing(StoredLogs()) as logs:
        path, logs.block = written(Path(folder), data), block
        batches = logs.records_backwards([Span(str(path), header)])
        expected = folded(header, data)
        assert finished(Reconstruction(header).scan(batches)) == expected
        resume = audit(path)["threads"][0]["resume"]
    if resume:  # The audit folds stand-ins, and must come to the same.
        assert resume["items"] in (len(expected.history), None)
        assert resume["window"] == expected.window.number
        assert resume["world_state"] == (expected.world is not None)
        assert resume["reference_context"] == (expected.reference is not None)


def modelled(header, data, policy):
    model = Projection(header, policy)
    for line in data.split(b"\n")[:-1]:
        model.feed(wire.decode(line), len(line) + 1)
    return model


@pytest.mark.parametrize("policy", ["strict", "deferred", "tolerant"])
@settings(max_examples=120)
@given(soups([*ROWS, "unknown", "tokens"], odd=3), st.lists(st.integers(0, 4000)), st.data())
def test_sql_projects_what_the_model_does_however_the_log_grows(policy, soup, sizes, more):
    header, data = soup
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(sqlite3.connect(":memory:", isolation_level=None)) as db,
    ):
        db.executescript(SCHEMA)
        for size in (*sorted(sizes)[:4], len(data)):
            path, stopped = written(Path(folder), data[:size]), False
            with closing(StoredLogs()) as logs:
                logs.block = more.draw(st.integers(1, 4000))
                projector = Projector(SqliteDatabase(db), logs, Span(str(path), header), policy)
                try:
                    finished(projector.catch_up())
                except Stopped:
                    stopped = True
            rows, model = stored_rows(db, name()), modelled(header, data[:size], policy)
            assert stopped == bool(model.stopped)
            position = rows.position or projector.origin
            model = modelled(header, data[: position.offset], policy) if stopped else model
            assert (position, rows.turns, rows.items) == (model.position, model.turns, model.items)


@settings(max_examples=100)
@given(soups(ROWS), st.integers(100, 900), st.data())
def test_the_audit_accepts_a_true_projection_and_sees_any_changed_row(soup, block, more):
    """Small blocks make it drop turns from memory and read them back."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(StoredLogs, "block", block)
        home = Path(folder)
        reading.project(written(home / "sessions", soup[1]), home / "ours", "tolerant")
        database = (home / "ours").rename(home / "thread_history_1.sqlite")
        assert not [code for code in codes(audit(home)) if code.startswith(("row", "cursor"))]
        table, change = more.draw(st.sampled_from(CHANGES))
        with closing(sqlite3.connect(database, isolation_level=None)) as db:
            if ordinals := db.execute(f"SELECT rollout_ordinal FROM {table}").fetchall():
                chosen = more.draw(st.sampled_from(ordinals))
                db.execute(f"{change.format(table)} WHERE rollout_ordinal = ?", chosen)
                assert [code for code in codes(audit(home)) if code.startswith("row-")]


CHANGES = [
    *((table, "DELETE FROM {}") for table in ("thread_turns", "thread_items")),
    ("thread_turns", "UPDATE {} SET status = 'other'"),
    ("thread_turns", "UPDATE {} SET rollout_byte_offset = 1"),
    ("thread_items", "UPDATE {} SET item_json = '[]'"),
    ("thread_items", "UPDATE {} SET rollout_ordinal = 999"),
]


@given(st.dictionaries(KEYS, JSON), st.dictionaries(KEYS, JSON))
@example({"a": {"a": 1, "b": 2}}, {"a": {"a": None, "b": {"a": None}}})
def test_both_merge_patches_agree(state, patch):
    assert world.patched(state, patch) == merged(state, patch)
    assert merged(merged(state, patch), patch) == merged(state, patch)


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@settings(max_examples=300)
@given(st.sampled_from([piece for piece in ALL if piece != "nothing"]), JSON, st.data())
def test_a_record_with_any_field_replaced_makes_no_reader_raise(piece, value, more):
    raw = orjson.loads(wire.encode(*ALL[piece]("x")[0], 8, 0))
    holder, key = more.draw(st.sampled_from(list(places(raw))))
    holder[key] = value
    data = log(*TURN) + orjson.dumps(raw) + b"\n"
    with tempfile.TemporaryDirectory() as folder:
        path = written(Path(folder), data)
        answer = orjson.loads(reading.reconstruct(path)[0])
        assert reading.project(path, Path(folder, "db"), "tolerant").position.offset == len(data)
        assert not audit(path)["errors"]
    assert answer["history"] == folded({}, data).history


@given(st.binary(max_size=30) | JSON.map(orjson.dumps))
def test_what_is_no_record_is_bad_or_blank_and_has_a_cause(line):
    assert wire.decode(line).kind == (BAD if line.strip() else BLANK)
    assert classify(line).cause


@given(st.sampled_from(list(FIELDS)), st.dictionaries(st.sampled_from(["content", "cwd"]), JSON))
def test_an_item_of_any_shape_has_a_snapshot(kind, fields):
    shown = ClientFormat((0, 177, 4)).item({"type": kind[0].upper() + kind[1:], "id": "i"} | fields)
    assert shown["type"] == kind


PARENT = log(*TURN)


@pytest.mark.parametrize(
    ("parent", "cut", "complaint"),
    [
        (None, {}, "not found"),
        (PARENT[:-1], {}, "past its end"),
        (PARENT, {"end_ordinal_exclusive": 0}, "no paginated record"),
        (log(*TURN, *TURN, legacy=True), {}, "no paginated record"),
        (log(*TURN, history_base=base(log(), OTHER)), {}, "its own ancestor"),
    ],
    ids=["missing", "short", "at-zero", "legacy", "cycle"],
)
def test_a_broken_lineage_is_refused(tmp_path, parent, cut, complaint):
    child = written(tmp_path, log(*TURN, thread=OTHER, history_base=base(PARENT) | cut), OTHER)
    if parent:
        written(tmp_path, parent)
    with closing(StoredLogs(child)) as logs, pytest.raises(StoreError, match=complaint):
        finished(logs.lineage(str(child)))
    assert codes(audit(child)) == ["ancestor-unusable"]
