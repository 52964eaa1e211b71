"""Checks on copies of a scenario's storage: its crash images, above all.

Each is made by a twin of the runner as it stood when the copy was taken. A real program's copy
opens only at the path of the original, so those checks wait until the scenario has ended.
"""

from collections.abc import Callable, Hashable
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from rollcheck.model.calls import END, Call, Converse, Outcome, Resume
from rollcheck.model.conversation import Thread
from rollcheck.model.step import STEPS, SWEEP
from rollcheck.stateful_tests.running.checker import Violated
from rollcheck.stateful_tests.running.recovery import recover
from rollcheck.targets.base import CrashImage, Disturbed, ReadFailed, Site

if TYPE_CHECKING:
    from rollcheck.stateful_tests.running.runner import Effect, Runner

Check = Callable[["Runner"], None]


class Performed(NamedTuple):
    """A call that has been made, and how it changes the model."""

    thread: Thread | None
    call: Call
    effect: "Effect"
    outcome: Outcome


class CrashState(NamedTuple):
    """A crash image with what the model demands of it. The first fields are as in `CrashImage`."""

    state: Hashable
    kind: Hashable
    family: Hashable
    image: CrashImage
    then: "Runner"
    performed: Performed


class Copies:
    def __init__(self) -> None:
        self.clones: list[tuple[Runner, Callable[[], Site], Check]] = []
        self.crashes: list[CrashState] = []

    def keep_clone(self, runner: "Runner", check: Check) -> None:
        """`check` will get a twin whose storage is as a kill would leave it now."""
        self.clones.append((runner.twin(runner.site), runner.site.clone(), check))

    def keep_images(self, runner: "Runner", performed: Performed, images: list[CrashImage]) -> None:
        then, call, claims = runner.twin(runner.site), performed.call, runner.site.claims
        demands = hash(tuple((*t.live, None, *t.behind, t.established) for t in runner.threads))
        legacy = any(each.legacy for each in runner.threads[-1:])
        sort = type(call).__name__, isinstance(call, Converse) and call.script.prompt is None
        for image in images:
            # A real program gets through few, so each mode has its own firsts. So has each reply.
            apart = legacy and not claims.fast, image.strike.at == END and sort
            kind: Hashable = image.kind, legacy, sort
            if image.strike.death not in claims.survives and "listing" not in claims.capabilities:
                kind = ()  # Little can be demanded of these, so together they get one share.
            state, family = (image.state, demands), (image.family, apart)
            self.crashes.append(CrashState(state, kind, family, image, then, performed))

    def check(self, runner: "Runner") -> None:
        clones, crashes, self.clones, self.crashes = self.clones, self.crashes, [], []
        for then, open_site, check in clones:
            _check(runner, then, open_site, partial(_killed, check))
        judge, swept = runner.judge, set()
        for crash in runner.select(runner, crashes) if crashes else ():
            strike = crash.image.strike
            if _check(runner, crash.then, crash.image.open, partial(_crashed, crash)):
                judge.crash_states += 1
                judge.points[f"{strike.effect} {strike.at.partition('#')[0]}"] += 1
                if crash.then not in swept:
                    judge.count(STEPS[SWEEP]())
                    swept.add(crash.then)


def _check(runner: "Runner", then: "Runner", open_site: Callable[[], Site], check: Check) -> bool:
    """Returns whether all of it could be judged."""
    with closing(open_site()) as site:
        twin = then.twin(site)
        try:
            with twin.guarded():
                check(twin)
        finally:
            twin.tally()
            runner.observer.breaches += twin.observer.breaches
    return not twin.cut_short


def _killed(check: Check, twin: "Runner") -> None:
    twin.stopped("kill")
    check(twin)


def _crashed(crash: CrashState, twin: "Runner") -> None:
    (thread, call, effect, outcome), strike = crash.performed, crash.image.strike
    bystanders = [each for each in twin.threads if thread is None or each.ref != thread.ref]
    struck = next((each for each in twin.threads if each not in bystanders), None)
    if thread and struck and not outcome.struck:  # What its compaction was seen to keep.
        struck.choices = thread.choices.copy()
    if not crash.image.replied:
        outcome = Outcome("died", requests=outcome.requests[: crash.image.requests])
    outcome = outcome._replace(struck=outcome.struck or strike.at != END, death=strike.death)
    twin.strike(SWEEP)
    try:
        with twin.guarded():
            with twin.observer.unjudged():
                twin.apply(Performed(struck, call, effect, outcome))
            for each in twin.threads:
                each.choices = {}  # Later turns go their own way.
            recover(twin, [each for each in twin.threads if each not in bystanders])
    except Violated as violated:
        violated.strike = strike
        raise


def rehearse(runner: "Runner", performed: Performed, before: Callable[[], Site]) -> None:
    """Learn what a compaction that a death has struck would have kept, from the storage before."""
    thread, call, effect, _ = performed
    assert thread is not None
    left = runner.site.clone()
    with closing(before()) as site, suppress(ReadFailed, Disturbed):
        twin = runner.twin(site)
        twin.observer.recorder, unstruck = None, twin.threads[runner.threads.index(thread)]
        if site.call(Resume(thread.ref)).status == "ok":
            with twin.observer.unjudged():
                effect(twin, unstruck, site.call(call))
                twin.observer.read(unstruck)
            thread.choices |= unstruck.choices
    left().close()
