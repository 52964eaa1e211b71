"""Checks on copies of a scenario's storage: its crash images, above all.

Each gets a runner of its own, with the model as it stood when the copy was taken.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from rollcheck.faults.deaths import Sweep
from rollcheck.faults.storage.base import Disturbed
from rollcheck.faults.storage.images import Image
from rollcheck.faults.storage.points import CrashImage
from rollcheck.model.calls import END, Converse, Outcome
from rollcheck.model.observations import Called
from rollcheck.model.runner import Runner
from rollcheck.stateful_tests.running.checker import Violated
from rollcheck.stateful_tests.running.evidence import explaining
from rollcheck.stateful_tests.running.observer import Observer
from rollcheck.stateful_tests.running.recovery import judged, recover
from rollcheck.stateful_tests.running.runner import StoreRunner, Swept
from rollcheck.targets.store import Store


class CrashState(NamedTuple):
    """A crash image with what the model demands of it. The first fields refine the image's."""

    state: Hashable
    kind: Hashable
    family: Hashable
    crash: CrashImage
    swept: Swept


Select = Callable[[list[CrashState]], Iterable[CrashState]]  # Those to check.


def check_copies(runner: StoreRunner, select: Select) -> None:
    """Those that it has taken since the last time."""
    copied, states = runner.copied[:], [state for each in runner.swept for state in _states(each)]
    del runner.copied[:], runner.swept[:]
    for then, image, check in copied:
        _check(runner.store, then, image, partial(_killed, check))
    coverage, counted = runner.checker.coverage, set()
    for *_, crash, swept in select(states) if states else ():
        try:
            recovery = partial(_crashed, crash, swept.called)
            whole = _check(runner.store, swept.before, crash.image, recovery)
        except Violated as violated:
            if not coverage.tolerates(violated):
                raise
            continue
        if whole:
            coverage.crash_states += 1
            coverage.points[f"{crash.strike.effect} {crash.strike.point}"] += 1
            if swept.before not in counted:
                coverage.count(Sweep())
                counted.add(swept.before)


def _states(swept: Swept) -> Iterator[CrashState]:
    model, call = swept.before.model, swept.called.call
    demands = hash(tuple((*t.live, None, *t.behind, t.established) for t in model.followed))
    legacy = any(each.legacy for each in model.followed[-1:])
    script = call.script if isinstance(call, Converse) else None
    sort = type(call).__name__, script is not None and script.prompt is None
    mode = legacy, bool(script and script.cwd)  # A change of setting writes more.
    for crash in swept.points.images():
        kind: Hashable = crash.kind, mode, sort
        unclaimed = crash.strike.death not in model.claims.survives
        if unclaimed and "listing" not in model.claims.capabilities:
            kind = ()  # Little can be demanded of these, so together they get one share.
        # Each mode has its own firsts, and so has the reply to each sort of call.
        family = crash.family, mode, crash.strike.point == END and sort
        yield CrashState((crash.state, demands), kind, family, crash, swept)


def _check(
    store: Store, then: Observer, image: Image, check: Callable[[StoreRunner], bool]
) -> bool:
    """Returns whether all of it could be judged."""
    with store.opened(image) as opened, suppress(Disturbed):
        opened.storage.set_clock(then.model.clock)
        twin = StoreRunner([opened], then.twin())
        if twin.checker.recorder:
            twin.checker.recorder.store = opened
        try:
            with explaining(twin):
                return check(twin)
        finally:
            twin.checker.tally()
    return False


def _killed(check: Callable[[Runner], object], twin: StoreRunner) -> bool:
    twin.model.stop("kill")
    twin.accept_logs("kill")
    return judged(twin, partial(check, twin))


def _crashed(crash: CrashImage, called: Called, twin: StoreRunner) -> bool:
    model, strike, thread, outcome = twin.model, crash.strike, called.thread, called.outcome
    bystanders = [each for each in model.followed if thread is None or each.ref != thread.ref]
    struck = next((each for each in model.followed if each not in bystanders), None)
    if thread and struck and not outcome.struck:
        struck.learn(thread)
    if not crash.look.replied:
        outcome = Outcome("died", requests=outcome.requests[: crash.look.requests])
    struck_early = outcome.struck or strike.point != END
    outcome = _up_to(crash, called.outcome, outcome._replace(struck=struck_early))
    called, checker = Called(struck, called.call, outcome), twin.checker
    if isinstance(sweep := checker.steps[-1], Sweep):  # It becomes the one crash that did it.
        checker.steps[-1] = sweep.narrowed(strike)
    checker.coverage.reach(checker.steps[-1])
    checker.coverage.reached.add(strike.point)
    twin.blame(Sweep.name)
    checker.steps_struck.add(len(checker.steps) - 1)
    if checker.recorder:
        checker.recorder.see(called)
    model.strike(strike, strike.point)
    try:
        # Its requests were judged where they were really made.
        if not judged(twin, lambda: twin.apply(called, binding=False)):
            return False
        for each in model.followed:
            each.unlearn()
        if checker.recorder:
            checker.recorder.step = None
        return recover(twin, [t for t in model.followed if t not in bystanders], crash.image)
    except Violated as violated:
        blamed = violated.steps[-1].name
        violated.faults = [blamed if name == Sweep.name else name for name in violated.faults]
        raise


def _up_to(crash: CrashImage, whole: Outcome, outcome: Outcome) -> Outcome:
    """The call as it would have gone, had the crash really struck."""
    place, strike = crash.look.place, crash.strike
    return outcome._replace(
        death=strike.death,
        points=(*whole.points[:place], f"{strike.point}!"),
        files=whole.files,
        fell={at: fault for at, fault in whole.fell.items() if at < place} | {place: strike},
        sent=whole.sent,
    )
