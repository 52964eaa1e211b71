"""What the runner demands, credits and blames, on the reference and its mutants."""

import json
import sqlite3
from contextlib import closing

import pytest

from rollcheck import api
from rollcheck.faults import damage
from rollcheck.faults.deaths import Crash, Kill, PowerLoss, Sweep
from rollcheck.faults.edits import TornTail
from rollcheck.faults.errors import IoError
from rollcheck.faults.lines import seam
from rollcheck.faults.mutants import MUTANTS
from rollcheck.faults.mutants.registry import store_with
from rollcheck.faults.rivals import Race
from rollcheck.impl import wire
from rollcheck.impl.logs import Logs
from rollcheck.impl.projector import Projector
from rollcheck.impl.writer import Writer
from rollcheck.model.calls import END
from rollcheck.model.errors import HarnessError
from rollcheck.stateful_tests import scenario
from rollcheck.stateful_tests.choosing.menu import Menu
from rollcheck.stateful_tests.operations import Fork, Restart, Start, Turn
from rollcheck.stateful_tests.running.checker import Coverage
from rollcheck.stateful_tests.running.execution import Execution, execute
from rollcheck.targets.reference import ReferenceTarget

REFERENCE = ReferenceTarget("reference")


def judged(*steps):
    coverage = Coverage(REFERENCE.claims)
    assert execute(REFERENCE, steps, coverage) is None
    return coverage


def replayed(tmp_path, target, *steps):
    (tmp_path / "case.json").write_text(scenario.dumps(steps))
    return api.replay(tmp_path / "case.json", target)


def test_an_invariant_is_credited_only_to_faults_that_came_before():
    coverage = judged(Turn(), Turn(), Fork(), Kill())
    assert coverage.faults_under("fork-inherits") == {"none": 1}
    assert "kill" in judged(Turn(), Kill(), Fork()).faults_under("fork-inherits")


def test_a_race_counts_only_if_a_rival_ran():
    assert judged(Turn(), Race(Turn())).steps["race"] == 1
    assert judged(Race(Start())).steps["race"] == 0
    assert judged(Start(legacy=True), Race(Turn())).steps["race"] == 0


def test_every_image_of_a_first_start_is_followed_by_a_thread_that_works():
    coverage = judged(Sweep(Start()))
    assert coverage.invariants["resume-equals-live"] >= coverage.crash_states > 3


def test_the_first_recovery_of_an_image_is_judged_in_full():
    target = ReferenceTarget("mutant", MUTANTS["resume-leaves-projection-behind"].store)
    assert execute(target, [Turn(), Sweep(Turn())]).invariant == "projection-catches-up"


def test_the_same_bytes_are_checked_again_once_the_model_demands_more():
    kept = []
    select = lambda states: kept.extend(states) or []  # noqa: E731
    with closing(Execution(REFERENCE.open(), Coverage(REFERENCE.claims), select)) as execution:
        execution.run(Turn(), Sweep(Restart()), Sweep(Restart()))
        assert len({each.state for each in kept}) == 2  # Before the reply, and after it.
        execution.model.followed[0].established = False
        execution.run(Sweep(Restart()))
    assert len({each.crash.state for each in kept}) == 2
    assert len({each.state for each in kept}) == 4


def test_a_death_at_the_end_is_reached(tmp_path):
    result = replayed(tmp_path, "reference", PowerLoss(Turn(), END))
    assert (result.skipped, result.points) == ([], {"power-loss end": 1})


def test_a_violation_blames_the_faults_that_struck_and_no_other(tmp_path):
    missed = Crash(Turn(), "model.summarise")
    steps = Start(legacy=True), Race(Turn()), missed
    [violation] = replayed(tmp_path, "mutant:never-synced", *steps).violations
    assert violation.faults == ["kill", "power-loss"]  # The last is the closing recovery's.


