"""Homes that the real Codex wrote: sound, broken, and mended as the audit says."""

import json
import re
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from random import Random

import pytest
from logsmith import OTHER, audit, codes, contents

from rollcheck import api
from rollcheck.faults.storage.points import Points
from rollcheck.impl import wire
from rollcheck.logtools import reading
from rollcheck.logtools.audit import cases, run
from rollcheck.model import calls
from rollcheck.model.script import Script, tokens_of
from rollcheck.targets.codex.target import CodexTarget
from rollcheck.targets.items import item_of

HISTORY, STATE = "thread_history_1.sqlite", "state_5.sqlite"


class Thread:
    """Two turns, and then Codex is closed."""

    def __init__(self, store, legacy=False):
        self.store, self.home, self.turns = store, store.storage.path, 0
        self.id = store.call(calls.Start(legacy)).thread
        self.turn()
        self.turn()
        store.stop(None)

    @property
    def path(self):
        return self.store.storage.path / self.store.files.lineage(self.id)[-1].name

    def resume(self):
        return self.store.call(calls.Resume(self.id)).status == "ok"

    def turn(self, *injections, **options):
        self.turns += 1
        return self.store.call(
            calls.Converse(self.id, Script(self.turns, **options)), Points(injections)
        )

    def sql(self, database, script):
        with closing(sqlite3.connect(self.home / database)) as db:
            db.executescript(script)

    def edit(self, change):
        self.path.write_bytes(b"".join(change(self.path.read_bytes().splitlines(keepends=True))))

    def drop(self, database):
        for path in self.home.glob(f"{database}*"):
            path.unlink()

    def go_on(self):
        assert self.resume()
        self.turn()
        self.store.stop(None)

    def works(self):
        """Whether it resumes, and the model and the listing have the same messages, once each."""
        try:
            if not (self.resume() and (requests := self.turn().requests)):
                return False
            sent = [*tokens_of(requests[0].view.items), f"a{self.turns}"]
            listed = [token for turn in self.store.listing(self.id) for token in turn.tokens]
            return sorted(sent) == sorted(listed) == sorted(set(sent))
        finally:
            self.store.stop(None)


@pytest.fixture(scope="module")
def newest(codex):
    with closing(CodexTarget(codex)) as target:
        yield target


@pytest.fixture
def store(newest):
    with closing(newest.open()) as store:
        yield store


def last(lines, text):
    return next(line for line in reversed(lines) if text in line)


def renumbered(line, ordinal):
    return re.sub(rb'"ordinal":\d+,', b'"ordinal":%d,' % ordinal if ordinal else b"", line, count=1)


# Ways to break a home


def answer_written_twice(thread):
    thread.edit(lambda lines: [*lines[:-3], lines[-4], *lines[-3:]])
    thread.drop(HISTORY)


def old_item_last(thread):
    thread.edit(lambda lines: [*lines, last(lines, b"AgentMessage")])


def turn_under_used_ordinals(thread):
    old_item_last(thread)
    thread.go_on()


def turn_cut_off(thread):
    thread.edit(lambda lines: lines[: lines.index(last(lines, b"task_started"))])


def turn_cut_off_and_regrown(thread):
    turn_cut_off(thread)
    for _ in range(3):
        thread.go_on()


def lone_surrogate(thread):
    thread.edit(lambda ls: [*ls[:-4], ls[-4].replace(b" hello", rb"\ud83d"), *ls[-3:]])


def torn_character_and_no_index(thread):
    thread.edit(lambda lines: [*lines, b'{"timestamp":"\xe5\x8e'])
    thread.drop(STATE)


def reverted_and_projection_deleted(thread):
    thread.resume()
    thread.store.call(calls.Revert(thread.id, thread.store.listing(thread.id)[-1].id))
    thread.store.stop(None)
    thread.drop(HISTORY)


def parent_moved_away(thread):
    thread.resume()
    parent, thread.id = thread.path, thread.store.call(calls.Fork(thread.id)).thread
    thread.store.stop(None)
    thread.away = parent.rename(thread.home / "away"), parent


def parent_rewritten(thread):
    parent_moved_away(thread)
    lines = thread.away[0].read_bytes().splitlines(keepends=True)
    thread.away[1].write_bytes(b"".join([lines[0], b" " * 4000 + b"\n", *lines[1:]]))


