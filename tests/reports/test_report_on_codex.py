"""What the reports say of real Codex failures is true of the execution that they show."""

import re
from contextlib import closing

import pytest

from rollcheck.model.results import nested
from rollcheck.reports import stored, timeline
from rollcheck.reports.handover import account
from rollcheck.reports.matrix import cells
from rollcheck.stateful_tests import scenario
from rollcheck.stateful_tests.run import Options, Run
from rollcheck.targets.codex.target import CodexTarget

TURN = {"step": "turn"}
IDLE = {"step": "io-error", "at": "log.append#99", "during": TURN}
SAVED = (
    *("ordinal-reuse-after-float", "projection-ahead-of-log", "summary-before-checkpoint"),
    *("fork-after-deleted-projection", "append-short-of-newline"),
)
OFFSET = re.compile(r"""(?:byte|line at|offset['"]:) (\d+)""")


@pytest.fixture(scope="module")
def result(codex_0_153, gate):
    """None is shrunk, and each starts with a fault that misses."""
    with closing(CodexTarget(codex_0_153)) as target:
        run = Run("check", "codex", target, Options(shrink=False))
        for name in SAVED:
            idle = scenario.from_json({"steps": [IDLE]})
            run.play([*idle, *scenario.load(scenario.SAVED / f"{name}.json")])
        for name in ("turn", "compact"):
            run.menu.points(scenario.step_from_json({"step": name}, ""))
        return run.result()


def test_the_evidence_is_true(result):
    assert len(result.violations) == len(SAVED)
    offsets = 0
    for violation in result.violations:
        evidence, files = violation.evidence, stored.files_of(violation.evidence)
        assert any(each.marked for each in files), violation.says

        shown = {line.offset for line in evidence.log} | {each.file.size for each in files}
        shown |= {each.position for each in files}
        text = (
            f"{violation.says} {violation.expected} {violation.observed} {stored.places(evidence)}"
        )
        named = list(map(int, OFFSET.findall(text)))
        assert set(named) <= shown, text
        offsets += len(named)

        assert "io-error" not in violation.faults
        for stage in timeline.stages(violation):
            struck = any(moment.fault or not moment.answer for moment, _ in stage.calls)
            assert struck or not stage.struck
        assert 0 not in evidence.struck and (evidence.struck or violation.exact)

        for step in (each for raw in violation.steps for each in nested(raw)):
            used = {f"{step['step']}({name}={value})" for name, value in step.items()}
            assert used.isdisjoint(result.unreached)
        points = (point for moment in evidence.timeline for point in moment.points)
        assert {f"a fault at {p[:-1]}" for p in points if p[-1] == "!"}.isdisjoint(result.unreached)
    assert offsets >= 6 and any(each.startswith("a fault at") for each in result.unreached)
    assert all(row.get("io-error", ("held",))[0] == "held" for row in cells(result).values())

    [fork] = (each for each in result.violations if "fork" in each.cause)
    ancestor = next(file for file in fork.evidence.files if "ancestor" in file.role)
    assert any(line.mark for line in fork.evidence.log if line.file == ancestor.name)
    assert "thread/fork" in account(fork, result) and "0.153.4" in account(fork, result)
