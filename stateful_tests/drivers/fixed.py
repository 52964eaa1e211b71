"""One fixed scenario or more for each thing that a target can claim.

A claim that could not be tested is no pass, and whether it was tested must not be left to chance.
"""

import time
from collections.abc import Hashable, Iterator, Sequence
from itertools import product

from rollcheck.faults.deaths import Crash, Kill, PowerLoss, Sweep
from rollcheck.faults.edits import DeleteProjection, ForeignTurn, JunkLine, TornLine, TornTail
from rollcheck.faults.errors import Cancel, HookStop, IoError, ShortWrite, SummaryFails
from rollcheck.faults.rivals import HandOver, Overlap, Overtaken, Race, SecondWriter
from rollcheck.faults.surroundings import SetClock
from rollcheck.model.calls import END, numbered
from rollcheck.model.capabilities import ALWAYS, CAPABILITIES
from rollcheck.model.script import CWDS
from rollcheck.model.step import Step
from rollcheck.stateful_tests import scenario
from rollcheck.stateful_tests.choosing.menu import Menu, selected
from rollcheck.stateful_tests.choosing.novelty import Novelty
from rollcheck.stateful_tests.drivers.replay import run_saved
from rollcheck.stateful_tests.operations import (
    ODD_CONTENTS,
    AbsentTurn,
    Archive,
    Compact,
    Delete,
    Exit,
    Fork,
    GoBack,
    LongTurn,
    Page,
    Restart,
    Revert,
    Start,
    Turn,
)
from rollcheck.stateful_tests.run import Run
from rollcheck.stateful_tests.running.checker import Coverage
from rollcheck.stateful_tests.running.execution import rehearse
from rollcheck.targets.base import Target

CRASHES, RETAINS = "images", "retains"
LEADS = (4, 8, 16, 32)  # Turns. A store may decline to compact a short history.
AWKWARD = [each for each in ODD_CONTENTS if CAPABILITIES[f"content:{each}"].source == ALWAYS]
IMAGES_OF_A_SHARE = 4  # For each sweep, beside the first of each family.
SHARE_MAX = 1.5  # Of the budget.
OVERLAPS_MAX = 6
SYNCS_MAX = 4  # Of each name in one call. The last are taken, which nothing writes over.


