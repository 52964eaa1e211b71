"""The recovery that ends every scenario, and that every crash image goes through.

    resume every thread, and read it     what is shown must last, so the power is cut if it can be
    take a turn, and read it
    take a turn, and die at its reply    no read may come between and heal the store
    resume every thread, and read it     most real bugs show only now

In a crash image only the threads that the call touched take turns. The others stand by.
"""

from typing import TYPE_CHECKING

from rollcheck.model.calls import END, Strike
from rollcheck.model.conversation import Thread
from rollcheck.model.observations import ThreadsSeen
from rollcheck.stateful_tests.running.checker import Violated
from rollcheck.stateful_tests.running.saved import Specimen

if TYPE_CHECKING:
    from rollcheck.stateful_tests.running.runner import Runner


def recover(runner: "Runner", written: list[Thread]) -> None:
    """No process runs. The `written` threads take turns."""
    specimen = None
    if snapshot := runner.site.snapshot():
        threads, refs = [each.copy() for each in runner.threads], [each.ref for each in written]
        known = runner.turns, runner.observer.texts, runner.interrupted, list(runner.faults)
        specimen = Specimen(snapshot, threads, refs, *known)
    try:
        with runner.guarded():
            _recover(runner, written)
    except Violated as violated:
        violated.specimen = specimen
        raise


def _recover(runner: "Runner", written: list[Thread]) -> None:
    death = runner.site.claims.survives[-1]
    for thread in runner.threads[::-1]:  # Resuming a fork's source may heal the fork.
        runner.resume(thread)
    if death == "power-loss" and runner.site.unsynced():
        runner.stop(death)
        runner.strike(death)
    written = [t for t in written if t in runner.threads and (t.loaded or runner.resume(t))]
    if runner.interrupted or not written:
        written.append(runner.started())
    for thread in written:
        # If a change of setting is in doubt, ask for the old one back.
        cwds = max((state.cwds for state in thread.live), key=len)
        if thread in runner.threads and (thread.loaded or runner.resume(thread)):
            runner.converse(thread, cwd=cwds[0] if len(cwds) > 1 else None)
        if thread.loaded:
            runner.injections = [Strike(death, END)] if thread is written[-1] else []
            runner.converse(thread)
            runner.injections = []
    if any(thread.loaded for thread in runner.threads):
        runner.stop(death)
    runner.strike(death)
    for thread in runner.threads[::-1]:
        read_cold(runner, thread)
    if "thread-list" in runner.capabilities:
        runner.observer.see(ThreadsSeen(runner.threads, runner.site.threads()))
    runner.verdict()


def read_cold(runner: "Runner", thread: Thread) -> None:
    if runner.resume(thread) and "live" not in runner.capabilities:
        runner.converse(thread)
