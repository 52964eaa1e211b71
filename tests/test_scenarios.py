import json
from contextlib import suppress
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollcheck.model.errors import HarnessError
from rollcheck.model.step import STEPS
from rollcheck.stateful_tests import scenario
from rollcheck.stateful_tests.choosing.chooser import Swarm, every
from rollcheck.stateful_tests.choosing.menu import Menu
from rollcheck.targets import load_target

MENU = Menu(load_target("reference"))
WORDS = st.sampled_from(["step", "steps", "during", "at", "cut", "thread", "behaviours", *STEPS])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
)


def test_the_enumerator_follows_picks_that_depend_on_earlier_ones():
    def build(chooser):
        size = chooser.pick("size", (1, 2), rare=(9,))
        return size, chooser.pick("index", range(size))

    assert list(every(build)) == [(1, 0), (2, 0), (2, 1)]


@given(st.integers())
def test_any_generated_scenario_reads_back_the_same(seed):
    chooser = Swarm(Random(seed))
    steps = [MENU.choose(kind, chooser) for kind in MENU.kinds]
    assert scenario.from_json(json.loads(scenario.dumps(steps))) == steps


@given(st.sampled_from(list(STEPS)), st.dictionaries(WORDS, JSON, max_size=2), JSON)
def test_any_json_is_a_scenario_or_a_clear_error(name, arguments, anything):
    for document in (anything, {"steps": [{"step": name} | arguments]}):
        with suppress(HarnessError):
            assert all(step.name in STEPS for step in scenario.from_json(document))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            '{"steps": [{"step": "turn"}, {"step": "trun"}]}',
            "step 2: unknown step 'trun'; did you mean 'turn'",
        ),
        ('{"steps": [{"step": "blank-line"}]}', "If it is a plugin's, --plugin is missing"),
        ('{"steps": [{"step": "turn", "tols": 1}]}', "step 1 (turn): unknown argument 'tols'"),
        ('{"steps": [{"step": "turn", "prompt": "CJK"}]}', 'prompt: "CJK" is not one of'),
        ('{"steps": [{"step": "revert", "turns": true}]}', "turns: expected a number from 1"),
        ('{"steps": [{"step": "crash", "at": "log.apend"}]}', "'log.apend' is no await point"),
        ('{"steps": [{"step": "crash", "at": "log.append:compactd"}]}', "did you mean 'compacted'"),
        (
            '{"steps": [{"step": "crash", "during": {"step": "x"}}]}',
            "step 1 (crash), during: unknown",
        ),
        ('{"steps": [{"step": "turn"}\n{"step": "turn"}]}', "line 2"),
        ('{"steps": [], "steps": []}', "twice"),
        ('{"version": 2, "steps": []}', "reads version 1, not 2"),
        ("[" * 100_000, "not JSON"),
    ],
)
def test_a_typo_is_named_with_its_place(tmp_path, text, cause):
    path = tmp_path / "case.json"
    path.write_text(text)
    with pytest.raises(HarnessError, match=r"case\.json") as caught:
        scenario.load(path)
    assert cause in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    original = scenario.SAVED / "three-compactions.json"
    (tmp_path / "case.json").write_text(original.read_text(), encoding, newline="\r\n")
    assert scenario.load(tmp_path / "case.json") == scenario.load(original)


def test_a_fault_that_never_struck_is_no_pass(cli, tmp_path):
    step = {"step": "cancel", "at": "log.append:compacted", "during": {"step": "turn"}}
    (tmp_path / "case.json").write_text(json.dumps({"steps": [step]}))
    done = cli("replay", "case.json")
    assert "step 1 never reached log.append:compacted" in done.stdout


def test_several_files_replay_to_one_verdict(cli, tmp_path):
    (tmp_path / "a.json").write_text('{"steps": [{"step": "turn"}, {"step": "compact"}]}')
    (tmp_path / "b.json").write_text('{"steps": [{"step": "turn"}]}')
    assert cli("replay", "a.json", "b.json").returncode == 0
    done = cli("replay", "a.json", "b.json", "mutant:checkpoint-not-written", "--out", "out")
    assert (done.returncode, "1 of 2 scenarios held" in done.stdout) == (1, True)
    result = json.loads((tmp_path / "out/result.json").read_text())
    assert (result["verdict"], result["scenarios"]) == ("violated", 2)
    assert "absent.json: No such file" in cli("replay", "a.json", "absent.json").stderr
    assert "unknown target" in cli("replay", "a.json", "comand:store c.json").stderr
