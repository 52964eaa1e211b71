"""The plainest use of everything that an adapter declares, before any fault.

What goes wrong here is nearly always the adapter's mistake, so it is reported as one and not as
the store's. It also closes the ways in which a claim could pass for lack of being checked.
"""

from contextlib import closing, suppress

from rollcheck.faults.storage.images import Image
from rollcheck.model import calls
from rollcheck.model.calls import Call, Outcome
from rollcheck.model.script import Script, tokens_of
from rollcheck.targets.base import ReadFailed
from rollcheck.targets.protocol.store import AdapterSite

UNTRUE = "hello declares more than the adapter does"
OUTSIDE = "the store keeps its files outside hello's `folder`"


def audition(site: AdapterSite) -> None:
    try:
        _stays_in_folder(site)
        thread = _must(site, calls.Start()).thread or ""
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
    except ReadFailed as failed:
        raise site.blame("a read failed with no fault active", str(failed)) from None
    _turn(site, thread, Script(4))
    _must(site, calls.Converse(thread, Script(5, prompt=None)), "refused")
    site.stop(None)


def _must(site: AdapterSite, call: Call, otherwise: str = "ok") -> Outcome:
    outcome = site.call(call)
    if outcome.status not in ("ok", otherwise):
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


def _stays_in_folder(site: AdapterSite) -> None:
    """Files elsewhere meet no fault, and are in no image. It leaves the folder empty."""
    thread = _must(site, calls.Start()).thread or ""
    _turn(site, thread, Script(1))
    site.history(thread)
    site.stop(None)
    folder_alone = site.clone()
    resumes = _shows(site, thread)
    with closing(folder_alone()) as copy:
        assert isinstance(copy, AdapterSite)
        if not _shows(copy, thread):
            site.vouch()
            if resumes:
                raise copy.blame("a thread does not resume from its folder alone", OUTSIDE)
    site.storage.restore(Image.of({}))
    if _shows(site, thread):
        raise site.blame("a thread was resumed from an empty folder", OUTSIDE)
    site.stop("kill")
    site.storage.restore(Image.of({}))


def _shows(site: AdapterSite, thread: str) -> bool:
    with suppress(ReadFailed):
        if site.call(calls.Resume(thread)).status == "ok":
            return bool(tokens_of(site.history(thread).items))
    return False
