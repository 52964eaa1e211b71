"""What each call must answer."""

from rollcheck.model.calls import Archive, Converse, Delete, Misdirected, Resume
from rollcheck.model.invariants.registry import Compare, invariant
from rollcheck.model.observations import Called, DeletedSeen, ThreadsSeen
from rollcheck.model.symptoms import CALL, THREADS
from rollcheck.model.turns import declined


@invariant("thread-resumes", on=Called, view=CALL)
def thread_resumes(seen: Called) -> Compare:
    """A thread that holds acknowledged turns can be resumed, whatever a crash left at its end."""
    thread, outcome = seen.thread, seen.outcome
    if not isinstance(seen.call, Resume) or outcome.struck or seen.rival:
        return None
    if thread is None or not thread.established or thread.damaged or _excused(seen):
        return None
    return "ok", _answer(seen)


@invariant("operations-succeed", on=Called, view=CALL)
def operations_succeed(seen: Called) -> Compare:
    """With no fault active, an operation ends as scripted and is saved, or rightly refused."""
    thread, call, outcome = seen.thread, seen.call, seen.outcome
    if outcome.struck or seen.rival or isinstance(call, Resume) or _excused(seen):
        return None
    if isinstance(call, Misdirected):
        return "refused", outcome.status if outcome.status == "refused" else _answer(seen)
    needed = thread and thread.has_forks and isinstance(call, Delete | Archive)
    if needed and outcome.status == "refused":
        return None
    if not isinstance(call, Converse):
        excused = thread is not None and (thread.damaged or thread.untold)
        return None if excused and outcome.status != "died" else ("ok", _answer(seen))
    if call.script.prompt is None and declined(call.script, outcome):
        return None
    if call.script.awkward and outcome.status in ("refused", "error"):
        return None
    if call.script.mishap:
        return "ok", _answer(seen)
    return ("ok", call.script.ending), (_answer(seen), outcome.ending)


def _excused(seen: Called) -> bool:
    return seen.excused and not (seen.outcome.status == "ok" and seen.outcome.saved)


def _answer(seen: Called) -> str:
    outcome = seen.outcome
    if outcome.status == "ok":
        return "ok" if outcome.saved else "ok, but not saved"
    return f"{outcome.status}: {outcome.message}"


@invariant(
    "compacts-when-due",
    on=Called,
    says="the store asked the model for {observed}, and not for {expected}",
)
def compacts_when_due(seen: Called) -> Compare:
    """A compaction asks only for summaries, and one comes once usage passes the limit mid-turn."""
    call, outcome = seen.call, seen.outcome
    if not isinstance(call, Converse) or outcome.struck or outcome.status != "ok":
        return None
    if call.script.mishap or declined(call.script, outcome):
        return None
    kinds = [request.kind for request in outcome.requests]
    if seen.thread and not seen.thread.claims.summarises_all:  # It may ask several times in a row.
        pairs = zip(kinds, ["", *kinds], strict=False)
        kinds = [kind for kind, last in pairs if not kind == last == "summary"]
    if call.script.prompt is None:
        return ["summary"], kinds
    # A store that does not go by reported usage may compact whenever it likes.
    if "turn" not in kinds or not (
        seen.thread and "auto-compaction" in seen.thread.claims.capabilities
    ):
        return None
    expected = ["turn"] * len(call.script.moves)
    if call.script.overflow == "tool":
        expected.insert(1, "summary")
    return expected, kinds[1:] if kinds[0] == "summary" else kinds


@invariant(
    "hook-stops",
    on=Called,
    needs="hooks",
    says="a hook told the turn to stop, and it did not stop there",
)
def hook_stops(seen: Called) -> Compare:
    """A hook's stop ends the turn: before the summary is requested, or right after the install."""
    call, outcome = seen.call, seen.outcome
    if not isinstance(call, Converse) or outcome.struck or outcome.status != "ok":
        return None
    script, kinds = call.script, [request.kind for request in outcome.requests]
    if script.mishap not in ("pre_compact", "post_compact"):
        return None
    if script.prompt is not None and script.overflow != "tool" and "summary" not in kinds:
        return None
    summaries = ["summary"] if script.mishap == "post_compact" else []
    return ("interrupted", summaries), (outcome.ending, kinds[kinds[:1] == ["turn"] :])


@invariant(
    "single-writer",
    on=Called,
    needs="second-writer",
    says="a second process that opened {thread} was answered {observed}, not {expected}",
)
def single_writer(seen: Called) -> Compare:
    """While one process holds a thread, a second is refused, unless the store shares threads."""
    if not (seen.rival and isinstance(seen.call, Resume) and seen.thread) or seen.thread.forfeit:
        return None
    shared = seen.thread.claims.second_writer == "shared"
    status = seen.outcome.status
    return "ok" if shared else "refused", _answer(seen) if status == "died" else status


@invariant("threads-listed", on=ThreadsSeen, needs="thread-list", view=THREADS)
def threads_listed(seen: ThreadsSeen) -> Compare:
    """Every thread that holds acknowledged turns is in the store's list of threads."""
    due = [thread.ref for thread in seen.known if thread.due_in_list]
    due, listed = [*sorted(seen.older), *due], set(seen.listed)
    return due, [ref for ref in due if ref in listed]


@invariant(
    "archived-stays-unlisted",
    on=ThreadsSeen,
    needs="archive thread-list",
    says="a thread that had been archived was still in the list of threads",
)
def archived_stays_unlisted(seen: ThreadsSeen) -> Compare:
    """A thread that was archived is not in the list of threads until it is brought back."""
    return ([], [ref for ref in seen.archived if ref in seen.listed]) if seen.archived else None


@invariant(
    "deleted-stays-deleted",
    on=DeletedSeen,
    needs="delete",
    says="a thread whose deletion had been acknowledged still showed: {observed}",
)
def deleted_stays_deleted(seen: DeletedSeen) -> Compare:
    """A thread that was deleted is not listed, and shows none of its messages."""
    return [], ["in the list of threads"] * seen.listed + list(seen.shown)
