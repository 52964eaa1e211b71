"""Times every command, as a whole process, on a small input and on one about ten times as large.

    python benchmarks/commands.py

Prints a Markdown table of CPU seconds. `prove` has one input, and is timed in docs/proofs.md.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from rollcheck.model import calls
from rollcheck.model.script import Script
from rollcheck.targets import load_target

SUITE = "from rollcheck.testing import conformance\nTestStore = conformance(steps={n})\n"
# What is timed, the unit of its input, the small and the large size, and its arguments.
ROWS = [
    ("check", "steps", (300, 3000), "-m rollcheck check --generated-only --steps {n}"),
    ("check, Python API", "steps", (300, 3000), "api_{n}.py"),
    ("check, pytest", "steps", (300, 3000), "-m pytest -q -k test_invariant test_{n}.py"),
    ("check, protocol", "steps", (5, 50), "-m rollcheck check served --generated-only --steps {n}"),
    ("fuzz", "steps", (300, 3000), "-m rollcheck fuzz --steps {n} --corpus corpus{n}"),
    ("fuzz -n 1", "steps", (300, 3000), "-m rollcheck fuzz --steps {n} -n 1"),
    ("replay", "steps", (50, 500), "-m rollcheck replay scenario{n}.json"),
    ("explore", "deep", (3, 4), "-m rollcheck explore --max-faults 0 --depth {n}"),
    ("mutants", "seeds", (1, 10), "-m rollcheck mutants rollback-ignored --seeds {n}"),
    ("report", "violations", (20, 200), "-m rollcheck report run{n}"),
    ("accept", "violations", (20, 200), "-m rollcheck accept known{n}.json --from run{n}"),
    (
        "merge",
        "steps' corpus",
        (300, 3000),
        "-m rollcheck merge run20 --corpus into{n} --corpus-from corpus{n}",
    ),
    ("reconstruct", "turns", (300, 3000), "-m rollcheck reconstruct log{n}.jsonl"),
    ("project", "turns", (300, 3000), "-m rollcheck project log{n}.jsonl --db {n}.sqlite"),
    ("audit", "turns", (300, 3000), "-m rollcheck audit log{n}.jsonl"),
    ("vectors write", "", ("",), "-m rollcheck vectors write vectors"),
    ("list", "", ("",), "-m rollcheck list"),
    ("schema", "", ("",), "-m rollcheck schema"),
    ("--help", "", ("",), "-m rollcheck --help"),
    ("import typer alone", "", ("",), "library.py"),
]


def cpu_seconds(arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([sys.executable, *arguments.split()], capture_output=True)
    assert done.returncode in (0, 1), (arguments, done.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def write_inputs():
    Path("library.py").write_text("import typer\n")
    for n in (300, 3000):
        Path(f"test_{n}.py").write_text(SUITE.format(n=n))
        call = f"api.check(generated_only=True, steps={n})"
        Path(f"api_{n}.py").write_text(f"from rollcheck import api\n{call}\n")
        with closing(load_target("reference").open()) as store:
            thread = store.call(calls.Start()).thread
            for number in range(n):
                overflow = "tool" if number % 300 == 299 else None
                store.call(calls.Converse(thread, Script(number, "empty", overflow=overflow)))
            Path(f"log{n}.jsonl").write_bytes(store.files.lineage(thread)[-1].data)
    cycle = [{"step": "turn", "tools": 1}] * 8 + [{"step": "compact"}, {"step": "restart"}]
    for n in (50, 500):
        Path(f"scenario{n}.json").write_text(json.dumps({"steps": cycle * (n // 10)}))
    cpu_seconds("-m rollcheck fuzz mutant:articles --steps 300 --out found")
    result = json.loads(Path("found/result.json").read_text())
    for n in (20, 200):
        Path(f"run{n}").mkdir()
        violations = (result["violations"] * n)[:n]
        Path(f"run{n}/result.json").write_text(json.dumps(result | {"violations": violations}))


def main():
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_inputs()
        print("| Command | Small input | CPU s | Large input | CPU s |\n|---|---|--:|---|--:|")
        for name, unit, sizes, arguments in ROWS:
            cells = [f"{n} {unit} | {cpu_seconds(arguments.format(n=n)):.2f}" for n in sizes]
            print(f"| `{name}` | {' | '.join([*cells, ' | '][:2])} |", flush=True)


if __name__ == "__main__":
    main()
