"""One fixed scenario or more for each thing that a target can claim.

A claim that could not be tested is no pass, and whether it was tested must not be left to chance.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress

from rollcheck.faults.deaths import (
    Cancel,
    Crash,
    HookStop,
    IoError,
    Kill,
    PowerLoss,
    ShortWrite,
    SummaryFails,
    Sweep,
)
from rollcheck.faults.edits import DeleteProjection, ForeignTurn, JunkLine, TornTail
from rollcheck.faults.rivals import SecondWriter
from rollcheck.model.calls import END
from rollcheck.model.script import LONG
from rollcheck.model.step import Step
from rollcheck.stateful_tests.choosing.menu import Menu, selected
from rollcheck.stateful_tests.operations import (
    CWDS,
    Compact,
    Exit,
    Fork,
    LongTurn,
    Page,
    Restart,
    Revert,
    Start,
    Turn,
)
from rollcheck.stateful_tests.running.checker import Judge, Violated
from rollcheck.stateful_tests.running.runner import Runner
from rollcheck.stateful_tests.steps.adapters import Overtaken, TornLine
from rollcheck.targets.base import Target

CRASHES, RETAINS = "images", "retains"
LEADS = (4, 8, 16, 32)  # Turns. A store may decline to compact a short history.
SYNCS_MAX = 4  # Of each name in one call. The last are taken, which nothing writes over.


def scenarios(lead: list[Step]) -> list[tuple[str, Sequence[Step]]]:
    """Each under the claim that it tests: a feature, or `retains`.

    One under "" tests none, and is run if the target can take it.
    """
    return [
        (RETAINS, [*lead, Compact(), Restart(), *lead, Compact()]),
        ("", [Turn(prompt="cjk", answer="emoji"), Turn(prompt="line-separators")]),
        ("", [Turn(), Kill(), Crash(Turn(), END), *lead, Crash(Compact(), END)]),
        (CRASHES, [Sweep(Start()), Sweep(Turn()), Sweep(Start()), Sweep(Turn())]),
        (CRASHES, [*lead, Sweep(Compact()), Sweep(Turn()), Sweep(Restart())]),
        (CRASHES, [Turn(), Sweep(Exit())]),
        ("", [Turn(), Turn(), Sweep(Fork())]),
        ("", [Turn(), Turn(), Sweep(Revert())]),
        ("", [Turn(), IoError(Turn(), "log.append"), Turn(), IoError(Turn(), "db.commit")]),
        ("", [Turn(), ShortWrite(Turn(), "log.append"), Turn()]),
        ("survives-power-loss", [Turn(), PowerLoss(Turn(), END)]),
        ("", [*lead, PowerLoss(Compact(), END)]),
        ("line-logs", [Turn(), TornLine()]),
        ("second-writer", [Turn(), SecondWriter()]),
        ("concurrent-compaction", [*lead, Overtaken()]),
        ("projection-file", [Turn(), Turn(), DeleteProjection()]),
        ("fork", [Turn(), Fork(), Turn(thread=1)]),
        ("fork-at-turn", [Turn(), Turn(), Fork(drop=1)]),
        ("subagents", [Turn(), Fork(subagent=True)]),
        ("revert", [Turn(), Turn(), Revert(), Turn(), Revert()]),
        ("legacy", [Start(legacy=True), Turn()]),
        ("rollback", [Start(legacy=True), Turn(), Turn(), Revert(), Turn()]),
        ("paging", [Turn(), Turn(), Page()]),
        ("tools", [Turn(tools=2)]),
        ("auto-compaction", [Turn(), Turn(overflow="tool")]),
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
        *((f"content:{content}", [LongTurn(prompt=content)]) for content in LONG),
        *((f"content:{each}", [Turn(prompt=each)]) for each in ("empty", "lone-surrogate")),
    ]


def lead_to_compaction(target: Target) -> list[Step]:
    """Turns after which the store compacts when asked, if it ever does."""
    judge = Judge(target.claims, ())
    with closing(Runner(target.open(), judge)) as runner, suppress(Violated):
        for turns in LEADS:
            for step in (*[Turn()] * (turns - runner.steps), Compact()):
                runner.run(step)
            if judge.steps[Compact.name]:
                return [Turn()] * turns
    return [Turn()] * LEADS[0]


def claims_of(menu: Menu) -> set[str]:
    """Every target claims to survive a kill, which crash images test."""
    return {CRASHES, *menu.capabilities, *([RETAINS] if menu.target.claims.retains else [])}


def failed_syncs(menu: Menu) -> Iterator[tuple[str, list[Step]]]:
    if "power-loss" in menu.target.claims.survives and IoError in menu.kinds:
        for during in (Turn(), Compact()):
            for name, count in menu.points(during).items():
                for nth in range(1, count + 1)[-SYNCS_MAX:] if ".sync" in name else ():
                    failed = IoError(during, f"{name}#{nth}".removesuffix("#1"))
                    yield "", [Turn(), Turn(), PowerLoss(failed, END)]


def due(menu: Menu) -> Iterator[tuple[str, list[Step]]]:
    """The scenarios whose faults were asked for, each with its claim if the target makes it."""
    claims = claims_of(menu)
    for claim, steps in (*scenarios(lead_to_compaction(menu.target)), *failed_syncs(menu)):
        if selected(steps, menu.faults) and claim in (*claims, "", RETAINS):
            yield claim if claim in claims else "", list(steps)


def exercised(judge: Judge, steps: list[Step]) -> bool:
    """Whether the run has seen steps like these take effect."""
    nested = [each for step in steps for each in step.chain()]
    return all(judge.steps[each.name] and each.requires() <= judge.exercised for each in nested)


def untested(claim: str, steps: list[Step], menu: Menu, judge: Judge) -> str:
    """The error for a claim that its scenarios did not test."""
    what = "no crash state was checked" if claim == CRASHES else f"`{claim}` was never checked"
    if not menu.missing(steps):
        return f"{what}: it did not take effect in `{'; '.join(map(str, steps))}`"
    struck = ",".join(kind.name for kind in menu.kinds if kind.fault and judge.steps[kind.name])
    return f"{what}, which this machine cannot do. To ask for less: --faults {struck or 'none'}"
