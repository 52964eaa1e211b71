from rollcheck.model.calls import ListedTurn, Outcome, Profile
from rollcheck.model.conversation import State, Thread, may_list
from rollcheck.model.script import Script


def thread_after(*outcomes, survives=("kill",)):
    thread = Thread(
        "t", Profile("p", features=frozenset({"listing"}), survives=survives), False, [State()]
    )
    for number, outcome in enumerate(outcomes, 1):
        list(thread.converse(Script(number), outcome._replace(turn=f"t{number}")))
        if outcome.status == "ok" and outcome.saved:
            thread.acknowledge()
    return thread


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
    thread.observe(("u1", "a1", "u2", "a2"), None)
    thread.stop("kill")
    assert "u1 a1" in histories(thread)
    thread.observe(("u1", "a1", "u2"), None)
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
    thread.observe(("u1", "a1", "u2"), None)
    first = ListedTurn("t1", "completed", ("u1", "a1"))

    def allowed(*listing):
        return any(may_list(state.turns, listing) for state in thread.live)

    assert allowed(first)
    assert allowed(first, ListedTurn("t2", "interrupted", ("u2", "a2")))
    assert not allowed(first, ListedTurn("t2", "completed", ("u2", "a2")))
    assert not allowed(ListedTurn("t2", "interrupted", ("u2",)))