def test_a_violation_lists_what_its_scenario_breaks_later(tmp_path):
    steps = Turn(), TornTail(), Turn()
    [violation] = replayed(tmp_path, "mutant:tail-not-terminated", *steps).violations
    assert {violation.invariant, *violation.also} >= {"records-on-fresh-lines", "listing-as-told"}


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
def test_a_record_that_is_glued_on_is_found_however_it_starts(separators):
    record = {
        "type": "response_item",
        "payload": {"type": "other"},
        "timestamp": "2027-01-01T00:00Z",
    }
    line = json.dumps(record, separators=separators).encode()
    assert (seam(line[:30] + line), seam(line[:-1])) == (30, None)


def test_a_store_that_changes_a_record_in_place_spoils_no_other():
    class Defacing(Logs):
        async def header(self, name):
            header = await super().header(name)
            header["history_mode"] = "defaced"
            return header

    assert execute(ReferenceTarget("mutant", store_with(Defacing)), [Turn()])
    assert execute(REFERENCE, [Turn()]) is None


def test_a_failed_sync_must_be_followed_by_a_write():
    class Retrying(Logs):
        async def sync(self, name):
            await self.disk.sync(name)

    last = Menu(REFERENCE).points(Turn())["log.sync"] - 1  # The projector's comes after it.
    steps = [Turn(), Turn(), IoError(Turn(), f"log.sync#{last}")]
    assert "power-loss" in execute(ReferenceTarget("mutant", store_with(Retrying)), steps).faults
    assert execute(REFERENCE, steps) is None


@pytest.mark.parametrize("junk", ["{", "7", None])
def test_a_row_that_holds_no_item_is_a_violation(junk):
    class Garbling(Projector):
        async def catch_up(self):
            await super().catch_up()
            garble = "UPDATE thread_items SET item_json = coalesce(?, zeroblob(1))"
            await self.database.transact(lambda db: sqlite3.Connection.execute(db, garble, [junk]))

    failure = execute(ReferenceTarget("mutant", store_with(Garbling)), [Turn()])
    assert "rows-equal-log" in failure.broken


@pytest.mark.parametrize("error", [HarnessError("a stray line"), KeyboardInterrupt()])
def test_what_ends_a_check_inside_a_rule_is_not_hidden_by_hypothesis(monkeypatch, error):
    """It strikes after choices that an earlier scenario went on from."""
    run = Execution.run

    def failing(execution, *steps):
        if execution.checker.coverage.steps_run > 20 and not execution.checker.steps:
            raise error
        run(execution, *steps)

    monkeypatch.setattr(Execution, "run", failing)
    for seed in range(5):
        with pytest.raises(type(error)):
            api.check(generated_only=True, faults=["kill"], seed=seed)


@pytest.mark.parametrize("retries", [True, False])
def test_no_fault_excuses_an_endless_loop_or_a_slip(retries):
    class Careless(Writer):
        async def write(self, line):
            while True:
                try:
                    return await super().write(line)
                except OSError as error:
                    if not retries:
                        return error.number

    steps = [Turn(), IoError(Turn(), "log.append", lasting=True)]
    failure = execute(ReferenceTarget("mutant", store_with(Careless)), steps)
    assert (failure.invariant, failure.died) == ("operations-succeed", True)


def test_a_failed_read_is_reported_whichever_invariants_were_asked_for():
    class Unlisted(ReferenceTarget):
        def open(self):
            store = super().open()
            store.threads = lambda: store.history("no such thread")
            return store

    coverage = Coverage(REFERENCE.claims, ["threads-listed"])
    assert execute(Unlisted("mutant"), [Turn()], coverage).invariant == "operations-succeed"


def test_an_item_with_an_image_can_be_duplicated():
    item = {"type": "UserMessage", "id": "i", "content": [{"type": "image", "image_url": "x"}]}
    header = wire.encode("task_started", {"turn_id": "t"}, 0, 0)
    event = {"thread_id": "h", "turn_id": "t", "item": item}
    log = header + wire.encode("item_completed", event, 1, 0)
    assert damage.with_duplicate(log, "item_completed", 0, repeated=True).count(b"image_url") == 2
