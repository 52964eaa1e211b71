"""What each code of a finding means to the user, and its remedy, layer by layer.

Harm is content that is lost, doubled or hidden, or a thread that is frozen. A finding that does
none is a scar, and is shown as a note.
"""

from typing import NamedTuple


class Diagnosis(NamedTuple):
    sees: str
    lost: str
    remedy: str  # KEY stands for the file's rollout id, THREAD for the thread's id.
    harmful: bool = True
    layer: str = ""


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
REPOINT = f"{CLOSED} In state_5.sqlite set the rollout_path of thread THREAD to this file."
RESTORE = "The thread goes on without it. To get it back, restore the file from a backup."
NO_RESUME = "The thread cannot be resumed."


def note(sees: str = UNSEEN, lost: str = NOTHING, remedy: str = NO_NEED) -> Diagnosis:
    return Diagnosis(sees, lost, remedy, harmful=False)


LOG = {
    "no-header": Diagnosis(
        NO_RESUME,
        "Whatever is not in the file. Its other lines are untouched.",
        f"{CLOSED} Remove a byte-order mark or anything else before the session_meta line; "
        "if that line is gone, restore the file from a backup.",
    ),
    "invalid-utf8": Diagnosis(
        NO_RESUME, "Only this line, which was never whole. The rest is hidden.", BLANK_OUT
    ),
    "last-ordinal-missing": Diagnosis(NO_RESUME, "Nothing, but all is hidden.", BLANK_OUT),
    "record-lost": Diagnosis(
        "The model, the list of turns or both lack part of a turn.",
        "Yes: what stood here cannot be read from this file.",
        RESTORE,
    ),
    "lone-surrogate": Diagnosis(
        "Codex skips this record, so the model or the list of turns lacks it.",
        "Nothing: the text is in the line.",
        f"{REBUILD} Before you resume, replace each unpaired \\ud800 to \\udfff by \\ufffd.",
    ),
    "ordinal-rewound": Diagnosis(
        "The writer will go on from this ordinal, and the next message will never be listed.",
        "Nothing yet.",
        BLANK_OUT,
    ),
    "two-writers": Diagnosis(
        "After a resume the model sees turns of two conversations mixed together.",
        NOTHING,
        "The mix stays. Codex 0.153.4 and later refuse a second writer.",
    ),
    "torn-tail": note(lost="The record that was being written, unless it still is."),
    "newline-missing": note(),
    "torn-line": note(lost="At most the record that a crash interrupted."),
    "ordinal-gap": note(
        lost="No message, as far as the log shows: its turn has each in both forms."
    ),
    "ordinal-repeated": note(),
    "unknown-record": note("A release that does not know this type skips it."),
    "edited": note("Nothing, unless offsets that were stored before the edit have moved."),
    "late-event": note("The first status stands. A repeated item shows its new content."),
    "turn-unfinished": note(
        "The turn is listed as interrupted, unless it is running.", "What it had yet to write."
    ),
    "not-a-log": note(),
}
LINEAGE = {
    "ancestor-unusable": Diagnosis(
        NO_RESUME,
        "The inherited turns, unless the ancestor's file is somewhere else.",
        "Put the ancestor's whole file back under sessions/.",
    ),
    "cut-misplaced": Diagnosis(
        "The thread inherits other turns than those it was forked from.",
        "What the ancestor held when the fork was made.",
        "Put the ancestor's file back as it was.",
    ),
}
RESUME = {
    "history-doubled": Diagnosis(
        "After a resume the model is sent this item twice.", NOTHING, BLANK_OUT
    ),
    "checkpoint-missing": Diagnosis(
        "A compaction is shown as done, but a resume sends the history from before it.",
        "The summary, but no message.",
        "Compact the thread again.",
    ),
    "output-without-call": Diagnosis(
        "The model is sent neither this tool call nor its output.",
        "The call. Its output is in the log.",
        RESTORE,
    ),
    "rollback-drops-history": Diagnosis(
        "This release does not send the model the turns that this rollback should keep.",
        IN_LOG,
        UPGRADE,
    ),
    "call-without-output": note("The model is told that the call was aborted."),
    "checkpoint-incomplete": note("The next turn sends the model its context again."),
    "summary-without-checkpoint": note(
        "After a resume the model sees the summary as an ordinary answer."
    ),
    "window-chain": note("Nothing: a resume takes the newest checkpoint's window."),
}
PROJECTION = {
    "projection-frozen": Diagnosis(
        "Turns still run, but the list of turns stops here, and fork and revert fail.",
        IN_LOG,
        UPGRADE,
    ),
    "item-hidden": Diagnosis(
        "The model has this item, but the list of turns never shows it.",
        IN_LOG,
        f"{CLOSED} Append a copy of this line with the next free ordinal, and overwrite the "
        "original with as many spaces. The item is then listed last in its turn.",
    ),
    "projection-ahead": Diagnosis(
        "The list of turns shows what the model no longer has, and will miss later turns.",
        "Yes: the end of the log. The database has its messages until it is rebuilt.",
        REBUILD,
    ),
    "cursor-misplaced": Diagnosis("The list of turns will skip records, or stop.", IN_LOG, REBUILD),
    "row-missing": Diagnosis("The list of turns lacks this.", IN_LOG, REBUILD),
    "row-without-record": Diagnosis(
        "The list of turns shows something that the model does not have.",
        "Yes, if it was real: only the database has it, until it is rebuilt.",
        REBUILD,
    ),
    "row-differs": Diagnosis(
        "The list of turns shows this wrongly, or a fork or revert cuts at the wrong place.",
        IN_LOG,
        REBUILD,
    ),
    "reverted-turns-hidden": Diagnosis(
        "The turns from before a revert are not listed, and no resume brings them back.",
        IN_LOG,
        f"{REPOINT} Resume the thread, send nothing, close Codex and set the path back.",
    ),
    "projection-unreadable": Diagnosis(
        "No paginated thread can be listed.",
        "Nothing: it is derived from the logs.",
        f"{CLOSED} Move thread_history_1.sqlite and its -wal and -shm files away, resume each "
        "thread, and audit again.",
    ),
    "projection-behind": note(
        "The newest turns are not listed until the thread is resumed.",
        remedy="Restart Codex and resume the thread.",
    ),
    "ancestor-behind": note(
        "Inherited turns are not listed until the thread that they come from is resumed.",
        remedy="Resume the thread that owns this file.",
    ),
    "turn-event-skipped": note(
        "A fork or revert at this turn is refused, or its status is out of date."
    ),
    "cursor-lags": note("Nothing, from Codex 0.154.0 on."),
    "other-release-freezes": note(
        "Under that release the list of turns would stop here.",
        remedy="Stay on Codex 0.154.0 or later.",
    ),
    "resume-will-freeze": note(
        "If this release resumes the thread, it reuses this ordinal and the list of turns stops.",
        remedy=UPGRADE,
    ),
}
INDEX = {
    "log-without-row": Diagnosis(
        "Lists that are served from the database do not show the thread.",
        IN_LOG,
        "Resume the thread by its id, THREAD, which writes the row.",
    ),
    "row-without-log": Diagnosis(
        "The thread cannot be opened.",
        "The whole thread, unless its file is somewhere else.",
        "Put the file back, or delete the thread in Codex.",
    ),
    "path-stale": Diagnosis(NO_RESUME, IN_LOG, REPOINT),
    "index-unreadable": note("Codex sets the file aside and builds it anew from the logs."),
    "home-moved": note(
        "Codex, run on this copy, would append to the original's logs, or fail if they are gone.",
        remedy="Before you run Codex here, set each rollout_path in state_5.sqlite to this copy.",
    ),
}
LAYERS = {
    "log": LOG,
    "lineage": LINEAGE,
    "resume": RESUME,
    "projection": PROJECTION,
    "index": INDEX,
}
DIAGNOSES = {
    code: diagnosis._replace(layer=layer)
    for layer, table in LAYERS.items()
    for code, diagnosis in table.items()
}
