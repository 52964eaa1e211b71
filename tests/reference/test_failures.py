"""What the reference cannot do, it declines or reports in words that name the cause."""

import sqlite3
from contextlib import closing

import orjson
import pytest

from rollcheck.impl import wire
from rollcheck.impl.ports import Refused, StoreError, finished

ABSENT = "00000000-0000-7000-8000-ffffffffffff"
PAGINATED, LEGACY = False, True
WRONG_CALLS = [
    (PAGINATED, lambda store, _: store.resume(ABSENT), f"there is no thread {ABSENT}"),
    (PAGINATED, lambda store, thread: store.roll_back(thread, 1), "only a legacy thread"),
    (LEGACY, lambda store, thread: store.roll_back(thread, 0), "legacy .* one turn or more"),
    (LEGACY, lambda store, thread: store.revert(thread, "absent"), "a legacy thread rolls back"),
    (PAGINATED, lambda store, t: store.revert(t, "absent"), "absent has no recorded start"),
    (PAGINATED, lambda store, t: store.fork(t, "absent"), "absent has no recorded end"),
    (PAGINATED, lambda store, t: store.page(t, "thread_turns", None, 0, False), "page size"),
]


@pytest.mark.parametrize(("legacy", "call", "words"), WRONG_CALLS)
def test_a_wrong_call_is_refused_and_changes_nothing(home, legacy, call, words):
    thread = home.start(legacy)

    def state():
        logs = {path: path.read_bytes() for path in home.folder.glob("rollout-*")}
        return logs, list(home.db.iterdump()), list(home.resume(thread).history)

    before = state()
    with pytest.raises(Refused, match=words):
        finished(call(home.store, thread))
    assert state() == before
    home.turn(thread)


def with_header(change):
    def edit(data):
        first, _, rest = data.partition(b"\n")
        line = orjson.loads(first)
        change(line["payload"])
        return b"\n".join([orjson.dumps(line), rest])

    return edit


def with_base(**fields):
    return with_header(lambda header: header["history_base"].update(fields))


# Edits to the log of a fork, after which it cannot be resumed, and what the error must mention.
BREAKS = {
    "torn-header": (lambda data: data[:20], "no whole line"),
    "no-header": (lambda data: b"\n{}\n" + data, "session_meta"),
    "unknown-mode": (with_header(lambda header: header.update(history_mode="scroll")), "scroll"),
    "missing-parent": (with_base(thread_id="absent"), "absent"),
    "own-parent": (
        with_header(lambda h: h["history_base"].update(thread_id=h["id"])),
        "own ancestor",
    ),
    "cut-at-zero": (with_base(end_ordinal_exclusive=0), "no paginated record"),
    "cut-past-end": (with_base(end_byte_offset=10**9), "past its end"),
}


@pytest.mark.parametrize("name", BREAKS)
def test_a_fork_whose_header_is_broken_is_not_resumed(home, name):
    fork = finished(home.store.fork(home.start()))
    (edit, words), log = BREAKS[name], home.log(fork)
    log.write_bytes(edit(log.read_bytes()))
    home.restart()
    with pytest.raises(StoreError, match=words) as raised:
        home.resume(fork)
    assert log.name in str(raised.value)


def test_a_second_writer_is_told_that_there_is_one(home):
    thread, rival = home.start(), home.process()
    with closing(rival.ports.disk), pytest.raises(Refused, match=f"{thread} already has a writer"):
        finished(rival.resume(thread))


def failing(error):
    async def port(*arguments):
        raise error

    return port


def test_a_fork_is_told_that_records_are_not_saved(home):
    thread = home.start()
    home.store.ports.disk.append = failing(OSError("the disk is full"))
    assert not finished(home.resume(thread).turn("prompt", None)).saved
    with pytest.raises(StoreError, match=f"{thread} has records that could not be saved"):
        finished(home.store.fork(thread))


@pytest.mark.parametrize("error", [OSError("the disk is full"), sqlite3.Error("it is locked")])
def test_a_projection_that_cannot_commit_says_why(home, error):
    thread = home.start()
    home.store.ports.database.transact = failing(error)
    home.turn(thread)
    assert set(home.agent.failures) == {str(error)}


@pytest.mark.parametrize("policy", ["strict", "deferred"])
@pytest.mark.parametrize(
    ("kind", "ordinal", "found"),
    [
        ("token_count", 99, "ordinal 99"),
        ("token_count", 1, "ordinal 1"),
        ("token_count", None, "no ordinal"),
        ("from_the_future", 1, "ordinal 1"),
    ],
)
def test_a_projection_that_stops_names_the_line(home, policy, kind, ordinal, found):
    thread = home.start()
    data = home.log(thread).read_bytes()
    home.append(thread, wire.encode(kind, {}, ordinal, 0))
    home.restart(policy)
    home.resume(thread)
    due = len(data.splitlines())
    assert home.agent.failures == [f"the line at byte {len(data)} has {found}, expected {due}"]


def test_a_fork_reports_that_its_parents_projection_stops(home):
    parent = home.start()
    fork, data = finished(home.store.fork(parent)), home.log(parent).read_bytes()
    home.append(parent, wire.encode("token_count", {}, 99, 0))
    home.restart()
    home.resume(fork)
    [failure] = home.agent.failures
    assert failure.startswith(f"the line at byte {len(data)} has ordinal 99")


def test_a_projection_that_is_past_its_log_gives_both_sizes(home):
    thread = home.start()
    data = home.log(thread).read_bytes()
    kept = data.splitlines(keepends=True)[0]
    home.log(thread).write_bytes(kept)
    home.restart()
    home.resume(thread)
    assert home.agent.failures == [f"the log has {len(kept)} bytes, but {len(data)} were projected"]
