"""The rules of a checkpoint's install on the real Codex: each holds, and fails once doctored."""

from contextlib import closing
from copy import deepcopy

import pytest

from rollcheck.model.calls import Converse
from rollcheck.model.codex.observations import CheckpointSeen, InstallSeen, LogGrew, TurnSeen
from rollcheck.model.codex.records import message
from rollcheck.model.invariants import INVARIANTS
from rollcheck.model.observations import Called, ThreadsSeen
from rollcheck.model.script import Item
from rollcheck.stateful_tests import scenario
from rollcheck.stateful_tests.operations import Compact, Fork, LongTurn, Start, Turn
from rollcheck.stateful_tests.running.checker import Checker
from rollcheck.stateful_tests.running.execution import execute
from rollcheck.targets.codex.target import LACKING, CodexTarget

STEPS = [Turn(), Compact(), Turn(overflow="tool"), Turn(cwd="/work/b"), Fork(), Fork()]


@pytest.fixture(scope="module")
def target(codex):
    with closing(CodexTarget(codex)) as target:
        yield target


def observe(target, steps):
    """All that the invariants were shown in a scenario that held."""
    shown, check = [], Checker.check

    def spy(checker, seen):
        shown.append(deepcopy(seen))
        check(checker, seen)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checker, "check", spy)
        assert execute(target, steps) is None
    return shown


@pytest.fixture(scope="module", params=["local", "remote"])
def shown(request, target):
    return observe(target, [Start(remote=request.param == "remote"), *STEPS])


def after(seen, **changes):
    old, new = seen.logged
    return seen._replace(logged=(old, new._replace(**changes)))


def history(change):
    return lambda seen: after(seen, history=change(seen.logged[1].history))


def window(**changes):
    return lambda seen: after(seen, window=seen.logged[1].window._replace(**changes))


def usage(which, tokens):
    def doctor(seen):
        counts = {f"{which}_token_usage": {"total_tokens": tokens}}
        return after(seen, tokens=seen.logged[1].tokens | counts)

    return doctor


def checkpoint(**changes):
    return lambda seen: seen._replace(checkpoint=seen.checkpoint | changes)


def stored(change):
    def doctor(seen):
        items = change(seen.checkpoint["replacement_history"])
        return checkpoint(replacement_history=items)(seen)

    return doctor


def leaked(seen):
    items = (*seen.view.items, Item("assistant", "the summary"))
    return seen._replace(view=seen.view._replace(items=items))


def records(change):
    return lambda seen: seen._replace(records=change(seen.records))


def without(kind):
    return records(lambda found: [record for record in found if record.kind != kind])


def patched(found):
    return [found[0], found[1]._replace(payload=found[1].payload | {"full": False}), *found[2:]]


def events(change):
    def doctor(seen):
        changed = tuple(change(seen.outcome.events))
        return seen._replace(outcome=seen.outcome._replace(events=changed))

    return doctor


def unsaid(name):
    return events(lambda found: (event for event in found if event.name != name))


def renamed(found):
    return (
        each._replace(item_id="other") if each.name == "item_started" else each for each in found
    )


def headless(seen):
    (line, header), *rest = seen.lines
    return seen._replace(lines=[(line, header._replace(payload={})), *rest])


def uncounted(seen):
    return seen._replace(states=(seen.states[0], seen.states[1]._replace(tokens={"lost": 1})))


def told_again(seen):
    context = message("user", "<environment_context></environment_context>")
    again = seen.records[0]._replace(kind="response_item", payload=context)
    return seen._replace(records=[again, *seen.records])


def timeless(found):
    return [*found[:-1], found[-1]._replace(payload=found[-1].payload | {"duration_ms": 10**6})]


