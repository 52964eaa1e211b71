"""The state of storage in which a scenario failed, and so the failure's cause.

Many things are true of it, and the cause keeps those of the first kind that there is:

    damage that can be seen in a file      glued line
    a call that was cut short              unfinished fork
    any other fault that struck            change of the clock

Beside them it keeps the setting: what the scenario's operations put there, such as a compaction.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from rollcheck.faults.deaths import PowerLoss
from rollcheck.model.causes import Cause
from rollcheck.model.results import FLAWS
from rollcheck.model.step import Step
from rollcheck.model.threads import Threads
from rollcheck.stateful_tests.operations import TEXT_FACTS
from rollcheck.stateful_tests.running.checker import Violated
from rollcheck.stateful_tests.running.flaws import incomplete, is_text, lines_of
from rollcheck.stateful_tests.running.harms import TWO_WRITERS
from rollcheck.targets.store import Store

INCOMPLETE, STRUCK = "incomplete file", "crash or failed call"
MANY_TURNS, SEVERAL_THREADS = 16, 3


def cause_of(violated: Violated, model: Threads, store: Store) -> Cause:
    faults, setting = declared(violated.steps, violated.faults)
    setting |= {"many turns"} if model.turns >= MANY_TURNS else set()
    several = len(model.followed) + len(model.strangers) >= SEVERAL_THREADS
    setting |= {"several threads"} if several else set()
    own, others, implied = _harmed(violated)
    struck = any(each.fault for step in violated.steps for each in step.chain())
    flaws = list(_flaws(violated, store)) if struck else []
    seen = set(flaws[:1])  # The others may only follow from it.
    coarse = {STRUCK} if seen or any(harm.fact != TWO_WRITERS for harm in violated.harms) else set()
    if model.forfeit:  # The store never claimed to survive that, whatever it has left.
        seen = own = others = faults & {PowerLoss.cause}
    damage = seen or own or others or faults
    state = damage | (setting - TEXT_FACTS if seen else setting)
    if violated.symptom.specific and damage:  # The error says more than any of it.
        state = coarse or damage
    facts = {*violated.faults, *flaws, *own, *others, *implied, *coarse, *faults, *setting}
    shows = tuple(dict.fromkeys(n for each in violated.broken.values() for n in each.symptom.names))
    first = (*shows, violated.invariant)
    return Cause(shows, frozenset(state), not damage, first, frozenset(facts))


def declared(steps: Iterable[Step], struck: Collection[str]) -> tuple[set[str], set[str]]:
    """What stands in a cause for the faults that struck, and for the operations."""
    faults, setting = set[str](), set[str]()
    for step in (nested for each in steps for nested in each.chain()):
        if step.fault:
            faults |= {step.cause} if step.name in struck else set()
            continue
        setting.add(step.cause)
        for name, value in step.changed().items():
            if not (argument := step.arguments[name]).incidental:
                word = name if value is True else f"{name}={value}"
                setting.update(argument.alike.get(value, [word]))
    return faults - {""}, setting - {""}


def _harmed(violated: Violated) -> tuple[set[str], set[str], set[str]]:
    """The facts about the thread at fault, those about others, and those that follow."""
    own, others, implied = set[str](), set[str](), set[str]()
    thread = violated.thread
    for harm in violated.harms:
        if harm.fact:
            its = thread is None or not {thread.ref, *thread.sources}.isdisjoint(harm.threads)
            fact = harm.fact if its else f"{harm.fact} elsewhere"
            (implied if not harm.telling else own if its else others).add(fact)
            implied.add(harm.fact.removeprefix("unfinished ") if its else fact)
    return own, others, implied


def logs_of(violated: Violated, store: Store) -> list[str]:
    """Those that the thread at fault is read from, oldest first, as far as can be told."""
    ref, files = violated.thread.ref if violated.thread else "", store.files
    if "rollout" in store.claims.capabilities:
        return [log.name for log in files.lineage(ref)] if ref else []
    logs = files.line_logs()
    refs = (*violated.thread.sources, ref) if violated.thread else ()
    return [name for each in refs for name in logs if each in name] or logs


def _flaws(violated: Violated, store: Store) -> Iterator[str]:
    logs = logs_of(violated, store)
    struck = {harm.file for harm in violated.harms if harm.file} - {*store.files.line_logs()}
    rollout = "rollout" in store.claims.capabilities
    for name in logs if rollout else dict.fromkeys([*logs, *sorted(struck)]):
        with suppress(OSError):  # It has been renamed, or is a folder.
            lines = lines_of(store.storage.read(name), rollout)
            if incomplete(lines):
                yield INCOMPLETE
            else:
                yield from (FLAWS[line.flaw][0] for line in lines if line.flaw)
            if any(line.flaw and not is_text(line.data) for line in lines):
                yield from (FLAWS[flaw][0] for flaw in ("encoding", "torn"))
