"""The plainest use of everything that an adapter declares, before any fault.

What goes wrong here is nearly always the adapter's mistake, so it is reported as one and not as
the store's. It also closes the ways in which a claim could pass for lack of being checked.
"""

from contextlib import suppress

from rollcheck.faults.storage.images import Image
from rollcheck.model import calls
from rollcheck.model.calls import Call, Outcome
from rollcheck.model.script import Script, tokens_of
from rollcheck.targets.protocol.store import ProtocolStore
from rollcheck.targets.store import ReadFailed

UNTRUE = "hello declares more than the adapter does"
OUTSIDE = "the store keeps its files outside hello's `folder`"


def audition(store: ProtocolStore) -> None:
    claimed = store.claims.capabilities
    try:
        _stays_in_folder(store)
        thread = _must(store, calls.Start()).thread or ""
        turn = _turn(store, thread, Script(1))
        _views(store, thread)
        if "fork" in claimed:
            _must(store, calls.Fork(thread, turn if "fork-at-turn" in claimed else None))
        if "revert" in claimed:
            _must(store, calls.Revert(thread, _turn(store, thread, Script(2))))
        if "rollback" in claimed:
            legacy = _must(store, calls.Start(legacy=True)).thread or ""
            _turn(store, legacy, Script(3))
            _must(store, calls.RollBack(legacy, 1))
        for capability, removal in (("archive", calls.Archive), ("delete", calls.Delete)):
            if capability in claimed:
                other = _must(store, calls.Start()).thread or ""
                _turn(store, other, Script(6))
                _must(store, removal(other))
    except ReadFailed as failed:
        raise store.blame("a read failed with no fault active", str(failed)) from None
    _turn(store, thread, Script(4))
    _must(store, calls.Converse(thread, Script(5, prompt=None)), "refused")
    store.stop(None)


def _must(store: ProtocolStore, call: Call, otherwise: str = "ok") -> Outcome:
    outcome = store.call(call)
    if outcome.status not in ("ok", otherwise):
        cause = "the operation is not implemented, or the adapter has a bug"
        raise store.blame(f"a first, plain request failed: {outcome.message}", cause)
    return outcome


def _turn(store: ProtocolStore, thread: str, script: Script) -> str:
    outcome = _must(store, calls.Converse(thread, script))
    if outcome.turn is None:
        raise store.blame("the reply has no `turn`", "fork-at-turn, revert and listing need its id")
    asked = any(each.kind == "turn" for each in outcome.requests)
    if "model" in store.claims.capabilities and not asked:
        raise store.blame("`model` is declared, but the turn did not ask the model", UNTRUE)
    return outcome.turn


def _views(store: ProtocolStore, thread: str) -> None:
    claimed = store.claims.capabilities
    store.history(thread)
    if "listing" in claimed:
        store.listing(thread)
    if "thread-list" in claimed:
        store.threads()
    files = store.files
    found = {
        "logs": not files.logs or files.line_logs(),
        "projection": not files.projection or files.projection_files(),
        "rollout": "rollout" not in claimed or files.lineage(thread),
    }
    for claim, names in found.items():
        if not names:
            raise store.blame(f"`{claim}` is declared, but a turn left no such file", UNTRUE)


def _stays_in_folder(store: ProtocolStore) -> None:
    """Files elsewhere meet no fault, and are in no image. It leaves the folder empty."""
    thread = _must(store, calls.Start()).thread or ""
    _turn(store, thread, Script(1))
    store.history(thread)
    store.stop(None)
    folder_alone, resumes = store.storage.image(), _shows(store, thread)
    with store.opened(folder_alone) as copy:
        if not _shows(copy, thread):
            store.storage.vouch()
            if resumes:
                raise copy.blame("a thread does not resume from its folder alone", OUTSIDE)
    with store.opened(Image.of({})) as empty:
        if _shows(empty, thread):
            raise empty.blame("a thread was resumed from an empty folder", OUTSIDE)
    store.replace(Image.of({}))


def _shows(store: ProtocolStore, thread: str) -> bool:
    with suppress(ReadFailed):
        if store.call(calls.Resume(thread)).status == "ok":
            return bool(tokens_of(store.history(thread).items))
    return False
