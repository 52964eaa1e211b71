"""Every line of the protocol, as a type. The JSON Schema and the check of each line come from here.

The harness writes a request. The adapter writes any number of asks, reading an `Answer` to each,
and then one reply or a `Failure`.
"""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

VERSION = 1

Capability = Literal[
    "fork",
    "fork-at-turn",
    "revert",
    "thread-list",
    "delete",
    "archive",
    "listing",
    "paging",
    "survives-power-loss",
    "summary-errors",
    "concurrent-compaction",
    "model",
    "tools",
    "endings",
    "cancel",
    "auto-compaction",
    "reasoning",
    "content:image",
    "content:metadata",
    "content:empty",
    "content:over-budget",
    "content:at-budget",
    "content:lone-surrogate",
    "window",
    "session-state",
    "hooks",
    "events",
    "settings",
    "phases",
    "rate-limits",
    "legacy",
    "rollback",
    "subagents",
    "rollout",
    "rows",
    "foreign-records",
    "ordinal-policies",
    "misuse",
]
Ending = Literal["completed", "failed", "interrupted"]
Policy = Literal["strict", "deferred", "tolerant"]
ThreadId = Annotated[str, "A thread's id, which must stay valid in a later process."]
Window = Annotated[int, "window: the number of compactions behind this history."]
Saved = Annotated[bool, "False withholds the acknowledgement. By default true."]


class Item(TypedDict):
    """One entry of a history."""

    role: Annotated[str, "user, assistant, summary, call, output or reasoning. Else a notice."]
    text: Annotated[str, "A message as it was given, a call's arguments, or a tool's output."]
    call_id: NotRequired[Annotated[str, "tools: pairs a call with its output."]]
    image: NotRequired[Annotated[str, "content:image: that of a user's message, as it was given."]]
    signature: NotRequired[Annotated[str, "reasoning: as it was given."]]


class ListedTurn(TypedDict):
    """One turn of a listing."""

    id: str
    status: Annotated[str, "How it ended, or any other word if it never did."]
    items: Annotated[list[Item], "Its user and assistant messages."]


class SessionState(TypedDict):
    """session-state: what a loaded thread holds in memory, in the terms of a Codex log."""

    history: Annotated[list[dict[str, Any]], "The model items, with their ids."]
    window_number: int
    first_window_id: NotRequired[str]
    previous_window_id: NotRequired[str]
    window_id: NotRequired[str]
    reference_context: NotRequired[Annotated[dict[str, Any], "A `turn_context` payload."]]
    world_state: NotRequired[dict[str, Any]]
    token_info: NotRequired[Annotated[dict[str, Any], "The `info` of a `token_count` event."]]
    prefill: NotRequired[Annotated[int, "The tokens that this window started with."]]
    history_version: Annotated[int, "How often this process has replaced the history."]
    flags: Annotated[list[bool], "What may happen once in a window, and whether it has."]
    instructions: str


# Requests


class Hello(TypedDict):
    """The first request to every process."""

    op: Literal["hello"]
    protocol: Annotated[int, "The newest version that the harness speaks."]
    folder: Annotated[str, "The absolute path of the folder that holds all of the store's files."]
    ordinals: NotRequired[Annotated[Policy, "ordinal-policies: the policy to run under."]]


class Start(TypedDict):
    """Create a thread, and leave it loaded."""

    op: Literal["start"]
    legacy: NotRequired[Annotated[bool, "legacy: with no ordinals or listing."]]


class Resume(TypedDict):
    """Load a thread, which may be loaded already."""

    op: Literal["resume"]
    thread: ThreadId


class Turn(TypedDict):
    """Add a user's message and its answer to a loaded thread."""

    op: Literal["turn"]
    thread: ThreadId
    user: str
    answer: Annotated[str, "An adapter that declares `model` asks for it instead."]
    image: NotRequired[Annotated[str, "content:image: a data URL that goes with `user`."]]
    cwd: NotRequired[Annotated[str, "settings: the thread's working directory from now on."]]


class Compact(TypedDict):
    """Ask for a summary of a loaded thread, and replace its history."""

    op: Literal["compact"]
    thread: ThreadId


class History(TypedDict):
    """Show what a loaded thread would send to the model, and change nothing."""

    op: Literal["history"]
    thread: ThreadId


class Fork(TypedDict):
    """fork: create a thread with another's history, and leave both loaded."""

    op: Literal["fork"]
    thread: ThreadId
    through: NotRequired[Annotated[str, "fork-at-turn: the last turn to inherit."]]
    subagent: NotRequired[Annotated[bool, "subagents: inherit the history but list none of it."]]


class Revert(TypedDict):
    """revert: bring back the history from before a turn."""

    op: Literal["revert"]
    thread: ThreadId
    before: Annotated[str, "The first turn to remove."]


class Rollback(TypedDict):
    """rollback: remove the last user turns of a legacy thread."""

    op: Literal["rollback"]
    thread: ThreadId
    turns: int


