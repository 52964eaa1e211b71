import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SUITE = "from rollcheck.testing import conformance\nTestStore = conformance(steps=100)\n"


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "-q", *map(str, arguments)], check=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip("wheel", "--no-deps", "--wheel-dir", folder, ROOT, ROOT / "examples/plugin")
    return next(folder.glob("rollcheck-*.whl")), next(folder.glob("rollcheck_echo-*.whl"))


def test_the_wheel_works_beside_a_model_py_and_finds_entry_points(wheel, tmp_path):
    ours, plugin = wheel
    tops = {name.partition("/")[0] for name in zipfile.ZipFile(ours).namelist()}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"rollcheck"}
    site, project = tmp_path / "site", tmp_path / "project"
    project.mkdir()
    (project / "model.py").write_text("raise SystemExit('the wrong model')\n")
    (project / "test_store.py").write_text(SUITE)

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)

    pip("install", "--no-deps", "--target", site, ours)
    assert run("-c", "import rollcheck.model as m; print(m.__file__)").stdout.startswith(str(site))
    assert run("-m", "rollcheck", "check", "--steps", "100").returncode == 0
    assert run("-m", "pytest", "-k", "resume-equals-live or three-compactions").returncode == 0
    shutil.unpack_archive(plugin, site, "zip")
    assert "2. echo" in run("-m", "rollcheck", "check", "--first").stdout
