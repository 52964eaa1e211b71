"""What a resume must recover, as a forward fold over a rollout's records.

The reference scans backwards and stops early. This fold reads every record in order and undoes
on rollback, so the two check each other.

A *turn* here runs from one `task_started` or rollback marker to the next. A rollback undoes
whole turns, newest first, until enough of them held user input. Terminal events close nothing,
so a late duplicate cannot merge two turns.
"""

from collections.abc import Callable
from copy import copy
from math import ceil
from typing import Any, NamedTuple

from rollcheck.model.claims import USER_BUDGET
from rollcheck.model.codex import records
from rollcheck.model.codex.records import Record, Restored, Window, message, texts
from rollcheck.model.records import Json


class Baselines(NamedTuple):
    window: Window | None = None
    checkpoints: int = 0
    unnumbered: bool = False  # Some checkpoint had no window number.
    rebuilt: bool = False  # The newest checkpoint had no replacement history.
    reference: Json | None = None
    world: Json | None = None


class Turn(NamedTuple):
    id: str | None
    before: Baselines
    journal_start: int
    user: bool = False
    full_world: bool = False  # A full world state came after the turn's last checkpoint.
    context: Json | None = None  # The newest turn context after that checkpoint,
    own_context: Json | None = None  # and the newest that names no other turn.


class HistoryItem(NamedTuple):
    item: Json
    boundary: bool  # It starts a user turn.


def merged(base: Any, patch: Any) -> Any:
    """Apply an RFC 7386 merge patch."""
    if not isinstance(patch, dict):
        return patch
    old = base if isinstance(base, dict) else {}
    kept = {key: value for key, value in old.items() if key not in patch}
    return kept | {k: merged(old.get(k), v) for k, v in patch.items() if v is not None}


def next_world(world: Json | None, change: Json) -> Json | None:
    state = change["state"]
    if not isinstance(state, dict) or (world is None and not change["full"]):
        return None
    return state if change["full"] else dict(merged(world, state))


def valid_id(value: object) -> str | None:
    return value if isinstance(value, str) and records.UUID_V7.fullmatch(value) else None


def after_checkpoint(before: Baselines, checkpoint: Json) -> Baselines:
    number = checkpoint.get("window_number")
    ids = (checkpoint.get(f"{name}window_id") for name in ("first_", "previous_", ""))
    return Baselines(
        window=before.window if number is None else Window(number, *map(valid_id, ids)),
        checkpoints=before.checkpoints + 1,
        unnumbered=before.unnumbered or number is None,
        rebuilt=checkpoint.get("replacement_history") is None,
    )


def kept_prompts(history: list[Json]) -> list[str]:
    """The user texts that a compaction keeps, oldest first."""
    prompts = ["\n".join(filter(None, texts(item))) for item in history if records.is_prompt(item)]
    kept: list[str] = []
    room = USER_BUDGET  # In tokens, of 4 bytes each.
    while prompts and room > 0:
        text = prompts.pop()
        kept.append(shortened(text, room))
        room -= ceil(len(text.encode()) / 4)
    return kept[::-1]


def shortened(text: str, tokens: int) -> str:
    """Its two ends, if it is longer than so many tokens."""
    data = text.encode()
    if (excess := len(data) - 4 * tokens) <= 0:
        return text
    head, tail = (end.decode(errors="ignore") for end in (data[: 2 * tokens], data[-2 * tokens :]))
    return f"{head}…{ceil(excess / 4)} tokens truncated…{tail}"


def rolled_back(history: list[HistoryItem], turns: int) -> list[HistoryItem]:
    starts = [index for index, entry in enumerate(history) if entry.boundary]
    if turns == 0 or not starts:
        return history
    cut = starts[max(len(starts) - turns, 0)]
    while cut > starts[0] and records.is_contextual(history[cut - 1].item):
        cut -= 1
    return history[:cut]


