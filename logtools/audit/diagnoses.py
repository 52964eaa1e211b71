"""What an audit of stored logs can find: each trouble, what it means to the user, and its remedy.

A *finding* is content that is lost, doubled or hidden, or a thread that is frozen. A *note* is a
scar that does no harm. No text here or in a detail holds any content of the log.
"""

from typing import NamedTuple

from rollcheck.model.records import Json


class Trouble(NamedTuple):
    severity: str  # finding or note
    layer: str  # log, lineage, resume, projection or index
    sees: str
    lost: str
    remedy: str  # KEY stands for the file's rollout id, THREAD for the thread's id.


NOTHING, UNSEEN, NO_NEED = "Nothing.", "Nothing unusual.", "None is needed."
IN_LOG = "Nothing: it is all in the log."
CLOSED = "Close Codex and back the home up."
BLANK_OUT = f"{CLOSED} Overwrite this line with as many spaces, so that no offset moves."
UPGRADE = "Resume the thread with Codex 0.154.0 or later."
CLEAR_ROWS = " ".join(
    f"DELETE FROM {table} WHERE thread_id = 'KEY';"
    for table in ("thread_items", "thread_turns", "thread_history_projection_state")
)
REBUILD = f"{CLOSED} In thread_history_1.sqlite run: {CLEAR_ROWS} Then resume the thread."
NO_RESUME = "The thread cannot be resumed."


def finding(layer: str, sees: str, lost: str, remedy: str) -> Trouble:
    return Trouble("finding", layer, sees, lost, remedy)


def note(layer: str, sees: str = UNSEEN, lost: str = NOTHING, remedy: str = NO_NEED) -> Trouble:
    return Trouble("note", layer, sees, lost, remedy)


TROUBLES = {
    "no-header": finding(
        "log",
        NO_RESUME,
        "Whatever is not in the file. Its other lines are untouched.",
        f"{CLOSED} Remove a byte-order mark or anything else before the session_meta line; "
        "if that line is gone, restore the file from a backup.",
    ),
    "invalid-utf8": finding(
        "log", NO_RESUME, "Only this line, which was never whole. The rest is hidden.", BLANK_OUT
    ),
    "last-ordinal-missing": finding("log", NO_RESUME, "Nothing, but all is hidden.", BLANK_OUT),
    "record-lost": finding(
        "log",
        "The model, the list of turns or both lack part of a turn.",
        "Yes: what stood here cannot be read from this file.",
        "The thread goes on without it. To get it back, restore the file from a backup.",
    ),
    "lone-surrogate": finding(
        "log",
        "Codex skips this record, so the model or the list of turns lacks it.",
        "Nothing: the text is in the line.",
        f"{REBUILD} Before you resume, replace each unpaired \\ud800 to \\udfff by \\ufffd.",
    ),
    "ordinal-rewound": finding(
        "log",
        "The writer will go on from this ordinal, and the next message will never be listed.",
        "Nothing yet.",
        BLANK_OUT,
    ),
    "two-writers": finding(
        "log",
        "After a resume the model sees turns of two conversations mixed together.",
        NOTHING,
        "The mix stays. Codex 0.153.4 and later refuse a second writer.",
    ),
    "torn-tail": note("log", lost="The record that was being written, unless it still is."),
    "newline-missing": note("log"),
    "torn-line": note("log", lost="At most the record that a crash interrupted."),
    "ordinal-gap": note(
        "log", lost="No message, as far as the log shows: its turn has each in both forms."
    ),
    "ordinal-repeated": note("log"),
    "unknown-record": note("log", "A release that does not know this type skips it."),
    "edited": note("log", "Nothing, unless offsets that were stored before the edit have moved."),
    "late-event": note("log", "The first status stands. A repeated item shows its new content."),
    "turn-unfinished": note(
        "log",
        "The turn is listed as interrupted, unless it is running.",
        "What it had yet to write.",
    ),
    "not-a-log": note("log"),
    "ancestor-unusable": finding(
        "lineage",
        NO_RESUME,
        "The inherited turns, unless the ancestor's file is somewhere else.",
        "Put the ancestor's whole file back under sessions/.",
    ),
    "cut-misplaced": finding(
        "lineage",
        "The thread inherits other turns than those it was forked from.",
        "What the ancestor held when the fork was made.",
        "Put the ancestor's file back as it was.",
    ),
    "history-doubled": finding(
        "resume", "After a resume the model is sent this item twice.", NOTHING, BLANK_OUT
    ),
    "checkpoint-missing": finding(
        "resume",
        "A compaction is shown as done, but a resume sends the history from before it.",
        "The summary, but no message.",
        "Compact the thread again.",
    ),
    "output-without-call": finding(
        "resume",
        "The model is sent neither this tool call nor its output.",
        "The call. Its output is in the log.",
        "The thread goes on without it. To get it back, restore the file from a backup.",
    ),
    "rollback-drops-history": finding(
        "resume",
        "This release does not send the model the turns that this rollback should keep.",
        IN_LOG,
        UPGRADE,
    ),
    "call-without-output": note("resume", "The model is told that the call was aborted."),
    "checkpoint-incomplete": note("resume", "The next turn sends the model its context again."),
    "summary-without-checkpoint": note(
        "resume", "After a resume the model sees the summary as an ordinary answer."
    ),
    "window-chain": note("resume", "Nothing: a resume takes the newest checkpoint's window."),
    "projection-frozen": finding(
        "projection",
        "Turns still run, but the list of turns stops here, and fork and revert fail.",
        IN_LOG,
        UPGRADE,
    ),
    "item-hidden": finding(
        "projection",
        "The model has this item, but the list of turns never shows it.",
        IN_LOG,
        f"{CLOSED} Append a copy of this line with the next free ordinal, and overwrite the "
        "original with as many spaces. The item is then listed last in its turn.",
    ),
    "projection-ahead": finding(
        "projection",
        "The list of turns shows what the model no longer has, and will miss later turns.",
        "Yes: the end of the log. The database has its messages until it is rebuilt.",
        REBUILD,
    ),
    "cursor-misplaced": finding(
        "projection", "The list of turns will skip records, or stop.", IN_LOG, REBUILD
    ),
    "row-missing": finding("projection", "The list of turns lacks this.", IN_LOG, REBUILD),
    "row-without-record": finding(
        "projection",
        "The list of turns shows something that the model does not have.",
        "Yes, if it was real: only the database has it, until it is rebuilt.",
        REBUILD,
    ),
    "row-differs": finding(
        "projection",
        "The list of turns shows this wrongly, or a fork or revert cuts at the wrong place.",
        IN_LOG,
        REBUILD,
    ),
    "reverted-turns-hidden": finding(
        "projection",
        "The turns from before a revert are not listed, and no resume brings them back.",
        IN_LOG,
        f"{CLOSED} In state_5.sqlite set the rollout_path of thread THREAD to this file. "
        "Resume the thread, send nothing, close Codex and set the path back.",
    ),
    "projection-unreadable": finding(
        "projection",
        "No paginated thread can be listed.",
        "Nothing: it is derived from the logs.",
        f"{CLOSED} Move thread_history_1.sqlite and its -wal and -shm files away, resume each "
        "thread, and audit again.",
    ),
    "projection-behind": note(
        "projection",
        "The newest turns are not listed until the thread is resumed.",
        remedy="Restart Codex and resume the thread.",
    ),
    "ancestor-behind": note(
        "projection",
        "Inherited turns are not listed until the thread that they come from is resumed.",
        remedy="Resume the thread that owns this file.",
    ),
    "turn-event-skipped": note(
        "projection", "A fork or revert at this turn is refused, or its status is out of date."
    ),
    "cursor-lags": note("projection", "Nothing, from Codex 0.154.0 on."),
    "other-release-freezes": note(
        "projection",
        "Under that release the list of turns would stop here.",
        remedy="Stay on Codex 0.154.0 or later.",
    ),
    "resume-will-freeze": note(
        "projection",
        "If this release resumes the thread, it reuses this ordinal and the list of turns stops.",
        remedy=UPGRADE,
    ),
    "log-without-row": finding(
        "index",
        "Lists that are served from the database do not show the thread.",
        IN_LOG,
        "Resume the thread by its id, THREAD, which writes the row.",
    ),
    "row-without-log": finding(
        "index",
        "The thread cannot be opened.",
        "The whole thread, unless its file is somewhere else.",
        "Put the file back, or delete the thread in Codex.",
    ),
    "path-stale": finding(
        "index",
        "The thread cannot be resumed.",
        IN_LOG,
        f"{CLOSED} In state_5.sqlite set the rollout_path of thread THREAD to this file.",
    ),
    "index-unreadable": note(
        "index", "Codex sets the file aside and builds it anew from the logs."
    ),
    "home-moved": note(
        "index",
        "Codex, run on this copy, would append to the original's logs, or fail if they are gone.",
        remedy="Before you run Codex here, set each rollout_path in state_5.sqlite to this copy.",
    ),
}


