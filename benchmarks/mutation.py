"""Mutation score of the harness: mutmut changes impl/, and only generated scenarios may object.

    pip install mutmut
    python benchmarks/mutation.py [--jobs 2] [--only FILE]

mutmut's own runner starts pytest for each mutant, which would take hours. Here each of its
mutants is patched into a forked process, which runs the scenarios that reach the changed line.
Survivors that `mutation_equivalents.txt` does not list are printed. The last line is JSON.
"""

import argparse
import importlib
import json
import mmap
import os
import random
import resource
import signal
import sys
from collections import defaultdict
from contextlib import closing
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import libcst
from libcst.metadata import MetadataWrapper, PositionProvider
from mutmut.mutation.file_mutation import create_mutations

import rollcheck.impl
from rollcheck.faults.lines import decode
from rollcheck.stateful_tests.choosing.menu import fault_kinds
from rollcheck.stateful_tests.drivers.corpus import Corpus
from rollcheck.stateful_tests.drivers.fuzz import fuzz
from rollcheck.stateful_tests.run import Options, Run
from rollcheck.stateful_tests.running.execution import execute
from rollcheck.targets import load_target

IMPL = Path(rollcheck.impl.__file__).parent
EQUIVALENTS = Path(__file__).with_name("mutation_equivalents.txt")
SCENARIO_SECONDS = 5


class Mutant(NamedTuple):
    path: Path
    function: str
    lines: range  # Of the statement that holds the change.
    name: str
    module: libcst.Module
    change: object


def target_for(path):
    return "reference:files" if path.name == "files.py" else "reference"


def generate(spec, steps):
    """Scenarios as `fuzz` makes them, and for each line of impl/ those that reach it."""
    scenarios, reaching, reached = [], defaultdict(list), set()

    def lines(frame, event, _):
        reached.add((frame.f_code.co_filename, frame.f_lineno))
        return lines

    def calls(frame, event, _):
        return lines(frame, event, _) if frame.f_code.co_filename.startswith(str(IMPL)) else None

    class Collecting(Run):
        def note(self, steps, failure):
            assert failure is None, failure
            for line in reached:
                reaching[line].append(len(scenarios))
            scenarios.append(steps)
            reached.clear()
            decode.cache_clear()
            super().note(steps, failure)

    faults = [kind for kind in fault_kinds() if kind != "crash-sweep"]
    with closing(load_target(spec)) as target:
        sys.settrace(calls)
        fuzz(
            Collecting("fuzz", spec, target, Options(steps=steps, faults=faults)), Corpus(None), ""
        )
        sys.settrace(None)
    return scenarios, reaching


def mutants_of(path):
    module, changes, *_ = create_mutations(str(path), path.read_text())
    places = MetadataWrapper(module, unsafe_skip_copy=True).resolve(PositionProvider)
    owners = {
        function: f"{node.name.value}."
        for node in module.body
        if isinstance(node, libcst.ClassDef)
        for function in node.body.body
    }
    statements = [p for node, p in places.items() if isinstance(node, libcst.SimpleStatementLine)]
    for change in changes:
        function = change.contained_by_top_level_function
        if not isinstance(function, libcst.FunctionDef):
            continue
        place = places[change.original_node]
        line = place.start.line
        place = next((p for p in statements if p.start.line <= line <= p.end.line), place)
        if line < places[function.body].start.line:  # A default value.
            place = places[function]
        qualified = owners.get(function, "") + function.name.value
        old, new = (
            " ".join(module.code_for_node(n).split())
            for n in (change.original_node, change.mutated_node)
        )
        name = f"{path.stem}.{qualified}: {difference(old, new)}"
        yield Mutant(
            path, qualified, range(place.start.line, place.end.line + 1), name, module, change
        )


def difference(old, new, margin=14):
    def shared(one, other):
        return sum(1 for _ in takewhile(bool, map(str.__eq__, one, other)))

    head = shared(old, new)
    tail = shared(old[head:][::-1], new[head:][::-1])
    start, keep = max(head - margin, 0), max(tail - margin, 0)
    return " -> ".join(text[start : len(text) - keep][:70].strip() for text in (old, new))


def patch(mutant):
    live = importlib.import_module(f"rollcheck.impl.{mutant.path.stem}")
    source = mutant.module.deep_replace(mutant.change.original_node, mutant.change.mutated_node)
    changed = type(live)(live.__name__)
    exec(compile(source.code, str(mutant.path), "exec"), vars(changed))
    for part in mutant.function.split("."):
        live, changed = getattr(live, part), getattr(changed, part)
    live.__code__, live.__defaults__ = changed.__code__, changed.__defaults__
    decode.cache_clear()


def survives(mutant, scenarios, chosen, at):
    """In a forked process, which notes its scenario in `at`. An exception or a hang fails too."""
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    patch(mutant)
    target = load_target(target_for(mutant.path))
    with closing(target):
        for number in chosen:
            at[:] = number.to_bytes(8)
            signal.setitimer(signal.ITIMER_PROF, SCENARIO_SECONDS)
            if execute(target, scenarios[number]):
                return False
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--steps", type=int, default=12_000, help="steps to generate")
    parser.add_argument("--limit", type=int, default=600, help="scenarios for each mutant")
    parser.add_argument("--only", type=Path, help="a file that names the mutants to run")
    options = parser.parse_args()
    listed = {line for line in EQUIVALENTS.read_text().splitlines() if line[:1] not in "#"}
    mutants = [mutant for path in sorted(IMPL.glob("*.py")) for mutant in mutants_of(path)]
    if options.only:
        wanted = set(options.only.read_text().splitlines())
        mutants = [mutant for mutant in mutants if mutant.name in wanted]
    pools = {"reference": generate("reference", options.steps)}
    pools["reference:files"] = generate("reference:files", 300)
    counts, running = {"killed": 0, "equivalent": 0, "survived": 0}, {}
    killers = defaultdict(list)

    def reap():
        child, status = os.wait()
        mutant, at = running.pop(child)
        name = mutant.name
        if status:
            killers[mutant.function].insert(0, int.from_bytes(at[:]))
        outcome = "killed" if status else "equivalent" if name in listed else "survived"
        counts[outcome] += 1
        if outcome == "survived":
            print(name, flush=True)

    for mutant in mutants:
        scenarios, reaching = pools[target_for(mutant.path)]
        found = sorted({i for line in mutant.lines for i in reaching[str(mutant.path), line]})
        # A listed one gets a short trial, since each is run to the end.
        limit = 40 if mutant.name in listed else options.limit
        chosen = random.Random(len(mutant.name)).sample(found, min(len(found), limit))
        # Mutants of one function tend to die of the same scenarios, so those go first.
        chosen = list(dict.fromkeys([*killers[mutant.function], *chosen]))
        if len(running) == options.jobs:
            reap()
        at = mmap.mmap(-1, 8)
        if (child := os.fork()) == 0:
            try:
                os._exit(0 if survives(mutant, scenarios, chosen, at) else 1)
            finally:
                os._exit(1)
        running[child] = mutant, at
    while running:
        reap()
    score = counts["killed"] / max(counts["killed"] + counts["survived"], 1)
    print(json.dumps({"mutants": len(mutants), **counts, "score": round(score, 4)}))


if __name__ == "__main__":
    main()
