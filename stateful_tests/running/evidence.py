"""The account of a failed check: its cause and, if the execution was recorded, its evidence."""

from collections.abc import Iterator
from contextlib import contextmanager

from rollcheck.model import symptoms
from rollcheck.model.codex.observations import LogSeen
from rollcheck.model.observations import HistorySeen, ListingSeen
from rollcheck.model.records import plain
from rollcheck.model.results import Evidence, Moment
from rollcheck.model.script import ROLES
from rollcheck.stateful_tests.running.checker import Violated
from rollcheck.stateful_tests.running.contents import Contents
from rollcheck.stateful_tests.running.recorder import Recorder
from rollcheck.stateful_tests.running.runner import StoreRunner
from rollcheck.stateful_tests.running.sentences import sentence
from rollcheck.stateful_tests.running.state import cause_of


@contextmanager
def explaining(runner: StoreRunner) -> Iterator[None]:
    """Explains a violation while the storage that it showed in is still there.

    It raises `HarnessError` instead if the store's surroundings are to blame.
    """
    try:
        yield
    except Violated as violated:
        if not violated.says:  # Otherwise it showed in a copy.
            runner.store.storage.vouch()
            explain(violated, runner)
        raise


def explain(violated: Violated, runner: StoreRunner) -> None:
    store, recorder = runner.store, runner.checker.recorder
    violated.cause = cause_of(violated, runner.model, store)
    if recorder:
        recorder.store = store
        violated.evidence = evidence_of(violated, recorder)
    violated.says = sentence(violated, store.files.projection)


def evidence_of(violated: Violated, recorder: Recorder) -> Evidence:
    ref, seen = violated.thread.ref if violated.thread else "", violated.seen
    views, contents = recorder.views.get(ref, {}), Contents(violated, recorder)
    evidence = Evidence(recorder.timeline[:], contents.lines, files=contents.files)
    evidence.stderr, evidence.struck = recorder.store.stderr(), sorted(violated.struck)
    evidence.histories = {view: list(map(plain, tokens)) for view, (tokens, _) in views.items()}
    evidence.sightings = {view: sighting for view, (_, sighting) in views.items()}
    evidence.offset_projected = recorder.offsets.get(ref)
    evidence.thread = recorder.name(ref) if ref else ""
    evidence.threads = {name: plain(thread) for thread, name in recorder.names.items()}
    symptom = violated.symptom
    if symptom.view in (symptoms.HISTORY, symptoms.LOG, symptoms.LISTING) and not symptom.error:
        evidence.histories["expected"] = list(symptom.due)
        live = "resumed" if ref in recorder.restarted else "live"
        named = {HistorySeen: live, LogSeen: "log", ListingSeen: "projected"}
        evidence.view = named.get(type(seen), live)
        for token in (*symptom.due, *symptom.subjects):
            evidence.reasons[token] = _reason(token, violated, recorder, evidence.thread)
    return evidence


def _reason(token: str, violated: Violated, recorder: Recorder, thread: str) -> str:
    """Why a message was due, or was not."""
    timeline, bare = recorder.timeline, token.partition("(")[0]
    if bare not in recorder.said:
        return "it was there before these calls"
    index, acknowledged = recorder.said[bare]
    call = timeline[index]
    if token not in violated.symptom.due:
        return _gone(token, call, [each for each in timeline[index + 1 :] if each.thread == thread])
    origin = f"{call.call} was acknowledged" if acknowledged else f"{call.call} had no reply"
    if call.thread != thread:
        return f"{origin} in {call.thread}, from which this one was forked"
    if acknowledged:
        return origin
    if recorder.shown.get(bare, len(timeline)) < len(timeline):
        return (
            f"{call.call} was not acknowledged, but {timeline[recorder.shown[bare]].call} showed it"
        )
    return f"{call.call} was not acknowledged, but what is shown needs it"


def _gone(token: str, call: Moment, later: list[Moment]) -> str:
    if "(" in token:
        return f"{call.call} stored it, and its role is {ROLES.get(token[0])}"
    for moment in reversed(later):
        if moment.call.startswith(("revert", "rollback", "compact")) and moment.answer != "died":
            return f"{moment.call} removed it, and replied {moment.answer}"
    return f"it is from {call.call} of {call.thread}, and should not be here"
