from itertools import compress

from hypothesis import given
from hypothesis import strategies as st

from rollcheck.faults.errors import Cancel
from rollcheck.model.calls import ListedTurn, Outcome, Request, View
from rollcheck.model.claims import Claims
from rollcheck.model.conversation import STATES_MAX, Thread
from rollcheck.model.records import contrasted
from rollcheck.model.retention import LOCAL, Unseen
from rollcheck.model.script import ROLES, Item, Script
from rollcheck.model.states import State, may_list
from rollcheck.model.turns import Turning
from rollcheck.stateful_tests.operations import Turn
from rollcheck.stateful_tests.running.execution import rehearse
from rollcheck.targets import load_target


def thread_after(*outcomes, survives=("kill",)):
    thread = Thread(
        "t", Claims("p", capabilities=frozenset({"listing"}), survives=survives), False, [State()]
    )
    for number, outcome in enumerate(outcomes, 1):
        Turning(thread, Script(number), outcome._replace(turn=f"t{number}")).apply()
        if outcome.status == "ok" and outcome.saved:
            thread.acknowledge()
    return thread


def show(thread, *tokens):
    thread.show(View(tuple(Item(ROLES[token[0]], f"#{token}#") for token in tokens)), "read")


def histories(thread):
    return {" ".join(state.history) for state in thread.live}


SAVED = Outcome("ok", ending="completed")
UNSAVED = SAVED._replace(saved=False)


def test_an_unsaved_turn_may_survive_to_any_prefix():
    thread = thread_after(SAVED, UNSAVED)
    assert histories(thread) == {"u1 a1 u2 a2"}
    thread.stop("kill")
    assert histories(thread) == {"u1 a1", "u1 a1 u2", "u1 a1 u2 a2"}


def test_a_live_view_sets_no_floor_and_a_resume_does():
    thread = thread_after(SAVED, UNSAVED)
    show(thread, "u1", "a1", "u2", "a2")
    thread.stop("kill")
    assert "u1 a1" in histories(thread)
    show(thread, "u1", "a1", "u2")
    thread.stop("kill")
    assert histories(thread) == {"u1 a1 u2"}


def test_an_acknowledgement_is_good_only_against_what_the_target_survives():
    for survives, allowed in [
        (("kill",), {"", "u1", "u1 a1"}),
        (("kill", "power-loss"), {"u1 a1"}),
    ]:
        thread = thread_after(SAVED, survives=survives)
        thread.stop("power-loss")
        assert histories(thread) == allowed


def test_a_listing_may_cut_a_turn_elsewhere_but_not_show_a_lost_one_as_completed():
    thread = thread_after(SAVED, Outcome("died", struck=True))
    thread.stop("kill")
    show(thread, "u1", "a1", "u2")
    first = ListedTurn("t1", "completed", ("u1", "a1"))

    def allowed(*listing):
        return any(may_list(state.turns, listing) for state in thread.live)

    assert allowed(first)
    assert allowed(first, ListedTurn("t2", "interrupted", ("u2", "a2")))
    assert not allowed(first, ListedTurn("t2", "completed", ("u2", "a2")))
    assert not allowed(ListedTurn("t2", "interrupted", ("u2",)))


def test_a_turn_that_failed_may_keep_any_prefix_even_of_what_the_model_was_sent():
    thread = thread_after(SAVED)
    sent = Request("turn", View(()))
    turning = Turning(thread, Script(2), Outcome("error", requests=(sent,), struck=True))
    turning.apply(lambda request: show(thread, "u1", "a1", "u2"))
    assert histories(thread) == {"u1 a1", "u1 a1 u2", "u1 a1 u2 a2"}


def test_a_forfeit_thread_only_has_to_keep_what_it_has_shown_since():
    thread = thread_after(SAVED, SAVED)
    thread.stop("power-loss")
    assert not thread.contradicts(("a2",))
    show(thread, "u1", "a1")
    Turning(thread, Script(3), SAVED).apply()
    assert not thread.contradicts(("u1", "a1"))
    assert thread.contradicts(("u3", "a3"))


OLD = ("s1.0", "u2", "a2", "u3", "a3")
SOME = st.lists(st.booleans(), min_size=5, max_size=5).map(lambda keep: tuple(compress(OLD, keep)))


@given(SOME, SOME, st.integers(0, 5))
def test_a_free_compaction_may_keep_any_messages_but_remove_only_what_it_read(kept, read, place):
    unseen = Unseen(OLD, {"s4.0": read}, optional=False)
    shown = (*kept[:place], "s4.0", *kept[place:])
    assert unseen.expected(shown, None, {}, LOCAL) == shown
    assert set(unseen.uncovered(shown)) == set(OLD) - set(kept) - set(read)
    wrong = [kept, (*shown, "s4.0"), (*shown, "u9"), (*shown, *kept[:1]), ("s4.0", *kept[::-1])]
    for each in wrong[: 3 + min(len(kept), 2)]:
        assert unseen.expected(each, None, {}, LOCAL) != each


def test_a_summary_stands_for_those_that_it_was_made_from():
    unseen = Unseen(OLD, {"s4.0": OLD[:3], "s4.1": ("s4.0", *OLD[3:])}, optional=False)
    assert (unseen.uncovered(("s4.1",)), unseen.uncovered(("s4.0",))) == ([], ["u3", "a3"])


@given(st.integers(0, 500), st.integers(0, 500))
def test_a_difference_shows_wherever_it_is_in_a_long_value(before, after):
    start, end = ["u1"] * before, ["a1"] * after
    expected, observed = contrasted([*start, "u2", *end], [*start, *end])
    assert ("u2" in expected, "u2" in observed, len(expected) <= 60) == (True, False, True)
    expected, observed = contrasted(f"{'x' * before}y{'z' * after}", "x" * before + "z" * after)
    assert ("y" in expected, "y" in observed) == (True, False)


def test_a_row_of_doubtful_turns_does_not_multiply_the_states_without_end():
    doubtful = Cancel(Turn(prompt="number", tools=1), "log.append#2")
    execution = rehearse(load_target("reference"), [Turn(), *[doubtful] * 40])
    assert len(execution.model.pick(0).live) <= STATES_MAX
