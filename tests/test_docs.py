import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SHELL = re.compile(r"^```sh\n(.*?)^```", re.M | re.S)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if SHELL.search(p.read_text())], ids=lambda p: p.name
)
def test_the_commands_of_a_page_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = "".join(SHELL.findall(page.read_text()))
    done = subprocess.run(
        ["bash", "-exc", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]


def test_the_catalogue_is_current(cli):
    assert (ROOT / "docs/catalogue.md").read_text() == cli("list", "--markdown").stdout


def test_links_lead_somewhere_and_the_readme_names_every_page():
    linked = {
        page: {
            (page.parent / link).resolve()
            for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
        }
        for page in PAGES
    }
    assert [path for paths in linked.values() for path in paths if not path.exists()] == []
    assert set(PAGES[1:]) - linked[PAGES[0]] == set()