class Place(NamedTuple):
    line: int | None = None  # From 1.
    offset: int | None = None  # Of the line's first byte, after any decompression.
    ordinal: int | None = None


class Sighting(NamedTuple):
    """The first place in one file where a trouble shows, and how often it does."""

    code: str
    file: str
    place: Place
    detail: str
    times: int = 1
    key: str = ""  # The file's rollout id.
    excerpt: str | None = None  # Only on request, since it is content.

    @property
    def harmful(self) -> bool:
        return TROUBLES[self.code].severity == "finding"


class Resumed(NamedTuple):
    """What a resume would start from."""

    items: int | None  # None after a legacy checkpoint, whose size depends on the texts.
    window: int
    reference_context: bool
    world_state: bool


class Audited(NamedTuple):
    """One thread or, with no `thread`, the home as a whole."""

    thread: str | None
    file: str
    sightings: list[Sighting]
    error: str | None = None  # Why it could not be audited. Never a verdict.
    release: str | None = None  # The release that it was judged by.
    lines: int = 0
    resumed: Resumed | None = None
    rows_compared: int | None = None  # None if there was no projection to compare.

    @property
    def harmed(self) -> bool:
        return any(each.harmful for each in self.sightings)


def explained(sighting: Sighting, thread: str | None) -> Json:
    trouble = TROUBLES[sighting.code]
    remedy = trouble.remedy.replace("THREAD", thread or "")
    excerpt = {} if sighting.excerpt is None else {"excerpt": sighting.excerpt}
    return {
        "code": sighting.code,
        "layer": trouble.layer,
        "thread": thread,
        "file": sighting.file,
        **sighting.place._asdict(),
        "times": sighting.times,
        "detail": sighting.detail,
        "sees": trouble.sees,
        "lost": trouble.lost,
        "remedy": remedy.replace("KEY", sighting.key.replace("'", "''")),
        **excerpt,
    }


def exit_code(results: list[Audited]) -> int:
    """An audit with a hole in it has not passed, whatever else it found."""
    return 2 if any(each.error for each in results) else int(any(r.harmed for r in results))