DOCTORED = [
    ("checkpoint-equals-live", CheckpointSeen, lambda seen: seen._replace(checkpoint={})),
    ("checkpoint-equals-live", CheckpointSeen, checkpoint(window_number=9)),
    ("checkpoint-equals-live", CheckpointSeen, checkpoint(window_id="other")),
    ("checkpoint-equals-live", CheckpointSeen, stored(lambda items: items[:-1])),
    ("checkpoint-equals-live", CheckpointSeen, stored(lambda old: [i | {"id": "x"} for i in old])),
    ("checkpoint-equals-live", CheckpointSeen, leaked),
    ("replacement-shape", InstallSeen, history(lambda items: items[1:])),
    ("replacement-shape", InstallSeen, history(lambda items: items[::-1])),
    ("replacement-shape", InstallSeen, lambda seen: seen._replace(turn_id="t", summary="s")),
    ("baselines-follow-checkpoint", InstallSeen, without("world_state")),
    ("baselines-follow-checkpoint", InstallSeen, without("turn_context")),
    ("baselines-follow-checkpoint", InstallSeen, records(patched)),
    ("window-chain", InstallSeen, window(number=9)),
    ("window-chain", InstallSeen, window(first="other")),
    ("window-chain", InstallSeen, window(previous=None)),
    ("tokens-recomputed", InstallSeen, usage("last", 10)),
    ("tokens-recomputed", InstallSeen, usage("total", 0)),
    ("tokens-recomputed", InstallSeen, history(lambda items: items[:-1])),
    ("compaction-events-ordered", Called, events(reversed)),
    ("compaction-events-ordered", Called, events(renamed)),
    ("compaction-events-ordered", Called, unsaid("token_count")),
    ("session-start-queued", Called, unsaid("hook:session_start:compact")),
    ("threads-listed", ThreadsSeen, lambda seen: seen._replace(listed=seen.listed[:-1])),
    ("header-well-formed", LogGrew, headless),
    ("records-well-formed", TurnSeen, records(timeless)),
    ("turn-is-recorded", TurnSeen, without("item_completed")),
    ("usage-adds-up", TurnSeen, uncounted),
    ("context-sent-once", TurnSeen, told_again),
]


@pytest.mark.parametrize(("name", "kind", "doctor"), DOCTORED)
def test_a_rule_holds_and_fails_once_what_codex_showed_is_doctored(shown, name, kind, doctor):
    check = INVARIANTS[name].check
    judged = [seen for seen in shown if type(seen) is kind and check(seen)]
    assert judged
    for seen in judged:
        expected, observed = check(doctor(seen))
        assert expected != observed


def test_only_a_remote_thread_and_its_forks_ask_the_provider(target):
    steps = [Start(remote=True), Turn(), Compact(), Fork(), Compact(), Start(), Turn(), Compact()]
    calls = [seen for seen in observe(target, steps) if type(seen) is Called]
    asked = (r for seen in calls if isinstance(seen.call, Converse) for r in seen.outcome.requests)
    assert [each.sent.remote for each in asked if each.kind == "summary"] == [True, True, False]


@pytest.mark.parametrize(("remote", "kept"), [(False, 1), (True, 4)])
def test_each_kind_of_compaction_has_its_budget(target, remote, kept):
    steps = [Start(remote=remote), Turn(), *[LongTurn()] * 4, Compact(), Compact()]
    installs = [seen for seen in observe(target, steps) if type(seen) is InstallSeen]
    assert [len(seen.logged[1].history) - 2 for seen in installs] == [kept, kept]


@pytest.mark.parametrize("remote", [False, True])
def test_an_older_release_is_held_to_its_own_rules(codex_0_153, remote):
    with closing(CodexTarget(codex_0_153)) as old:
        seen = observe(old, [Start(remote=remote), *STEPS[:3]])
    assert [each.mid_turn for each in seen if type(each) is InstallSeen] == [False, True]


def test_a_fork_chains_from_a_window_that_it_never_logged(target):
    steps = scenario.load(scenario.SAVED / "window-of-a-fork.json")
    assert list(execute(target, steps).broken) == ["window-chain"]


def test_the_catalogue_has_a_reason_for_all_that_codex_lacks(target):
    needed = {capability for each in INVARIANTS.values() for capability in each.needs}
    assert needed - target.claims.capabilities == set(LACKING)
