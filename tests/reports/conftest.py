import copy
import json

import pytest
from attrs import evolve

from rollcheck import api
from rollcheck.model import calls
from rollcheck.reports.files import CONVERTER
from rollcheck.stateful_tests import scenario
from rollcheck.stateful_tests.drivers.replay import replay
from rollcheck.stateful_tests.run import Options, Run
from rollcheck.targets.reference import ReferenceTarget

TORN = [
    {"step": "crash", "at": "log.append:item_completed", "cut": "half", "during": {"step": "turn"}}
]
HOSTILE = (
    "</code></pre></title><script>window.ran=1</script><img src=x onerror='window.ran=1'>\"'&amp;"
    "]]><!-- {{7*7}} `x` ```\n# heading\r\n[link](x) | *stress* @name"
    "\x1b[2J\x1b]0;title\x07\x00\x08\x9b31m\u202e\u2028\uffff\ud83d"
)


@pytest.fixture(scope="session")
def replayed(tmp_path_factory):
    def run(steps, target):
        path = tmp_path_factory.mktemp("scenario") / "scenario.json"
        path.write_text(json.dumps({"steps": steps}))
        return api.replay(path, target)

    return run


@pytest.fixture
def torn(replayed):
    """A store appends to a torn line, and its projection sticks there."""
    return replayed(TORN, "mutant:tail-not-terminated")


@pytest.fixture
def sound(replayed):
    """The same scenario on the reference."""
    return replayed(TORN, "reference")


@pytest.fixture
def crowded(torn):
    """200 violations with causes of their own."""
    (violation,) = torn.violations
    copies = [evolve(violation, cause=[f"case-{n}."], facts=[f"case-{n}."]) for n in range(200)]
    return evolve(torn, violations=copies)


@pytest.fixture
def hostile_target(tmp_path):
    """The result of a run whose target has HOSTILE in its name, version, error and stderr."""

    class Hostile(ReferenceTarget):
        def open(self):
            store = super().open()
            honest, failure = store.call, calls.Outcome("error", message=HOSTILE)
            store.call = lambda call, points=None: (
                failure if isinstance(call, calls.Resume) else honest(call, points)
            )
            store.stderr = lambda: HOSTILE
            return store

    target = Hostile("hostile")
    target.claims = target.claims._replace(version=HOSTILE)
    steps = scenario.from_json({"steps": [{"step": "turn"}]})
    replay(run := Run("replay", HOSTILE, target, Options()), tmp_path / "scenario.json", steps)
    return run.result()


@pytest.fixture
def hostile_everywhere(torn):
    """A result with every list filled, and HOSTILE in each of its texts and names."""

    def poisoned(value):
        if isinstance(value, list):
            return [poisoned(each) for each in value]
        if isinstance(value, dict):
            return {key: poisoned(each) for key, each in value.items()}
        return value + HOSTILE if isinstance(value, str) else value

    torn.known = copy.deepcopy(torn.violations)
    torn.errors = torn.fixed = torn.skipped = torn.unreached = torn.faults_unsupported = ["x"]
    result = CONVERTER.structure(poisoned(CONVERTER.unstructure(torn)), type(torn))
    for table in (result.invariants, result.faults, result.points):
        table[HOSTILE] = next(iter(table.values()))
    return result


@pytest.fixture(params=["hostile_target", "hostile_everywhere"])
def hostile(request):
    return request.getfixturevalue(request.param)