class Delete(TypedDict):
    """delete: remove a loaded thread for good, and spare its forks."""

    op: Literal["delete"]
    thread: ThreadId


class Archive(TypedDict):
    """archive: unload a loaded thread and put it away, and spare its forks."""

    op: Literal["archive"]
    thread: ThreadId


class Unarchive(TypedDict):
    """archive: let a thread be resumed again. It may fail if the thread is not archived."""

    op: Literal["unarchive"]
    thread: ThreadId


class Listing(TypedDict):
    """listing: show a loaded thread's turns, oldest first, from its derived view."""

    op: Literal["listing"]
    thread: ThreadId
    limit: NotRequired[Annotated[int, "paging: at most so many turns."]]
    descending: NotRequired[Annotated[bool, "paging: newest first."]]
    cursor: NotRequired[Annotated[str, "paging: the `next` of the page before."]]


class Threads(TypedDict):
    """thread-list: name every thread in the folder."""

    op: Literal["threads"]


# Replies


class Greeting(TypedDict):
    """What the store declares, and is then held to."""

    protocol: Annotated[int, "The version that the adapter speaks."]
    name: str
    version: NotRequired[str]
    about: NotRequired[Annotated[str, "For reports: which of the store's calls each op makes."]]
    capabilities: NotRequired[list[Capability]]
    retains: NotRequired[
        Annotated[
            Literal["nothing", "last-turn", "user-messages"],
            "What a compaction keeps beside its summary. By default any messages.",
        ]
    ]
    second_writer: NotRequired[
        Annotated[
            Literal["refused", "shared"],
            "What becomes of a second process that resumes a loaded thread.",
        ]
    ]
    logs: NotRequired[Annotated[str, "A glob for the files in the folder that grow by lines."]]
    projection: NotRequired[
        Annotated[str, "How the names start of the files that the store can rebuild."]
    ]


class Created(TypedDict):
    """A new thread."""

    thread: ThreadId


class Done(TypedDict):
    """An acknowledgement."""

    saved: NotRequired[Saved]


class Ended(TypedDict):
    """A turn or compaction is over. This acknowledges the thread's whole history."""

    saved: NotRequired[Saved]
    turn: NotRequired[Annotated[str, "Its id, for fork-at-turn, revert and listing."]]
    ending: NotRequired[Annotated[Ending, "By default completed."]]


class Shown(TypedDict):
    """A history."""

    items: list[Item]
    window: NotRequired[Window]
    state: NotRequired[SessionState]


class Page(TypedDict):
    """A listing, or a part of one."""

    turns: list[ListedTurn]
    next: NotRequired[Annotated[str, "paging: present if more turns follow."]]


class ThreadList(TypedDict):
    """The threads that can be resumed."""

    threads: list[str]


class Failure(TypedDict):
    """In place of any reply. The process goes on."""

    error: str
    refused: NotRequired[Annotated[bool, "The store declined, and changed nothing."]]


# Asks


class ModelAsk(TypedDict):
    """A request to the model: for a summary, or for its next move in a turn."""

    ask: Literal["summary", "model"]
    items: Annotated[list[Item], "The history that is sent."]
    window: NotRequired[Window]


class ClientAsk(TypedDict):
    """hooks, events: run a hook, or tell the client of an event."""

    ask: Literal["hook", "event"]
    name: str
    item: NotRequired[Annotated[str, "The id of the item that an event is about."]]
    message: NotRequired[Annotated[str, "Why, for `projection_failed`."]]
    state: NotRequired[SessionState]


class Answer(TypedDict):
    """The harness's line after an ask. Only a capability brings a kind other than `ok`."""

    kind: Annotated[
        Literal["ok", "call", "fail", "interrupt", "stop"],
        "call: tools. fail: endings, summary-errors. interrupt: endings, cancel. stop: hooks.",
    ]
    text: Annotated[str, "The summary, the answer, or the call's arguments."]
    tokens: NotRequired[Annotated[int, "The usage that the model reports."]]
    call_id: NotRequired[str]
    output: NotRequired[Annotated[str, "What the called tool returns."]]
    reasoning: NotRequired[Annotated[Item, "reasoning: to add before the answer or the call."]]
    phase: NotRequired[Annotated[str, "phases: commentary or final_answer."]]
    used_percent: NotRequired[Annotated[float, "rate-limits: a figure to store with the usage."]]


OPERATIONS: dict[str, tuple[type, type]] = {
    "hello": (Hello, Greeting),
    "start": (Start, Created),
    "resume": (Resume, Done),
    "turn": (Turn, Ended),
    "compact": (Compact, Ended),
    "history": (History, Shown),
    "fork": (Fork, Created),
    "revert": (Revert, Done),
    "rollback": (Rollback, Done),
    "delete": (Delete, Done),
    "archive": (Archive, Done),
    "unarchive": (Unarchive, Done),
    "listing": (Listing, Page),
    "threads": (Threads, ThreadList),
}