class Rollout:
    """The mutable shell of the fold. Feed it a lineage's records, oldest first.

    `is_boundary` classifies the items inside a replacement history, which takes a JSON parser.
    """

    def __init__(self, header: Json, is_boundary: Callable[[Json], bool]) -> None:
        self.header = header
        self.is_boundary = is_boundary
        self.undoable = header.get("history_mode") != "paginated"
        self.history: list[HistoryItem] = []
        self.baselines = Baselines()
        self.tokens: Json | None = None
        self.turn = Turn(None, self.baselines, 0)
        # Kept only where a rollback can come: the turns before this one, and every record that
        # changed history, to fold again without the checkpoints that the rollback discards.
        self.earlier: list[Turn] = []
        self.journal: list[Record] = []

    def copy(self) -> "Rollout":
        other = copy(self)
        other.history, other.earlier = self.history.copy(), self.earlier.copy()
        other.journal = self.journal.copy()
        return other

    def feed(self, record: Record) -> None:
        kind, payload, turn = record.kind, record.payload, self.turn
        if kind in ("response_item", "inter_agent_communication"):
            self._change_history(record)
            if record.boundary:
                self.turn = turn._replace(user=True)
        elif kind == "user_message":
            self.turn = turn._replace(user=True)
        elif kind == "task_started":
            self._begin(payload["turn_id"])
        elif kind == "token_count":
            self.tokens = payload.get("info") or self.tokens
        elif kind == "turn_context":
            own = turn.id is None or payload.get("turn_id") in (None, turn.id)
            own_context = payload if own else turn.own_context
            self.turn = turn._replace(context=payload, own_context=own_context)
        elif kind in records.TERMINALS and payload.get("turn_id") == turn.id:
            self.turn = turn._replace(context=turn.own_context)
        elif kind == "world_state":
            world = next_world(self.baselines.world, payload)
            self.baselines = self.baselines._replace(world=world)
            if payload["full"]:
                self.turn = turn._replace(full_world=True)
        elif kind == "compacted":
            self._change_history(record)
            self.baselines = after_checkpoint(self.baselines, payload)
            self.turn = turn._replace(full_world=False, context=None, own_context=None)
        elif kind == "thread_rolled_back":
            self._roll_back(record)

    def restored(self) -> Restored:
        found = self._settled()
        first = valid_id((self.header.get("context_window") or {}).get("window_id"))
        initial = Window(first=first, current=first)
        return Restored(
            history=[entry.item for entry in self.history],
            window=found.window or (Window(found.checkpoints) if found.unnumbered else initial),
            reference=None if found.rebuilt else found.reference,
            world=found.world,
            tokens=self.tokens,
        )

    def _settled(self) -> Baselines:
        """The baselines as they stand if the current turn ends here."""
        turn, found = self.turn, self.baselines
        if turn.context is not None and (turn.user or turn.full_world):
            return found._replace(reference=turn.context)
        return found

    def _begin(self, turn_id: str | None) -> None:
        self.baselines = self._settled()
        if self.undoable:
            self.earlier.append(self.turn)
        self.turn = Turn(turn_id, self.baselines, len(self.journal))

    def _roll_back(self, marker: Record) -> None:
        self._begin(None)
        start, left = len(self.journal), marker.payload["num_turns"]
        while left and self.earlier:
            undone = self.earlier.pop()
            self.baselines, start = undone.before, undone.journal_start
            left -= undone.user
        kept = [record for record in self.journal[start:] if record.kind != "compacted"]
        if start + len(kept) < len(self.journal):
            self.journal[start:] = kept
            self._refold()
        self._change_history(marker)
        self.turn = Turn(None, self.baselines, len(self.journal))

    def _refold(self) -> None:
        """Fold history again, from the newest record that replaced all of it."""
        start = len(self.journal)
        while start and self.journal[start - 1].payload.get("replacement_history") is None:
            start -= 1
        self.history = []
        for record in self.journal[max(start - 1, 0) :]:
            self._apply(record)

    def _change_history(self, record: Record) -> None:
        if self.undoable:
            self.journal.append(record)
        self._apply(record)

    def _apply(self, record: Record) -> None:
        kind, payload = record.kind, record.payload
        if kind == "response_item":
            if payload["type"] in records.ITEM_KINDS and payload.get("role") != "system":
                self.history.append(HistoryItem(payload, record.boundary))
        elif kind == "inter_agent_communication":
            sides = {name: payload[name] for name in ("author", "recipient")}
            content = [{"type": "input_text", "text": payload["content"]}]
            letter = {"type": "agent_message", **sides, "content": content}
            self.history.append(HistoryItem(letter, boundary=True))
        elif kind == "thread_rolled_back":
            self.history = rolled_back(self.history, payload["num_turns"])
        else:
            items = payload.get("replacement_history")
            if items is None:
                prompts = kept_prompts([entry.item for entry in self.history])
                summary = payload["message"] or records.NO_SUMMARY
                items = [message("user", text) for text in (*prompts, summary)]
            self.history = [HistoryItem(item, self.is_boundary(item)) for item in items]
