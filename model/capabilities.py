"""Everything that a store can do or be put through. Steps and invariants name those they need."""

from typing import NamedTuple

from rollcheck.model.script import CONTENTS

# How an adapter comes by one: it names it, every adapter has it, or its storage allows it.
DECLARED, ALWAYS, STORAGE = "declared", "always", "storage"
NEVER = "never"  # The protocol has no way to ask for it.


class Capability(NamedTuple):
    meaning: str
    source: str = DECLARED  # Or else fields and capabilities, any one of which gives it.
    needs: str = ""  # The fields and capabilities that must be declared with it.


def _content(name: str) -> Capability:
    source = DECLARED if name in ("empty", "lone-surrogate") else ALWAYS
    return Capability(f"stores or rejects messages of the kind `{name}`", source)


CAPABILITIES = {
    "archive": Capability("archives a thread, and brings it back"),
    "auto-compaction": Capability("compacts when reported usage passes a limit", needs="tools"),
    "block-size": Capability("the size of its reads can be set", STORAGE),
    "cancel": Capability("a call can be cancelled at a named point", needs="model"),
    "clock": Capability("its wall clock can be set", STORAGE),
    "clone": Capability("its storage can be copied, and the copy opened", ALWAYS),
    "commits": Capability("shows each transaction of the projection", STORAGE),
    "concurrent-compaction": Capability(
        "lets a second writer take a turn while a summary is awaited", needs="second_writer"
    ),
    **{f"content:{name}": _content(name) for name in CONTENTS if name != "plain"},
    "content:image": Capability("stores an image with a prompt"),
    "content:metadata": Capability(
        "stores any call id, even a repeated one, any number of calls, long outputs and long paths",
        needs="tools settings",
    ),
    "crash-points": Capability("can be killed at a named point of a call", ALWAYS),
    "delete": Capability("deletes a thread"),
    "endings": Capability("a turn can fail or be interrupted", needs="model"),
    "events": Capability("shows the events and hooks of a compaction"),
    "fingerprint": Capability("its whole state can be hashed, for exhaustive search", STORAGE),
    "foreign-records": Capability(
        "reads every kind of Codex record exactly by the published rules", needs="rollout"
    ),
    "fork": Capability("forks a thread at its latest turn"),
    "fork-at-turn": Capability("forks a thread at an earlier turn", needs="fork"),
    "hooks": Capability("runs hooks that can stop a compaction", needs="model"),
    "images": Capability("gives every crash image of a call", STORAGE),
    "io-errors": Capability("a named point can fail with an I/O error", STORAGE),
    "legacy": Capability("has threads with no ordinals or projection"),
    "line-logs": Capability("keeps files that grow by lines", "logs"),
    "listing": Capability("lists a thread's turns from a derived view"),
    "live": Capability("shows a loaded thread's history without changing it", ALWAYS),
    "misuse": Capability("is accepted, and has no effect"),
    "model": Capability("asks the model for each move of a turn"),
    "newer-records": Capability("treats a record of an unknown type by its policy", "rollout"),
    "ordinal-policies": Capability("can run under each ordinal policy", needs="rows"),
    "paging": Capability("lists in pages, in both directions", needs="listing"),
    "phases": Capability("marks answers as commentary or final", needs="model"),
    "power-loss": Capability("it is known which bytes were synced", STORAGE),
    "projection-file": Capability("its projection can be put back and deleted", "projection"),
    "races": Capability("more projectors can run beside a call", STORAGE),
    "rate-limits": Capability("stores rate limits, which hold floats", needs="model"),
    "reasoning": Capability("stores the model's reasoning with its signature", needs="model"),
    "remote-compaction": Capability("can have the model's provider compact a thread", NEVER),
    "revert": Capability("removes a paginated thread's turns from a given one on"),
    "rollback": Capability("removes a legacy thread's last turns", needs="legacy"),
    "rollout": Capability("keeps Codex-format logs"),
    "rows": Capability("keeps Codex's three history tables", needs="rollout projection"),
    "second-writer": Capability("a second process can open the same storage", "second_writer"),
    "session-state": Capability(
        "shows item ids, baselines, the window chain and token usage", needs="rollout events"
    ),
    "settings": Capability("a turn can change the working directory", needs="model"),
    "short-writes": Capability("an append can land in part and fail", STORAGE),
    "subagents": Capability("starts a thread from a copy of another's records", needs="fork"),
    "summary-errors": Capability("survives a failed summary request"),
    "survives-power-loss": Capability("keeps what it has acknowledged through a power loss"),
    "thread-list": Capability("lists its threads"),
    "tools": Capability("runs tool calls", needs="model"),
    "undo": Capability("has revert or rollback", "revert rollback"),
    "window": Capability("sends a window number with each request"),
}
