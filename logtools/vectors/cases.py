"""The scenario behind each vector. Its log is that of the newest thread when the steps end."""

from typing import NamedTuple

from rollcheck.faults.deaths import Crash
from rollcheck.faults.edits import (
    Duplicate,
    ForeignTurn,
    Garble,
    JunkLine,
    OrdinalGap,
    TornTail,
)
from rollcheck.model.step import Step
from rollcheck.stateful_tests.operations import Compact, Fork, Revert, Start, Turn


class Case(NamedTuple):
    about: str
    steps: tuple[Step, ...]


def case(about: str, *steps: Step) -> Case:
    return Case(about, steps)


def foreign(first: str, second: str = "prompt", third: str = "nothing") -> Step:
    return ForeignTurn(first=first, second=second, third=third)


TURN, LEGACY = Turn(), Start(legacy=True)
MID_TURN, MOVED = Turn(overflow="tool"), Turn(cwd="/work/b")
CJK = Turn(prompt="cjk", answer="cjk")

CASES = {
    # Turns
    "plain": case("Two turns, one with tool calls.", TURN, Turn(tools=2)),
    "floats": case("Rate limits put a float into a usage record.", Turn(floats=True), TURN),
    "endings": case(
        "A failed turn, an interrupted one and a completed one.",
        *(Turn(ending="failed"), Turn(ending="interrupted"), TURN),
    ),
    "phases": case(
        "A final answer summarises its turn; commentary never does.",
        *(Turn(phase="final_answer"), Turn(phase="commentary")),
    ),
    "killed-turn": case(
        "A turn that never ends, with a call that has no output.",
        *(TURN, Crash(during=Turn(tools=1), at="tool.call")),
    ),
    "legacy-mode": case("A log with no ordinals.", LEGACY, TURN, Turn(tools=1)),
    "unicode": case(
        "CJK, emoji, and separators that end no line. Offsets count bytes.",
        *(CJK, Turn(prompt="emoji", answer="line-separators"), Turn(prompt="line-separators")),
    ),
    "world-patches": case(
        "Two patches that change, add and delete keys.", TURN, MOVED, Turn(cwd="/work/a")
    ),
    "world-patch-over-number": case(
        "A patch puts an object, less its nulls, in place of a number.",
        *(TURN, foreign("full-world", "world-patch")),
    ),
    "world-patch-without-state": case(
        "After a checkpoint, a patch has nothing to change.",
        TURN,
        Compact(),
        foreign("world-patch"),
    ),
    "several-answers": case(
        "The last final answer wins or, with none, the last answer with no phase.",
        *(TURN, foreign("finals", "answers"), foreign("answers", "prompt", "prompt")),
    ),
    "abort-without-turn": case("It ends no turn.", TURN, foreign("nameless-abort")),
    "ignored-items": case(
        "System messages and unknown items stay out of history.", TURN, foreign("ignored-items")
    ),
    "agent-letter": case("A message from another agent.", TURN, foreign("agent-letter")),
    # Checkpoints
    "checkpoint-manual": case("A manual checkpoint clears both baselines.", TURN, TURN, Compact()),
    "checkpoint-pre-turn": case("A checkpoint opens a turn.", Turn(overflow="answer"), TURN),
    "checkpoint-mid-turn": case("A checkpoint holds the context, then baselines.", TURN, MID_TURN),
    "checkpoint-encrypted": case(
        "A server-side checkpoint holds an opaque item.", TURN, foreign("encrypted-checkpoint")
    ),
    "checkpoint-several": case(
        "The newest of three checkpoints wins, and a patch follows it.",
        *(TURN, Compact(), MID_TURN, TURN, Compact(), TURN, MOVED),
    ),
    "checkpoint-over-budget": case(
        "A replacement with a truncated message.", TURN, Turn(prompt="over-budget"), Compact(), TURN
    ),
    "checkpoint-torn": case(
        "Half a checkpoint changes nothing.",
        *(TURN, Crash(during=Compact(), at="log.append:compacted", cut="half")),
    ),
    "checkpoint-without-baselines": case(
        "A crash falls between a mid-turn checkpoint and its world state.",
        *(TURN, Crash(during=MID_TURN, at="log.append:world_state")),
    ),
    "checkpoint-without-context": case(
        "A crash falls between a mid-turn checkpoint's world state and its turn context.",
        *(TURN, Crash(during=MID_TURN, at="log.append:turn_context#2")),
    ),
    "legacy-checkpoint": case(
        "With no replacement, history is rebuilt from the prompts and the summary.",
        *(LEGACY, TURN, TURN, foreign("legacy-checkpoint")),
    ),
    "legacy-checkpoint-paginated": case(
        "The same in a log with ordinals.", TURN, TURN, foreign("legacy-checkpoint")
    ),
    "legacy-checkpoint-empty": case(
        "An empty summary gets a placeholder.", LEGACY, TURN, foreign("empty-checkpoint")
    ),
    "legacy-checkpoint-over-budget": case(
        "The reader itself truncates a prompt, between characters.",
        *(LEGACY, TURN, Turn(prompt="over-budget"), CJK, foreign("legacy-checkpoint")),
    ),
    "legacy-checkpoint-unnumbered": case(
        "With no number, the window is the count of checkpoints.",
        *(LEGACY, TURN, foreign("unnumbered-checkpoint"), foreign("unnumbered-checkpoint")),
    ),
    "legacy-checkpoint-integer-id": case(
        "An integer window id is the window's number, and a replacement may be empty.",
        *(LEGACY, TURN, foreign("numbered-checkpoint")),
    ),
    # Rollback
    "rollback": case(
        "A rollback takes a turn's context and world-state patch with it.",
        *(LEGACY, TURN, MOVED, Revert()),
    ),
    "rollback-twice": case(
        "Rollbacks add up, and the thread goes on.",
        *(LEGACY, TURN, TURN, TURN, TURN, Revert(), Revert(turns=2), TURN),
    ),
    "rollback-everything": case("More turns than there are.", LEGACY, TURN, Revert(turns=3)),
    "rollback-after-checkpoint": case(
        "The checkpoint survives.", LEGACY, TURN, Compact(), TURN, TURN, Revert()
    ),
    "rollback-across-checkpoint": case(
        "The checkpoint is discarded with its turn.", LEGACY, TURN, MID_TURN, Revert()
    ),
    "rollback-past-manual-checkpoint": case(
        "A turn with no prompt uses up no count.", LEGACY, TURN, TURN, Compact(), Revert()
    ),
    "rollback-after-late-terminal": case(
        "A late copy of an older turn's end does not merge two turns.",
        *(LEGACY, TURN, MID_TURN, TURN, Duplicate(back=1), Revert()),
    ),
    # Lineage
    "fork": case("The log continues its parent's.", TURN, Fork(), TURN),
    "fork-header-only": case("All history is inherited.", TURN, TURN, Fork()),
    "fork-at-turn": case(
        "The parent's later turn and checkpoint are not inherited.",
        *(TURN, MID_TURN, Fork(drop=1), TURN),
    ),
    "fork-after-checkpoint": case("The window is inherited.", TURN, Compact(), Fork(), TURN),
    "fork-legacy": case("A legacy fork copies its parent.", LEGACY, TURN, Fork(), TURN),
    "revert": case("A new file for the same thread.", TURN, TURN, Revert(), TURN),
    "revert-across-checkpoint": case("The window goes back.", TURN, MID_TURN, Revert(), TURN),
    "lineage": case(
        "A fork of a reverted fork: four files, cut after multi-byte text.",
        *(CJK, Fork(), MID_TURN, TURN, Revert(), CJK, TURN, Fork(drop=1), TURN),
    ),
    "subagent": case(
        "Records below the start ordinal are history, but make no rows.",
        *(TURN, Fork(subagent=True), TURN),
    ),
    # Damage
    "torn-tail": case("The last line stops half way.", TURN, TornTail()),
    "torn-in-character": case(
        "A line stops inside a character, and the thread goes on.",
        *(TURN, TornTail(cut="in-character"), TURN),
    ),
    "torn-in-character-legacy": case(
        "The same with no ordinals.", LEGACY, TURN, TornTail(cut="in-character"), TURN
    ),
    "torn-newline": case(
        "A whole record with no newline is history, but is not yet projected.",
        *(TURN, Crash(during=TURN, at="log.append:response_item#2", cut="before-newline")),
    ),
    "zeroed-line": case("A line of NUL bytes.", TURN, TornTail(cut="zeros"), TURN),
    "bad-lines": case(
        "A blank line, invalid UTF-8 and a JSON array between turns.",
        *(TURN, JunkLine(junk="blank"), JunkLine(), JunkLine(junk="array"), TURN),
    ),
    "bad-last-line": case("The deferred policy stays before it.", TURN, JunkLine(junk="array")),
    "unknown-records": case(
        "An unknown record and an unknown event, each with an ordinal.",
        *(TURN, JunkLine(junk="unknown-record"), JunkLine(junk="unknown-event"), TURN),
    ),
    "overwritten-record": case("A bad line explains a missing ordinal.", TURN, TURN, Garble()),
    "ordinal-gap": case("Nothing explains a missing ordinal.", TURN, OrdinalGap(), TURN),
    "ordinal-gap-after-bad-line": case(
        "One bad line does not explain two missing ordinals.",
        *(TURN, JunkLine(junk="array"), OrdinalGap(gap=2), TURN),
    ),
    "ordinal-repeated": case(
        "An item comes again under its old ordinal.",
        *(TURN, Duplicate(event="item_completed", repeated=True), TURN),
    ),
    "duplicate-terminal": case(
        "The first end of a turn stands.", TURN, Duplicate(), Duplicate(event="turn_aborted"), TURN
    ),
    "duplicate-item": case(
        "A second copy keeps its place and updates the text.",
        *(TURN, Duplicate(event="item_completed", back=1), TURN),
    ),
}
