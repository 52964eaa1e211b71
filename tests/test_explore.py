import pytest

from rollcheck import api


@pytest.mark.parametrize(
    ("bound", "states", "crash_states"),
    [
        ({"depth": 3, "max_faults": 0}, [6, 36, 300], 0),
        ({"depth": 1}, [277], 140),
        ({"depth": 2, "faults": ["crash", "duplicate", "short-write"]}, [117, 1103], 704),
    ],
)
def test_the_state_counts_of_small_bounds(bound, states, crash_states):
    result = api.explore(**bound)
    assert (result.verdict, result.states, result.crash_states) == ("held", states, crash_states)


def test_the_counterexample_is_a_shortest_one():
    result = api.explore("mutant:rollback-ignored", depth=5, max_faults=0, shrink=False)
    assert len(result.states) == 3
    assert result.violations[0].story == ["start(legacy)", "turn", "revert"]


def test_crash_points_are_covered():
    result = api.explore("mutant:summary-recorded-as-answer", depth=1, faults=["crash"])
    assert {violation.invariant for violation in result.violations} == {"crash-atomic"}
