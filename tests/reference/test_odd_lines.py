"""Lines at the edge of the wire format, each with what the reference must make of it."""

from typing import Any, NamedTuple, get_args

import orjson
import pytest

from rollcheck.impl import wire
from rollcheck.impl.ports import finished
from rollcheck.model.claims import Policy
from rollcheck.model.codex.projection import Projection
from rollcheck.model.codex.records import (
    BAD,
    BLANK,
    SUMMARY_OPENING,
    ItemRow,
    Restored,
    TurnRow,
    message,
    texts,
)
from rollcheck.model.codex.rollout import Rollout
from rollcheck.model.records import Json

TIME = "2027-01-15T08:00:00.000Z"
SUMMARY = message("user", f"{SUMMARY_OPENING}\nnotes")
LETTER = {"author": "/root/a", "recipient": "/root", "content": "report", "trigger_turn": True}


class Odd(NamedTuple):
    line: Json | None  # None is a blank line.
    kind: str = BAD
    boundary: bool = False
    window_number: int | None = None
    dated: bool = True

    def encoded(self, ordinal: int | None) -> bytes:
        numbered = {} if ordinal is None else {"ordinal": ordinal}
        return orjson.dumps({"timestamp": TIME} | numbered | self.line) if self.line else b" "


def record(kind: str, **payload: Any) -> Json:
    return {"type": kind, "payload": payload}


def event(kind: str, **payload: Any) -> Json:
    return record("event_msg", type=kind, **payload)


def item(item: Json, boundary: bool) -> Odd:
    return Odd(record("response_item", **item), "response_item", boundary)


def checkpoint(**payload: Any) -> Json:
    return record("compacted", **{"message": "", "replacement_history": [SUMMARY]} | payload)


def envelope(fields: Json, parts: int = 1) -> Json:
    said = message("assistant", orjson.dumps(fields).decode())
    return said | {"content": said["content"] * parts}


ITEM = {"turn_id": "t", "item": {"type": "Plan", "id": "p"}}
LINES = {
    "blank": Odd(None, BLANK),
    "no-payload": Odd({"type": "compacted", "payload": 1}),
    "no-timestamp": Odd(event("token_count") | {"timestamp": None}),
    "no-type": Odd(record("event_msg")),
    "no-turn-id": Odd(event("task_started")),
    "no-error-message": Odd(event("task_complete", turn_id="t", error={})),
    "no-state": Odd(record("world_state", full=True)),
    "wrong-type": Odd(event("task_complete", turn_id="t", duration_ms="1")),
    "object-for-text": Odd(event("task_started", turn_id={})),
    "negative-count": Odd(event("thread_rolled_back", num_turns=-1)),
    "no-item-in-history": Odd(checkpoint(replacement_history=[{}])),
    "short-metadata": Odd(checkpoint(replacement_history_metadata=[])),
    "metadata": Odd(checkpoint(replacement_history_metadata=[{}]), "compacted"),
    "old-window-number": Odd(checkpoint(window_id=4), "compacted", window_number=4),
    "two-window-numbers": Odd(checkpoint(window_id=4, window_number=2), "compacted", False, 2),
    "dated-item": Odd(event("item_completed", **ITEM, started_at_ms=5), "item_completed"),
    "old-event-name": Odd(event("turn_started", turn_id="t"), "task_started"),
    "rollback-of-nothing": Odd(event("thread_rolled_back", num_turns=0), "thread_rolled_back"),
    "no-time-zone": Odd(
        event("token_count") | {"timestamp": TIME[:-1]}, "token_count", dated=False
    ),
    "undated-item": Odd(
        event("item_completed", **ITEM) | {"timestamp": ""}, "item_completed", dated=False
    ),
    "self-dated-item": Odd(
        event("item_completed", **ITEM, started_at_ms=5) | {"timestamp": ""},
        "item_completed",
        dated=False,
    ),
    "letter": Odd(
        record("inter_agent_communication", **LETTER, other_recipients=[]),
        "inter_agent_communication",
        True,
    ),
    "agent-item": item({"type": "agent_message"}, True),
    "envelope": item(envelope(LETTER), True),
    "two-envelopes": item(envelope(LETTER, parts=2), False),
    "no-envelope": item(message("assistant", "{"), False),
}


