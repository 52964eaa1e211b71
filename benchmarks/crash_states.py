"""Time to kill the hard mutants, and crash states checked per CPU-second, beside the baseline.

    python benchmarks/crash_states.py

Every figure is CPU time in a fresh process, from after its imports. The last line is JSON: the
factor by which rollcheck beats the baseline (see baseline.py) on each measure.
"""

import argparse
import gc
import json
import multiprocessing
import tempfile
import time
from statistics import geometric_mean

import hypothesis.configuration
import orjson
from baseline import baseline

from rollcheck import api
from rollcheck.faults.mutants import MUTANTS
from rollcheck.faults.storage.simulated import DATABASE, InMemory
from rollcheck.impl.store import Store
from rollcheck.stateful_tests.operations import Turn
from rollcheck.stateful_tests.run import GC_THRESHOLD
from rollcheck.stateful_tests.running.checker import Coverage
from rollcheck.stateful_tests.running.execution import Execution
from rollcheck.stateful_tests.running.recovery import recover
from rollcheck.targets import load_target

KILL_LIMIT = 18  # CPU seconds. A search that runs out counts as this.
RATE_SECONDS = 20
FUZZ_STEPS = 11_000


def kill_by_baseline(name, seed):
    seconds, _, killed = baseline(MUTANTS[name].store, seed, KILL_LIMIT)
    return seconds if killed else KILL_LIMIT


def kill_by_fuzz(name, seed):
    options = {"seconds": KILL_LIMIT, "stop_at_first": True, "shrink": False}
    result = api.fuzz(f"mutant:{name}", seed=seed, **options)
    return result.cpu_seconds if result.violations else KILL_LIMIT


def rate_of_baseline(seed):
    seconds, states, killed = baseline(Store, seed, RATE_SECONDS)
    assert not killed
    return states / seconds


def rate_of(command, seed):
    """Over a whole run, with all that is not a crash state counted against it."""
    if command == "fuzz":
        result = api.fuzz(seed=seed, steps=FUZZ_STEPS)
    else:
        result = api.check(seed=seed, generated_only=True)
    assert result.verdict == "held", (result.errors, [each.story for each in result.violations])
    return result.crash_states / result.cpu_seconds


def floor():
    """Seconds of SQLite and orjson alone for one check: its statements, and its lines of JSON."""
    target = load_target("reference")
    execution = Execution(target.open(), Coverage(target.claims))
    execution.run(Turn(), Turn())
    runner, storage = execution.runner, execution.store.storage
    [before], database = storage.logs().values(), storage.read(DATABASE)
    calls, real = [], storage.connection

    class Recording:
        def __getattr__(self, name):
            return getattr(real, name)

        def execute(self, *statement):
            calls.append(statement)
            return real.execute(*statement)

    runner.stop("kill")
    storage.connection = Recording()
    recover(runner, runner.model.followed[:])
    [after] = storage.logs().values()
    written = [orjson.loads(line) for line in after[len(before) :].splitlines()]
    connection, rounds = InMemory().connection, 2000
    started = time.process_time()
    for _ in range(rounds):
        connection.deserialize(database)
        for statement in calls:
            connection.execute(*statement).fetchall()
        for record in written:
            orjson.dumps(record)
        for line in after.splitlines():
            orjson.loads(line)
    return (time.process_time() - started) / rounds


def job(function, *arguments):
    gc.set_threshold(GC_THRESHOLD)  # As in our own runs.
    with tempfile.TemporaryDirectory() as scratch:
        hypothesis.configuration.set_hypothesis_home_dir(scratch)
        return function(*arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first of the two seeds")
    first = parser.parse_args().seed
    hard, seeds = [name for name in MUTANTS if MUTANTS[name].hard], (first, first + 1)
    jobs = [
        (rate_of_baseline, first),
        (rate_of, "fuzz", first),
        (rate_of, "check", first),
        (floor,),
    ]
    jobs += [
        (f, name, seed) for f in (kill_by_baseline, kill_by_fuzz) for name in hard for seed in seeds
    ]
    with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
        found = dict(zip(jobs, pool.starmap(job, jobs, chunksize=1), strict=True))

    print(f"{'CPU seconds to kill':<30}{'baseline':>16}{'fuzz':>16}")
    ratios = []
    for name in hard:
        slow, fast = ([found[f, name, s] for s in seeds] for f in (kill_by_baseline, kill_by_fuzz))
        ratios += [theirs / ours for theirs, ours in zip(slow, fast, strict=True)]
        print(f"{name:<30}" + "".join(f"{seconds:>8.2f}" for seconds in slow + fast))
    base, fuzz, check, least = (found[each] for each in jobs[:4])
    print(f"crash states per CPU-second: baseline {base:.0f}, fuzz {fuzz:.0f}, check {check:.0f}")
    print(
        f"fuzz takes {1e6 / fuzz:.0f} us a state; SQLite and orjson alone take {1e6 * least:.0f} us"
    )
    factors = {"time_to_kill": geometric_mean(ratios), "fuzz": fuzz / base, "check": check / base}
    print(json.dumps({name: round(factor, 1) for name, factor in factors.items()}))


if __name__ == "__main__":
    main()