def log_moved_away(thread):
    path = thread.path
    thread.away = path.rename(thread.home / "away"), path


def junk_projection(thread):
    thread.drop(HISTORY)
    (thread.home / HISTORY).write_bytes(b"junk" * 2000)


def edited(change):
    return lambda thread: thread.edit(change)


def changed(database, script):
    return lambda thread: thread.sql(database, script)


# The remedies, as they are printed


def blank_out(thread, found):
    assert "as many spaces" in found["remedy"]
    at = found["line"] - 1
    spaces = lambda line: re.sub(rb"[^\n]", b" ", line)  # noqa: E731
    thread.edit(lambda lines: [*lines[:at], spaces(lines[at]), *lines[at + 1 :]])


def rebuild(thread, found):
    thread.sql(HISTORY, re.search("DELETE.*;", found["remedy"])[0])


def replace_surrogate(thread, found):
    thread.edit(lambda lines: [line.replace(rb"\ud83d", rb"\ufffd") for line in lines])
    rebuild(thread, found)


def move_to_end(thread, found):
    def change(lines):
        highest = max(wire.decode(line).ordinal for line in lines)
        return [*lines, renumbered(lines[found["line"] - 1], highest + 1)]

    thread.edit(change)
    blank_out(thread, found)


def point_row(thread, found):
    thread.sql(STATE, f"UPDATE threads SET rollout_path = '{found['file']}'")


def resume_old_file(thread, found):
    current = thread.path
    point_row(thread, found)
    assert thread.resume()
    thread.store.stop(None)
    point_row(thread, {"file": current})


def put_back(thread, found):
    thread.away[0].rename(thread.away[1])


NO_ORDINAL = edited(lambda lines: [*lines, renumbered(lines[-2], None)])
CURSOR = "UPDATE thread_history_projection_state SET next_rollout_ordinal = 27"
REWORDED = "UPDATE thread_items SET item_json = replace(item_json, '#a1#', '#a9#')"
BREAKAGES = {
    "history-doubled": (answer_written_twice, blank_out),
    "ordinal-rewound": (old_item_last, blank_out),
    "last-ordinal-missing": (NO_ORDINAL, blank_out),
    "invalid-utf8": (torn_character_and_no_index, blank_out),
    "item-hidden": (turn_under_used_ordinals, move_to_end),
    "lone-surrogate": (lone_surrogate, replace_surrogate),
    "projection-ahead": (turn_cut_off, rebuild),
    "row-without-record": (turn_cut_off_and_regrown, rebuild),
    "row-missing": (changed(HISTORY, "DELETE FROM thread_items WHERE rowid = 1"), rebuild),
    "row-differs": (changed(HISTORY, REWORDED), rebuild),
    "cursor-misplaced": (changed(HISTORY, CURSOR), rebuild),
    "reverted-turns-hidden": (reverted_and_projection_deleted, resume_old_file),
    "projection-unreadable": (junk_projection, lambda thread, _: thread.drop(HISTORY)),
    "ancestor-unusable": (parent_moved_away, put_back),
    "cut-misplaced": (parent_rewritten, put_back),
    "row-without-log": (log_moved_away, put_back),
    "path-stale": (
        changed(STATE, "UPDATE threads SET rollout_path = replace(rollout_path, '/2', '/1')"),
        point_row,
    ),
    "no-header": (
        edited(lambda lines: [b"\xef\xbb\xbf", *lines]),
        lambda thread, _: thread.path.write_bytes(thread.path.read_bytes()[3:]),
    ),
}


@pytest.mark.parametrize("code", BREAKAGES)
def test_a_finding_is_real_and_its_remedy_works(store, tmp_path, code):
    thread, (harm, mend) = Thread(store), BREAKAGES[code]
    harm(thread)
    found = next(each for each in audit(thread.home)["findings"] if each["code"] == code)
    shutil.copytree(thread.home, tmp_path / "broken", symlinks=True)
    assert not thread.works()
    shutil.rmtree(thread.home)
    shutil.copytree(tmp_path / "broken", thread.home, symlinks=True)
    mend(thread, found)
    assert thread.works()
    assert codes(audit(thread.home)) == []


def test_a_legacy_log_torn_in_a_character_resumes_once_the_line_is_blank(store):
    thread = Thread(store, legacy=True)
    thread.edit(lambda lines: [*lines, b'{"timestamp":"\xe5\x8e'])
    (found,) = audit(thread.home)["findings"]
    assert (found["code"], thread.resume()) == ("invalid-utf8", False)
    blank_out(thread, found)
    assert thread.works()


