"""The pytest plugin: one test for each invariant and each saved scenario.

    from rollcheck.testing import conformance

    TestStore = conformance("command:python my_adapter.py")

It has no entry point and no hooks, so a suite that does not import it pays nothing.
"""

import fcntl
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

import pytest

from rollcheck import api
from rollcheck.model.errors import HarnessError, Unsupported
from rollcheck.model.invariants import INVARIANTS
from rollcheck.model.results import Result, Violation
from rollcheck.reports.files import RESULT_NAME, load_result
from rollcheck.reports.matrix import broken
from rollcheck.reports.terminal import render, violation_lines
from rollcheck.stateful_tests import plugins, scenario
from rollcheck.stateful_tests.choosing.menu import selected
from rollcheck.stateful_tests.run import Options, require_lists
from rollcheck.stateful_tests.triage import known


def conformance(
    target: str = "reference",
    *,
    scenarios: Iterable[Path | str] = (),
    generated_only: bool = False,
    **options: Any,
) -> type:
    """A test class. `options` are those of `rollcheck.api.check`, except `out`."""
    require_lists({**options, "scenarios": scenarios})
    plugins.load(options.get("plugins", ()))
    saved = scenario.load_folders([] if generated_only else [scenario.SAVED, *map(Path, scenarios)])
    asked = {name: options[name] for name in ("faults", "skip_faults") if name in options}
    faults = Options(**asked).faults_asked
    paths = [path for path, _ in saved]
    key = hashlib.sha256(repr((target, sorted(options.items()))).encode()).hexdigest()[:12]

    def fail(violations: list[Violation], result: Result, folder: Path) -> None:
        lines = [line for each in violations for line in violation_lines(each, result, folder)]
        if lines:
            pytest.fail(render(lines), pytrace=False)

    reported: set[tuple[str, str]] = set()

    def give_up(group: str, error: HarnessError) -> NoReturn:
        """One test of a group shows an error, and the rest that meet the same one skip."""
        if (group, str(error)) in reported:
            pytest.skip(f"not run: the harness or adapter failed, as an earlier {group} test shows")
        reported.add((group, str(error)))
        lines = [f"rollcheck: {error}", *getattr(error, "__notes__", ())]
        raise pytest.fail.Exception(render(lines), pytrace=False) from None

    class Conformance:
        @pytest.fixture(scope="class")
        @classmethod
        def run(cls, tmp_path_factory: pytest.TempPathFactory) -> Path | HarnessError:
            """One run serves every invariant's test, in all of pytest-xdist's workers."""
            base = tmp_path_factory.getbasetemp()
            folder = (
                base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
            ) / f"rollcheck-{key}"
            with folder.with_suffix(".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not (folder / RESULT_NAME).exists():
                    try:
                        api.check(target, generated_only=True, out=folder, **options)
                    except HarnessError as error:
                        return error
            return folder

        @pytest.fixture
        def generated(self, run: Path | HarnessError) -> tuple[Result, Path]:
            if isinstance(run, HarnessError):
                give_up("invariant", run)
            result = load_result(run)
            if result.errors:
                give_up("invariant", HarnessError("; ".join(result.errors)))
            return result, run

        @pytest.mark.parametrize("name", sorted(INVARIANTS))
        def test_invariant(self, name: str, generated: tuple[Result, Path]) -> None:
            result, folder = generated
            listed = known.load(Path(options["known"])) if result.fixed else []
            fail([each for each in result.violations if name in broken(each)], result, folder)
            if fixed := [e for e in listed if e.invariant == name and str(e) in result.fixed]:
                pytest.fail(f"a known failure now passes: {fixed[0]}", pytrace=False)
            if any(name in broken(each) for each in result.known):
                pytest.xfail("a known failure")
            count = result.invariants[name]
            if not count.checks:
                why = f"needs {', '.join(count.missing)}" if count.missing else "never exercised"
                why = "left out" if name in result.invariants_left_out else why
                pytest.skip(f"not checked: {why}")

        @pytest.fixture
        def replayed(self, path: Path) -> Result:
            """A fixture, so that pytest shows a failure of the harness as an error."""
            if not selected(dict(saved)[path], faults):
                pytest.skip("has a fault that is not selected")
            try:
                return api.replay(path, target, **options)
            except Unsupported as unsupported:
                pytest.skip(str(unsupported))
            except HarnessError as error:
                give_up("scenario", error)

        @pytest.mark.parametrize("path", paths, ids=[path.stem for path in paths])
        def test_scenario(self, path: Path, replayed: Result) -> None:
            fail(replayed.violations, replayed, path.parent)
            if replayed.known:
                pytest.xfail("a known failure")
            if replayed.skipped and path.parent != scenario.SAVED:
                pytest.skip(replayed.skipped[0])

    if generated_only:
        del Conformance.test_scenario
    return Conformance
