"""The plainest use of everything that an adapter declares, before any fault.

What goes wrong here is nearly always the adapter's mistake, so it is reported as one and not as
the store's. It also closes the ways in which a claim could pass for lack of being checked.
"""

from contextlib import closing, suppress

from rollcheck.model import calls
from rollcheck.model.calls import Call, Outcome
from rollcheck.model.script import Script, tokens_of
from rollcheck.stateful_tests.runner import Violated
from rollcheck.stateful_tests.targets.protocol.site import AdapterSite

UNTRUE = "hello declares more than the adapter does"


def audition(site: AdapterSite) -> None:
    thread = _must(site, calls.Start()).thread or ""
    if str(site.folder) in thread:
        raise site.blame("a thread's id holds the folder's path", "make it relative to the folder")
    try:
        turn = _turn(site, thread, Script(1))
        _views(site, thread)
        if "fork" in site.declared:
            _must(site, calls.Fork(thread, turn if "fork-at-turn" in site.declared else None))
        if "revert" in site.declared:
            _must(site, calls.Revert(thread, _turn(site, thread, Script(2))))
        if "rollback" in site.declared:
            legacy = _must(site, calls.Start(legacy=True)).thread or ""
            _turn(site, legacy, Script(3))
            _must(site, calls.RollBack(legacy, 1))
    except Violated as violated:
        raise site.blame(
            "a read failed with no fault active", violated.breaches[0].observed
        ) from None
    _compaction(site, thread)
    site.stop(None)
    _stays_in_folder(site, thread)


def _must(site: AdapterSite, call: Call) -> Outcome:
    outcome = site.call(call)
    if outcome.status != "ok":
        cause = "the operation is not implemented, or the adapter has a bug"
        raise site.blame(f"a first, plain request failed: {outcome.message}", cause)
    return outcome


def _turn(site: AdapterSite, thread: str, script: Script) -> str:
    outcome = _must(site, calls.Converse(thread, script))
    if outcome.turn is None:
        raise site.blame("the reply has no `turn`", "fork-at-turn, revert and listing need its id")
    if "model" in site.declared and not any(each.kind == "turn" for each in outcome.requests):
        raise site.blame("`model` is declared, but the turn did not ask the model", UNTRUE)
    return outcome.turn


def _views(site: AdapterSite, thread: str) -> None:
    site.history(thread)
    if "listing" in site.declared:
        site.listing(thread)
    if "thread-list" in site.declared:
        site.threads()
    found = {
        "logs": "logs" not in site.greeting or site.line_logs(),
        "projection": "projection" not in site.greeting or site.projection_files(),
        "rollout": "rollout" not in site.declared or site.logs(thread),
    }
    for claim, files in found.items():
        if not files:
            raise site.blame(f"`{claim}` is declared, but a turn left no such file", UNTRUE)


def _compaction(site: AdapterSite, thread: str) -> None:
    _turn(site, thread, Script(4))
    outcome = _must(site, calls.Converse(thread, Script(5, prompt=None)))
    if not outcome.requests:
        raise site.blame("`compact` asked for no summary", 'write {"ask": "summary", ...} first')


def _stays_in_folder(site: AdapterSite, thread: str) -> None:
    """Files outside the folder would meet no fault, and pass."""
    with closing(site.sibling(None)) as empty, suppress(Violated):
        if empty.call(calls.Resume(thread)).status == "ok" and tokens_of(
            empty.history(thread).items
        ):
            problem = "a thread was resumed from an empty folder"
            raise empty.blame(problem, "the store keeps its files outside hello's `folder`")