@pytest.mark.parametrize(("release", "found"), [("0.146.1", []), ("0.147.0", ["row-differs"])])
def test_an_items_time_is_compared_if_its_release_keeps_it(store, release, found):
    thread = Thread(store)
    header = f'"cli_version":"{release}"'.encode()
    thread.edit(lambda ls: [re.sub(rb'"cli_version":".*?"', header, ls[0]), *ls[1:]])
    thread.sql(HISTORY, "UPDATE thread_items SET created_at_ms = 5")
    assert codes(audit(thread.home)) == found


def test_a_resume_writes_a_missing_row_and_catches_a_projection_up(store):
    thread = Thread(store)
    thread.sql(STATE, "DELETE FROM threads")
    thread.drop(HISTORY)
    report = audit(thread.home)
    assert (codes(report), codes(report, "notes")) == (["log-without-row"], ["projection-behind"])
    assert thread.works()
    report = audit(thread.home)
    assert report["findings"] == report["notes"] == []


def test_the_ordinal_freeze_is_found_cut_to_a_case_and_mended(codex_0_153, codex, store, tmp_path):
    with closing(CodexTarget(codex_0_153)) as old, closing(old.open()) as old_store:
        thread = Thread(old_store)
        thread.resume()
        thread.turn(calls.Strike("kill", "model.respond#2"), tools=1, floats=True)
        assert "resume-will-freeze" in codes(audit(thread.home), "notes")
        thread.go_on()
        assert codes(audit(thread.home)) == ["projection-frozen"]
        cases.write_case(run.audit(thread.home), tmp_path / "case.json")
        old_store.installation = store.installation
        assert thread.resume()
        assert len(thread.store.listing(thread.id)) == 4
        thread.store.stop(None)
        assert codes(audit(thread.home)) == []
    assert len(json.loads((tmp_path / "case.json").read_text())["steps"]) <= 4
    broken = api.replay(tmp_path / "case.json", f"codex:{codex_0_153}")
    assert [each.invariant for each in broken.violations] == ["listing-as-told"]
    assert api.replay(tmp_path / "case.json", f"codex:{codex}").exit_code == 0


def busy(thread):
    store = thread.store
    thread.resume()
    for options in (
        {"tools": 2, "answer": "cjk", "floats": True, "phase": "final_answer"},
        {"prompt": None},
        {"overflow": "tool", "cwd": "/work/b"},
        {"ending": "failed"},
        {"ending": "interrupted"},
    ):
        thread.turn(**options)
    store.call(calls.Revert(thread.id, store.listing(thread.id)[-1].id))
    thread.turn()
    archived = store.call(calls.Fork(thread.id)).thread
    store.connected().request("thread/archive", {"threadId": archived})
    thread.id = store.call(calls.Fork(thread.id)).thread
    thread.turn()


def test_a_sound_home_has_no_finding_even_while_codex_writes(store):
    thread, reports = Thread(store), []
    with ThreadPoolExecutor() as pool:
        writer = pool.submit(busy, thread)
        while not writer.done():
            reports.append(audit(thread.home))
        writer.result()
    store.stop(None)
    before = contents(thread.home)
    final = audit(thread.home)
    assert contents(thread.home) == before
    assert [codes(each) for each in reports] == [[]] * len(reports)
    assert (final["findings"], final["notes"], len(final["threads"])) == ([], [], 3)
    history = json.loads(reading.reconstruct(thread.path)[0])["history"]
    thread.resume()
    assert tokens_of(map(item_of, history)) == tokens_of(thread.turn().requests[0].view.items)[:-1]


def test_a_copied_home_is_audited_by_its_own_files(store, tmp_path):
    thread = Thread(store)
    shutil.copytree(thread.home, tmp_path / "copy", symlinks=True)
    turn_cut_off(thread)
    report = audit(tmp_path / "copy")
    assert (codes(report), codes(report, "notes")) == ([], ["home-moved"])