def scenarios(lead: list[Step]) -> list[tuple[str, Sequence[Step]]]:
    """Each under the claim that it tests: a capability, or `retains`.

    One under "" tests none, and is run if the target can take it.
    """
    awkward = [Turn(prompt=each, answer=each) for each in AWKWARD]
    return [
        (RETAINS, [*lead, Compact(), Restart(), *lead, Compact()]),
        ("", [*awkward, Restart(), Compact()]),
        ("", [*[Turn(prompt="repeated", answer="repeated")] * 2, Restart(), Turn(), Compact()]),
        ("", [LongTurn(prompt="100-kb", answer="100-kb"), Restart(), Compact()]),
        ("", [LongTurn(prompt="45-kb"), LongTurn(prompt="45-kb"), Turn(), Compact()]),
        *(("", [LongTurn(prompt=each), Compact()]) for each in ("over-budget", "at-budget")),
        ("", [Turn(), SetClock("back"), Turn(), Start(), Turn(), Compact()]),
        ("", [Turn(), Turn(), SetClock("back"), Revert(), Turn(), Fork()]),
        ("", [SetClock("still"), Turn(), Turn(), Start(), Turn(), Compact()]),
        ("", [Turn(), Kill(), Crash(Turn(), END), *lead, Crash(Compact(), END)]),
        (CRASHES, [Sweep(Start()), Sweep(Turn()), Sweep(Start()), Turn(), Sweep(Turn())]),
        (CRASHES, [*lead, Sweep(Compact()), Sweep(Turn()), Sweep(Restart())]),
        (CRASHES, [Turn(), Sweep(Exit())]),
        ("", [Turn(), Turn(), Sweep(Fork())]),
        ("", [Turn(), Turn(), Sweep(Revert())]),
        ("", [Turn(), IoError(Turn(), "log.append"), Turn(), IoError(Turn(), "db.commit")]),
        ("", [IoError(Turn(), "log.append"), Turn()]),
        ("", [Turn(), ShortWrite(Turn(), "log.append"), Turn()]),
        ("", [Turn(), ShortWrite(Turn(), "log.append", lasting=True), Turn()]),
        ("survives-power-loss", [Turn(), PowerLoss(Turn(), END)]),
        ("", [*lead, PowerLoss(Compact(), END)]),
        ("line-logs", [Turn(), TornLine()]),
        ("second-writer", [Turn(), SecondWriter()]),
        ("", [Turn(), HandOver(), Turn(), HandOver(), Start(), Turn(), HandOver("exits"), Turn()]),
        ("concurrent-compaction", [*lead, Overtaken()]),
        ("races", [Turn(), Race(Turn(), first=2), Race(Compact(), projectors=2, first=4)]),
        ("projection-file", [Turn(), Turn(), DeleteProjection()]),
        ("fork", [Turn(), Fork(), Turn(thread=1)]),
        ("", [Turn(), Fork(), GoBack(), Turn(), Fork()]),
        ("delete", [Turn(), Delete()]),
        ("", [Turn(), Fork(), Delete()]),
        ("archive", [Turn(), Archive(), Turn(), Archive()]),
        ("", [Turn(), Fork(), Archive(), Restart()]),
        ("fork-at-turn", [Turn(), Turn(), Fork(drop=1)]),
        ("subagents", [Turn(), Fork(subagent=True)]),
        ("revert", [Turn(), Turn(), Revert(), Turn(), Revert()]),
        ("", [Turn(), Revert()]),
        ("legacy", [Start(legacy=True), Turn()]),
        ("rollback", [Start(legacy=True), Turn(), Turn(), Revert(), Turn()]),
        ("", [Start(legacy=True), Turn(), *(s for turn in awkward for s in (turn, Revert()))]),
        (
            "",
            [Turn(), Turn(), Fork(drop=1), Turn(), Turn(), Revert(), Turn(), Page(), Page(size=2)],
        ),
        ("", [Turn(), Turn(), Revert(), AbsentTurn(), AbsentTurn(fork=True)]),
        ("paging", [Turn(), Turn(), Page()]),
        ("tools", [Turn(tools=2)]),
        ("auto-compaction", [Turn(), Turn(overflow="tool")]),
        ("events", [*lead, Compact(), Turn()]),
        ("remote-compaction", [Start(remote=True), Turn(overflow="tool"), Compact(), Turn()]),
        ("remote-compaction", [Start(remote=True), Turn(), Fork(), Restart(), Sweep(Compact())]),
        ("endings", [Turn(), Turn(ending="failed"), Turn(ending="interrupted")]),
        ("cancel", [Turn(), Cancel(Turn(), "model.respond")]),
        ("summary-errors", [*lead, SummaryFails(Compact())]),
        ("hooks", [*lead, HookStop(Compact())]),
        ("settings", [Turn(), Turn(cwd=CWDS[0])]),
        ("phases", [Turn(phase="commentary")]),
        ("rate-limits", [Turn(floats=True)]),
        ("rollout", [Turn(), TornTail()]),
        ("newer-records", [Turn(), JunkLine(junk="unknown-record")]),
        ("foreign-records", [Turn(), ForeignTurn()]),
        ("ordinal-policies", [Turn(), DeleteProjection("tolerant")]),
        ("reasoning", [Turn(reasoning=True), Restart(), Turn()]),
        ("content:metadata", [Turn(odd="numeric-ids"), *[Turn(odd="reused-ids")] * 2]),
        *(("", [LongTurn(odd=odd), Fork(), Turn()]) for odd in LongTurn.arguments["odd"].rare),
        ("content:image", [Turn(image=True), Restart(), Turn()]),
        *((f"content:{each}", [Turn(prompt=each)]) for each in ("empty", "lone-surrogate")),
    ]


def lead_to_compaction(target: Target) -> list[Step]:
    """Turns after which the store compacts when asked, if it ever does."""
    for turns in LEADS:
        if rehearse(target, [*[Turn()] * turns, Compact()]).checker.coverage.steps[Compact.name]:
            return [Turn()] * turns
    return [Turn()] * LEADS[0]


def claims_of(menu: Menu) -> set[str]:
    """Every target claims to survive a kill, which crash images test."""
    return {CRASHES, *menu.capabilities, *([RETAINS] if menu.target.claims.retains else [])}


def failed_syncs(menu: Menu) -> Iterator[tuple[str, list[Step]]]:
    """After a failure to make a file last, it is the next turn that would be lost."""
    if "power-loss" not in menu.target.claims.survives or IoError not in menu.kinds:
        return
    for during in filter(menu.takes, (Turn(), Compact(), Start(), Revert())):
        for name, count in menu.points(during).items():
            for nth in range(1, count + 1)[-SYNCS_MAX:] if ".sync" in name else ():
                failed = IoError(during, numbered(name, nth))
                if isinstance(during, Start | Revert):
                    yield "", [Turn(), Turn(), failed, PowerLoss(Turn(), END)]
                else:
                    yield "", [Turn(), Turn(), PowerLoss(failed, END)]


