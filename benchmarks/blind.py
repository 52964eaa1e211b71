"""Scores the harness on bugs that were planted with no sight of it.

    python benchmarks/blind.py [PATCH...]

Each patch goes on a copy of the last commit. The commands run in turn, until one finds a violation.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
COMMANDS = ("check", "fuzz --time 15", "check served")  # Only the last runs `impl/files.py`'s disk.


def killer(patch):
    with tempfile.TemporaryDirectory() as copy:
        tree = subprocess.check_output(["git", "archive", "HEAD"], cwd=HERE.parent)
        subprocess.run(["tar", "x"], input=tree, cwd=copy, check=True)
        subprocess.run(["git", "apply", "-p2", patch.resolve()], cwd=copy, check=True)
        env = os.environ | {"PYTHONPATH": f"{copy}/src"}
        for command in COMMANDS:
            line = [sys.executable, "-m", "rollcheck", *command.split(), "--first"]
            done = subprocess.run(line, cwd=copy, env=env, capture_output=True, text=True)
            if "\nVIOLATED: " in done.stdout:
                return command
            done.check_returncode()
    return None


if __name__ == "__main__":
    patches = list(map(Path, sys.argv[1:])) or sorted(HERE.glob("blind_bugs/*.patch"))
    killed = 0
    for patch in patches:
        command = killer(patch)
        killed += command is not None
        print(f"{patch.stem:40}{command or 'SURVIVED'}", flush=True)
    print(f"{killed} of {len(patches)} killed")