def test_the_model_has_the_rows_that_codex_has_after_any_order_of_events(store):
    thread, pick = Thread(store), Random(0).choice

    def event(number):
        turn = {"thread_id": thread.id, "turn_id": f"t{number // 10 - pick([0, 0, 0, 1])}"}
        times = {"started_at": pick([None, number]), "duration_ms": pick([None, number])}
        user = {"type": "UserMessage", "content": [{"type": "text", "text": f"u{number}"}]}
        answer = {"type": "AgentMessage", "content": [{"type": "Text", "text": f"a{number}"}]}
        answer["phase"] = pick([None, "commentary", "final_answer"])
        item = pick([user, answer, answer])
        item["id"] = item["type"] + pick("abc")
        return pick(
            [
                ("task_started", turn | times),
                ("task_complete", turn | times | {"error": pick([None, {"message": "m"}])}),
                ("turn_aborted", turn | times | {"reason": "interrupted"}),
                *[("item_completed", turn | {"item": item})] * 4,
            ]
        )

    thread.edit(lambda ls: ls + [wire.encode(*event(n), n, 0) for n in range(len(ls), 1000)])
    thread.resume()
    report = audit(thread.home)
    assert codes(report) == []
    assert report["threads"][0]["rows_compared"] > 400


SECOND = {"secs": 1, "nanos": 5_000_000}
ITEMS = {
    "Plan": {"text": "p"},
    "Reasoning": {"summary_text": ["a"], "raw_content": ["b"]},
    "WebSearch": {"query": "q", "action": {"type": "search", "query": "q"}},
    "ImageView": {"path": "file:///a%20b"},
    "Extension": {"kind": "clock.sleep", "durationMs": 4},
    "UserMessage": {
        "client_id": "c",
        "content": [{"type": "image", "image_url": "data:x"}, {"type": "text", "text": "x"}],
    },
    "CommandExecution": {
        **{"command": ["bash", "-lc", "cat x"], "cwd": "file:///a", "duration": SECOND},
        "parsed_cmd": [{"type": "read", "cmd": "cat x", "name": "x", "path": "x"}],
        **{"source": "unified_exec_startup", "status": "completed", "aggregated_output": "a"},
    },
    "FileChange": {
        "changes": {
            "/b": {"type": "update", "unified_diff": "d", "move_path": "/c"},
            "/a": {"type": "add", "content": "x"},
        }
    },
    "McpToolCall": {"server": "s", "tool": "t", "arguments": {"a_b": 1}, "status": "completed"}
    | {"result": {"content": []}, "duration": SECOND},
    "EnteredReviewMode": {"target": {"type": "uncommittedChanges"}, "user_facing_hint": "h"},
    "ExitedReviewMode": {},
    "SubAgentActivity": {"kind": "started", "agent_thread_id": OTHER, "agent_path": "/root/a"},
    "ImageGeneration": {"status": "completed", "revised_prompt": "p", "result": "r"},
}


@pytest.mark.parametrize("binary", ["codex", "codex_0_153", "codex_0_177"])
def test_project_stores_the_rows_that_codex_does(request, tmp_path, binary):
    with closing(CodexTarget(request.getfixturevalue(binary))) as t, closing(t.open()) as store:
        thread = Thread(store)
        place = {"thread_id": thread.id, "turn_id": "t", "started_at_ms": 5}
        items = [place | {"item": {"type": k, "id": k} | fields} for k, fields in ITEMS.items()]
        error = {"message": "m", "codex_error_info": "context_window_exceeded"}
        events = [("item_completed", item) for item in items]
        events.append(("task_complete", {"turn_id": "t", "error": error}))
        thread.edit(lambda ls: ls + [wire.encode(*e, n, 0) for n, e in enumerate(events, len(ls))])
        thread.resume()
        thread.turn(tools=1, overflow="tool")
        store.stop(None)
        assert codes(audit(thread.home)) == []
        reading.project(thread.path, tmp_path / "ours", "strict")
        for table in ("thread_turns", "thread_items", "thread_history_projection_state"):
            ours, theirs = (stored(db, table) for db in (tmp_path / "ours", thread.home / HISTORY))
            assert ours == [{name: row[name] for name in ours[0]} for row in theirs]


def stored(database, table):
    with closing(sqlite3.connect(database)) as db:
        db.row_factory = sqlite3.Row
        rows = [dict(row) for row in db.execute(f"SELECT * FROM {table}")]
    for row in rows:
        row |= {name: json.loads(text) for name, text in row.items() if "json" in name and text}
    return sorted(rows, key=lambda row: row.get("rollout_ordinal"))
