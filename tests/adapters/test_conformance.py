import runpy
from pathlib import Path

import pytest

GENERATOR = runpy.run_path(str(Path(__file__).parents[2] / "docs/conformance/generate.py"))


def test_the_page_and_its_scenarios_are_made_from_the_results():
    stale = [path.name for path, text in GENERATOR["files"]().items() if path.read_text() != text]
    assert stale == []


def test_a_violation_that_nobody_has_explained_is_refused():
    violation = {"story": ["turn"], "invariant": "crash-atomic", "observed": []}
    findings = [{"pattern": "short-write"}]
    with pytest.raises(SystemExit, match="does not account for pi 1: turn => crash-atomic"):
        GENERATOR["explain"]({"target": "pi", "version": "1"}, violation, findings)
