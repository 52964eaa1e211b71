import os
import shutil
import subprocess
import sys
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from rollcheck.targets.host import Host

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def outside(variable, what, fallback=None):
    """An outside program that a test needs. Without it the test skips; in CI it fails."""
    found = os.environ.get(variable) or fallback
    if not found:
        reason = f"needs {what}: set {variable}"
        pytest.skip(reason)
    return found


@pytest.fixture(scope="session")
def codex():
    """The Codex that the README installs, unless another is named."""
    try:
        from codex_cli_bin import bundled_codex_path

        bundled = str(bundled_codex_path())
    except ImportError:
        bundled = None
    return outside("ROLLCHECK_TEST_CODEX", "a Codex binary, or the codex extra", bundled)


@pytest.fixture(scope="session")
def codex_0_177():
    return outside("ROLLCHECK_TEST_CODEX_0_177", "the Codex 0.177.4 binary")


@pytest.fixture(scope="session")
def codex_0_153():
    return outside("ROLLCHECK_TEST_CODEX_0_153", "the Codex 0.153.4 binary")


@pytest.fixture(scope="session")
def pi():
    return outside("ROLLCHECK_TEST_PI", "the folder of pi 1.11.0's npm package")


@pytest.fixture(scope="session")
def agents_python():
    return outside("ROLLCHECK_TEST_AGENTS", "an interpreter that has openai-agents 0.30.0")


@pytest.fixture(scope="session")
def gate():
    with closing(Host({})) as host:
        if host.gate is None:
            pytest.skip(f"needs a seccomp listener: {host.limits[0]}")


@pytest.fixture(scope="session")
def chromium():
    return outside("ROLLCHECK_TEST_CHROMIUM", "Chromium", shutil.which("chromium"))


@pytest.fixture
def cli(tmp_path):
    """Runs the command line in a scratch folder."""

    def run(*arguments, env=None, **options):
        return subprocess.run(
            [sys.executable, "-m", "rollcheck", *map(str, arguments)],
            capture_output=True,
            text=True,
            cwd=tmp_path,
            env=os.environ | (env or {}),
            **options,
        )

    return run


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "codex" in item.fixturenames:
            item.add_marker("codex")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"  # CI installs everything, so a skip there hides a test.
    return report