def overlaps(menu: Menu) -> Iterator[tuple[str, list[Step]]]:
    """Another process's change: before each kind of point in a shared turn, or before a lock."""
    if Overlap not in menu.kinds:
        return
    if menu.target.claims.second_writer == "shared":
        for name in [name for name in menu.points(Turn()) if name != END][:OVERLAPS_MAX]:
            yield "", [Turn(), Overlap(Turn(), name)]
    if "log.lock" in menu.points(Restart()):
        for other in ("turn", "compact", "revert"):
            yield "", [Turn(), Turn(), Overlap(Restart(), "log.lock", other), Turn()]


def races(menu: Menu) -> Iterator[tuple[str, list[Step]]]:
    """Each schedule, where that is cheap. Few of them make a given projector lose at the end."""
    if Race in menu.kinds and "stop" in (offered := menu.offered(Race)):
        bursts = sorted(set(offered["first"].values))
        for stop, first in product(dict.fromkeys(offered["stop"].values), bursts):
            yield "", [Turn(), *(Race(Turn(), 1, first, then, stop) for then in bursts)]


def due(menu: Menu) -> Iterator[tuple[str, list[Step]]]:
    """The scenarios whose faults were asked for, each with its claim if the target makes it."""
    claims = claims_of(menu)
    written = scenarios(lead_to_compaction(menu.target))
    for claim, steps in (*written, *failed_syncs(menu), *overlaps(menu), *races(menu)):
        if selected(steps, menu.faults) and claim in (*claims, "", RETAINS):
            yield claim if claim in claims else "", list(steps)


def exercised(coverage: Coverage, steps: list[Step]) -> bool:
    """Whether the run has seen steps like these take effect."""
    nested = [each for step in steps for each in step.chain()]
    return all(
        coverage.steps[each.name] and each.requires() <= coverage.exercised for each in nested
    )


def untested(claim: str, steps: list[Step], menu: Menu, coverage: Coverage) -> str:
    """The error for a claim that its scenarios did not test."""
    what = "no crash state was checked" if claim == CRASHES else f"`{claim}` was never checked"
    if not menu.missing(steps):
        return f"{what}: it did not take effect in `{'; '.join(map(str, steps))}`"
    struck = ",".join(kind.name for kind in menu.kinds if kind.fault and coverage.steps[kind.name])
    return f"{what}, which this machine cannot do. To ask for less: --faults {struck or 'none'}"


def run_share(run: Run, part: slice) -> set[Hashable]:
    """Some of the scenarios that every `check` runs. They count, but may overrun, the budget.

    Returns the families of the images that it has checked.
    """
    images = Novelty(run.options.seed, 0, run.coverage)
    run_saved(run, scenario.load_folders([scenario.SAVED])[part])
    for _, steps in list(due(run.menu))[part]:
        if not (run.stopped or run.used > SHARE_MAX or run.menu.missing(steps)):
            images.credit = sum(isinstance(step, Sweep) for step in steps) * IMAGES_OF_A_SHARE
            run.play(steps, free=True, select=images.select)
    return images.families


def run_fixed(run: Run, only_untested: bool = False) -> set[Hashable]:
    """Outside the budget. A claim that stays untested is an error.

    Returns the families of the images that it has checked.
    """
    started, menu, coverage = time.monotonic(), run.menu, run.coverage
    images, fixed = Novelty(run.options.seed, 0, coverage), list(due(menu))
    tested = {"", *(claim for claim, steps in fixed if exercised(coverage, steps))}
    for claim, steps in fixed:
        if run.stopped:
            return images.families
        if not (menu.missing(steps) or (only_untested and claim in tested)):
            images.credit = (
                sum(isinstance(step, Sweep) for step in steps) * run.target.images_budget
            )
            if not run.play(steps, free=True, select=images.select) or exercised(coverage, steps):
                tested.add(claim)
    run.seconds_free += time.monotonic() - started
    for claim, steps in dict(fixed).items():
        # A fault that was asked for by name has an error of its own if it is not supported.
        if claim not in tested and not (run.options.faults and menu.missing(steps)):
            run.errors.append(untested(claim, steps, menu, coverage))
    return images.families
