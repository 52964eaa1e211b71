"""Time `project`, `audit` and `reconstruct` on large logs, beside Codex reading the same files.

    python benchmarks/logs.py CODEX_BINARY [--megabytes 100] [--runs 3] [--threads 2000]

Codex writes one turn and one compaction. Those records are repeated, under new ids and with
answers of a chosen size, until the log is large enough. Our commands are timed as whole
processes; Codex from its start until it has projected and resumed the thread.
"""

import argparse
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import closing

from rollcheck.model import calls
from rollcheck.model.script import Script
from rollcheck.targets.codex.target import CodexTarget

ID = re.compile(rb"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}|msg_\d+_\d+")
ORDINAL = re.compile(rb'(?<="ordinal":)\d+')
# The size of an answer, and the turns between checkpoints.
SHAPES = {
    "20 KB answers": (20_000, 0),
    "200-byte answers": (200, 0),
    "20 KB answers, checkpoints": (20_000, 50),
    "5 MB lines": (5_000_000, 0),
}


class Seed:
    """A real thread, cut into its opening turn, an ordinary turn and a compaction."""

    def __init__(self, store):
        self.thread = store.call(calls.Start()).thread
        self.parts, size = [], 0
        for script in (Script(1), Script(2), Script(3, prompt=None)):
            store.call(calls.Converse(self.thread, script))
            log = store.files.lineage(self.thread)[-1]
            self.parts.append(log.data[size:])
            size = len(log.data)
        store.stop(None)
        self.path = store.storage.path / log.name

    def grow(self, size, answer_bytes, every):
        opening, turn, compaction = self.parts
        self.checkpointed = bool(every)
        answer = bytes(random.Random(0).choices(b"etaoin shrdlu ", k=200)) * (answer_bytes // 200)
        ordinal, count, kept = opening.count(b"\n"), 0, set(ID.findall(opening))
        with self.path.open("wb") as file:
            file.write(opening)
            while file.tell() < size:
                count += 1
                part = compaction if every and count % every == 0 else turn
                for old in set(ID.findall(part)) - kept:
                    part = part.replace(old, b"%08x%s" % (count, old[8:] or old))
                part = re.sub(rb'(?<="window_number":)1', b"%d" % (count // (every or 1)), part)
                for line in part.splitlines(keepends=True):
                    line = ORDINAL.sub(b"%d" % ordinal, line, count=1)
                    file.write(line.replace(b"#a2# hello", answer))
                    ordinal += 1
            os.fsync(file.fileno())
        return ordinal


def ours(*arguments):
    """Seconds, CPU seconds and peak megabytes of one command."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "rollcheck", *map(str, arguments)]
    # A child's peak memory starts from its parent's, so this process must stay small.
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{command} failed"
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def codex(store, thread):
    before, began = store.host.cpu_seconds, time.perf_counter()
    outcome = store.call(calls.Resume(thread))
    seconds = time.perf_counter() - began
    assert outcome.status == "ok", outcome.message
    store.stop(None)
    return seconds, store.host.cpu_seconds - before, 0


def measure(store, seed, runs, alone):
    """`alone` leaves Codex out, and audits the rows that `project` stored."""
    found = defaultdict(list)
    database = store.storage.path.parent / "ours.sqlite"
    for _ in range(runs):
        store.files.restore_projection({})
        if not alone:
            found["codex"].append(codex(store, seed.thread))
        found["project"].append(ours("project", seed.path, "--db", database))
        if alone:
            database.rename(store.storage.path / "thread_history_1.sqlite")
        database.unlink(missing_ok=True)
        found["audit"].append(ours("audit", store.storage.path))
        if seed.checkpointed:
            found["reconstruct"].append(ours("reconstruct", seed.path))
    medians = {name: list(map(statistics.median, zip(*found[name], strict=True))) for name in found}
    for name, (seconds, cpu, peak) in medians.items():
        row = f"  {name:<12}{seconds:7.2f} s {cpu:7.2f} CPU s"
        if name != "codex":
            row += f"{peak:5.0f} MB"
            if not alone:
                row += (
                    f"{medians['codex'][0] / seconds:6.1f}x ({medians['codex'][1] / cpu:.1f}x CPU)"
                )
        print(row, flush=True)


def many_threads(store, seed, count):
    seed.grow(200_000, 200, 0)
    folder, data = store.storage.path.parent / "many", seed.path.read_bytes()
    folder.mkdir()
    for number in range(count):
        thread = f"{number:08x}{seed.thread[8:]}"
        copy = folder / seed.path.name.replace(seed.thread, thread)
        copy.write_bytes(data.replace(seed.thread.encode(), thread.encode()))
    seconds, cpu, _ = ours("audit", folder)
    print(f"{count} threads of 200 KB\n  audit       {seconds:7.2f} s {cpu:7.2f} CPU s")
    shutil.rmtree(folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("codex")
    parser.add_argument("--megabytes", type=int, default=100)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2000)
    parser.add_argument("--shape", choices=SHAPES, action="append")
    parser.add_argument("--alone", action="store_true", help="do not time Codex")
    options = parser.parse_args()
    os.environ["ROLLCHECK_TIMEOUT"] = "3600"
    with closing(CodexTarget(options.codex)) as target, closing(target.open()) as store:
        print(f"Codex {target.claims.version}; load {os.getloadavg()[0]:.1f}")
        seed = Seed(store)
        for name in options.shape or SHAPES:
            lines = seed.grow(options.megabytes * 10**6, *SHAPES[name])
            print(f"{options.megabytes} MB, {name}, {lines:,} lines")
            measure(store, seed, options.runs, options.alone)
        if options.threads:
            many_threads(store, seed, options.threads)
    print(f"load {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
