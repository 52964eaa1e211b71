"""The sentence that opens a violation, for someone who knows the store and not rollcheck."""

import re
from contextlib import suppress

from rollcheck.model import phrases, symptoms
from rollcheck.model.invariants import INVARIANTS
from rollcheck.model.observations import Called, HistorySeen
from rollcheck.model.records import plain
from rollcheck.model.results import StoredFile
from rollcheck.reports.words import value_text
from rollcheck.stateful_tests.running.checker import Violated
from rollcheck.stateful_tests.running.harms import operation_of
from rollcheck.stateful_tests.running.state import declared

PATH = re.compile(r"\$STORE/[^\s:'\"]+")
EVENTS_MAX = 2
SINCE = {"compaction": "a compaction", "fork": "a fork", "revert": "a revert"}
SINCE |= dict.fromkeys(("resume", "crash", "second-writer"), "a restart")
# Who shows a view: as it lacks something, and as it holds something.
SHOWERS = {
    "turn": ("the model was not sent", "the model was sent"),
    "summary": ("the summariser was not given", "the summariser was given"),
    "read": ("the history lacked", "the history held"),
    symptoms.LOG: ("a replay of {log} lacked", "a replay of {log} held"),
    symptoms.LISTING: ("the listing of turns lacked", "the listing of turns held"),
}
REMOVALS = dict.fromkeys(("revert", "rollback"), "had been undone")
REMOVALS["compact"] = "a compaction had replaced"
WRONGS = {
    symptoms.DOUBLED: "{holds} {messages} twice",
    symptoms.REORDERED: "{holds} its messages in the wrong order",
    symptoms.WRONG_ROLE: "{holds} {messages} under the role {role}",
    symptoms.WRONG_TURNS: "the turns were listed as {observed}, and not as {expected}",
    symptoms.CUT_SHORT: "{holds} only the start of {messages}",
    symptoms.ALTERED: "{holds} an altered {messages}",
}


class Value:
    """In a template it reads as text, and can be indexed."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __getitem__(self, key: str) -> object:
        return self.value[key]  # type: ignore[index]

    def __format__(self, _: str) -> str:
        text = " or ".join(map(value_text, symptoms.options(self.value)))
        return text if text.isdecimal() else f"“{text if len(text) < 80 else text[:79] + '…'}”"


def sentence(violated: Violated, database: str) -> str:
    symptom, evidence, seen = violated.symptom, violated.evidence, violated.seen
    own = [file.name for file in evidence.files if file.role == StoredFile.OWN]
    names = {
        "thread": evidence.thread if len(evidence.threads) > 1 else "the thread",
        "log": phrases.file_name(own[0]) if own else "the log",
        "database": database or "the database",
        "messages": phrases.messages(symptom.subjects) or "a message",
        "role": "".join(symptom.subjects[:1]).rpartition(" ")[2].rstrip(")"),
        "expected": Value(violated.expected),
        "observed": Value(violated.observed),
        "error": plain(PATH.sub(lambda path: phrases.file_name(path[0]), symptom.error)),
    }
    shower = seen.source if isinstance(seen, HistorySeen) else symptom.view
    lacks, holds = SHOWERS.get(shower, SHOWERS["read"])
    names |= {"lacks": lacks.format_map(names), "holds": holds.format_map(names)}
    what = f"this rule broke: {INVARIANTS[violated.invariant].rule.removesuffix('.')}"
    with suppress(LookupError, TypeError, ValueError):  # A plugin's template may not fit.
        what = _template(violated).format_map(names) or what
    text = ", ".join(filter(None, [_occasion(violated), what]))
    return f"{text[0].upper()}{text[1:]}{'' if text.endswith('.') else '.'}"


def _template(violated: Violated) -> str:
    symptom, seen = violated.symptom, violated.seen
    if symptom.view == symptoms.THREADS:
        return "the list of threads left out {thread}"
    if symptom.error:
        what = "reading {thread}"
        if isinstance(seen, Called):
            what = phrases.with_article(operation_of(seen.call, seen.outcome))
            what += " of {thread}" if seen.thread else " of a thread"
        return f"{what} ended with “{{error}}”"
    if symptom.kind == symptoms.LOST:
        return "{lacks} {messages}, " + _why(violated)
    if symptom.kind == symptoms.EXTRA:
        reason = violated.evidence.reasons.get(symptom.subjects[0], "")
        why = (words for call, words in REMOVALS.items() if reason.startswith(call))
        return "{holds} {messages}, which " + next(why, "should not be there")
    return WRONGS.get(symptom.kind) or INVARIANTS[violated.invariant].says


def _why(violated: Violated) -> str:
    reasons = [violated.evidence.reasons.get(token, "") for token in violated.symptom.subjects]
    if violated.invariant == "summary-covers-removed" and violated.seen.source != "summary":
        return "which a compaction had removed without giving it to the summariser"
    if "unfinished fork" in violated.cause.facts:
        return "although the store offers this fork like any whole thread"
    if all("was acknowledged" in reason for reason in reasons):
        return "which had been acknowledged"
    return "which it had already shown" if any("showed" in r for r in reasons) else "which was due"


def _occasion(violated: Violated) -> str:
    """What had happened: the last faults that struck, and any restart since."""
    harms = [each for each in violated.harms if each.fact or each.file] or violated.harms
    events = list(dict.fromkeys(harm.event for harm in harms))[-EVENTS_MAX:]
    faults, _ = declared(violated.steps, violated.faults)
    others = [each for each in sorted(faults) if each not in " ".join([*events, "power cut"])]
    if "power-loss" in violated.faults and "power cut" not in " ".join(events):
        events.append("a power cut")
    elif not events and not {"kill", "crash"}.isdisjoint(violated.faults):
        events.append("a kill")
    if (last := SINCE.get(violated.since)) and last not in "".join(events[-1:]):
        events.append(last)
    parts = {
        "with": phrases.listed(list(map(phrases.with_article, others))),
        "after": ", then ".join(events),
    }
    return ", ".join(f"{word} {nouns}" for word, nouns in parts.items() if nouns)