@pytest.fixture(params=LINES)
def odd(request):
    return LINES[request.param]


def test_a_line_is_a_record_exactly_if_it_has_what_its_type_requires(home, odd):
    read = home.store.logs.decode(odd.encoded(7))
    assert read.kind == odd.kind
    assert read.ordinal == (None if odd.kind == BLANK else 7)
    assert read.boundary == odd.boundary
    assert read.payload.get("window_number") == odd.window_number
    assert (read.time is not None) == (odd.dated and odd.kind not in (BAD, BLANK))


@pytest.fixture(params=["nothing", "turn", "compaction"])
def sequel(request):
    """What the thread does after the odd line."""

    def go_on(session):
        if request.param != "nothing":
            work = session.turn("more", None) if request.param == "turn" else session.compact()
            assert finished(work).status == "completed"

    return go_on


@pytest.mark.parametrize("policy", get_args(Policy))
def test_a_paginated_log_resumes_and_projects_as_the_model_says(home, odd, sequel, policy):
    thread = home.start()
    log = home.log(thread)
    home.append(thread, odd.encoded(len(records_of(log))) + b"\n")
    before = log.read_bytes()
    home.restart(policy)
    live = home.resume(thread)
    sequel(live)
    assert_projected(home, thread, policy)
    home.restart(policy)
    assert_restored(home, thread)
    assert home.resume(thread).history == live.history
    assert_projected(home, thread, policy)
    assert log.read_bytes().startswith(before)
    ordinals = [each.ordinal for each in records_of(log) if each.kind != BLANK]
    assert ordinals == list(range(len(ordinals)))


def test_a_legacy_log_resumes_forks_and_rolls_back_as_the_model_says(home, odd, sequel):
    thread = home.start(legacy=True)
    home.append(thread, odd.encoded(None) + b"\n")
    home.restart()
    live = home.resume(thread)
    sequel(live)
    home.restart()
    assert_restored(home, thread)
    assert home.resume(thread).history == live.history
    fork = finished(home.store.fork(thread))
    assert home.resume(fork).history == live.history
    for _ in range(3):
        assert finished(home.store.roll_back(thread, 1))
        assert_restored(home, thread)


def records_of(log):
    return [wire.decode(line) for line in log.read_bytes().splitlines()]


def assert_restored(home, thread):
    session, records = home.resume(thread), records_of(home.log(thread))
    fold = Rollout(records[0].payload, wire.is_boundary)
    for each in records:
        fold.feed(each)
    folded = fold.restored()
    current = folded.window.current or session.window.current  # A session fills in missing ids.
    window = folded.window._replace(first=folded.window.first or current, current=current)
    assert folded._replace(window=window) == Restored(
        session.history, session.window, session.reference, session.baseline, session.tokens
    )


def projection_of(data, policy):
    lines = data.splitlines(keepends=True)
    model = Projection(wire.decode(lines[0]).payload, policy)
    for line in lines:
        model.feed(wire.decode(line), len(line))
    return model


def assert_projected(home, thread, policy):
    """The rows are those of the whole log. If the policy stops, they are those of a prefix."""
    data = home.log(thread).read_bytes()
    model, position = projection_of(data, policy), home.resume(thread).projector.position(home.db)
    if model.stopped:
        assert f"the line at byte {model.stopped.offset} has " in home.agent.failures[-1]
        assert position.offset <= model.offset
        model = projection_of(data[: position.offset], policy)
    else:
        assert home.agent.failures == []
    assert position == model.position
    turns = [TurnRow(*row) for _, *row in home.db.execute("SELECT * FROM thread_turns")]
    assert set(turns) == set(model.turns.values())
    items = set()
    for _, *row, item_json in home.db.execute("SELECT * FROM thread_items"):
        shown = orjson.loads(item_json)
        items.add(ItemRow(*row, shown.get("phase"), shown.get("text") or "".join(texts(shown))))
    assert items == {row for held in model.items.values() for row in held.values()}
