"""The recovery that ends every scenario, and that every crash image goes through.

    resume every thread, and read it     what is shown must last, so the power is cut if it can be
    take a turn, and read it
    take a turn, and die at its reply    no read may come between and heal the store
    resume every thread, and read it     most real bugs show only now

In a crash image only the threads that the call touched take turns. The others stand by.
"""

from collections.abc import Callable
from functools import partial

from rollcheck.faults.storage.images import Image
from rollcheck.model.calls import END, Strike
from rollcheck.model.conversation import Thread
from rollcheck.stateful_tests.operations import read_cold
from rollcheck.stateful_tests.running.checker import Violated
from rollcheck.stateful_tests.running.runner import StoreRunner, Stranded
from rollcheck.stateful_tests.running.saved import SavedImage
from rollcheck.targets.store import ReadFailed


def judged(runner: StoreRunner, work: Callable[[], object]) -> bool:
    """Returns False if it was cut short, so that nothing more can be judged."""
    try:
        with runner.reading():
            work()
    except Stranded:
        return False
    except ReadFailed as failed:
        if not runner.model.forfeit:
            runner.checker.insist("operations-succeed", "ok", str(failed))
        runner.checker.verdict(failed.died)
        return False
    return True


def recover(runner: StoreRunner, written: list[Thread], image: Image | None = None) -> bool:
    """No process runs. The `written` threads take turns. A violation takes the `image` along.

    Returns whether all of it could be judged.
    """
    saved = None
    if image:
        refs, faults = [each.ref for each in written], list(runner.checker.faults)
        saved = SavedImage(image, runner.store.storage.path, runner.model.copy(), refs, faults)
    try:
        return judged(runner, partial(_recover, runner, written))
    except Violated as violated:
        violated.image = saved
        raise


def _recover(runner: StoreRunner, written: list[Thread]) -> None:
    threads, death = runner.model.followed, runner.store.claims.survives[-1]
    if any(thread.put_away for thread in threads):
        runner.see_threads()
    for thread in threads[::-1]:  # Resuming a fork's source may heal the fork.
        runner.resume(thread)
    if death == "power-loss" and runner.store.storage.unsynced():
        runner.stop(death)
        runner.blame(death)
    written = [t for t in written if t in threads and (t.loaded or runner.resume(t))]
    if runner.model.interrupted or not written:
        written.append(runner.started())
    for thread in written:
        # If a change of setting is in doubt, ask for the old one back.
        cwds = max((state.cwds for state in thread.live), key=len)
        if thread in threads and (thread.loaded or runner.resume(thread)):
            runner.converse(thread, cwd=cwds[0] if len(cwds) > 1 else None)
        if thread.loaded:
            (runner.under(Strike(death, END)) if thread is written[-1] else runner).converse(thread)
    if any(thread.loaded for thread in threads):
        runner.stop(death)
    runner.blame(death)
    for thread in threads[::-1]:
        read_cold(runner, thread)
    runner.see_threads()
