"""Resume: scan backwards to the newest surviving checkpoint, then replay what follows it.

The scan cuts the log into segments at each `task_started` and rollback marker. A marker makes
it discard the segments before it until enough user turns are gone. A discarded segment supplies
no baseline and its checkpoints are ignored, but its items are replayed, since the marker itself
cuts them from history.
"""

from collections.abc import AsyncIterator, Iterable

from rollcheck.impl import history, wire, world
from rollcheck.model.codex import records
from rollcheck.model.codex.records import Record, Restored, Window
from rollcheck.model.records import Json


class Segment:
    """What the scan has seen of one turn so far, newest first."""

    def __init__(self) -> None:
        self.user = False
        self.checkpoint = False
        self.full_world = False
        self.ended: tuple[str | None, ...] = ()
        # Turn contexts newer than any checkpoint, each with the turns that ended after it.
        self.contexts: list[tuple[Json, tuple[str | None, ...]]] = []

    def reference(self, turn_id: str | None) -> Json | None:
        """A context that names another turn does not count if this turn went on to end."""
        if self.user or self.full_world:
            for context, ended in self.contexts:
                if context.get("turn_id") in (None, turn_id) or turn_id not in ended:
                    return context
        return None


class Reconstruction:
    def __init__(self, header: Json) -> None:
        self.header = header
        self.skip = 0  # User turns still to discard.
        self.segment = Segment()
        self.base: list[Json] | None = None
        self.suffix: list[Record] = []  # What changed history since the base, newest first.
        self.world_changes: list[Json] = []  # Likewise, since the newest checkpoint.
        self.checkpoints = 0
        self.window: Window | None = None
        self.reference: Json | None = None
        self.reference_known = False
        self.tokens: Json | None = None

    async def scan(self, batches: AsyncIterator[Iterable[Record]]) -> Restored:
        async for batch in batches:
            for record in batch:
                self.feed(record)
                if self.window and self.bounded():
                    return self.finish()
        return self.finish()

    def bounded(self) -> bool:
        """Whether no older record can change the result."""
        if self.base is None or self.tokens is None:
            return False
        if self.reference_known or not self.segment.contexts:
            return True
        context, ended = self.segment.contexts[0]
        return self.segment.full_world and set(ended) <= {context.get("turn_id")}

    def feed(self, record: Record) -> None:
        """Take the next record, newest first."""
        kind, payload, segment = record.kind, record.payload, self.segment
        if kind in ("response_item", "inter_agent_communication"):
            segment.user |= record.boundary
            self.replay_later(record)
        elif kind == "token_count":
            self.tokens = self.tokens or payload.get("info")
        elif kind == "task_started":
            self.close(payload["turn_id"])
        elif kind in records.TERMINALS:
            self.note_end(payload.get("turn_id"))
        elif kind == "user_message":
            segment.user = True
        elif kind == "thread_rolled_back":
            self.close(None)
            self.skip += payload["num_turns"]
            self.replay_later(record)
        elif kind == "compacted":
            if not self.skip:
                self.take_checkpoint(record)
        elif self.skip or self.checkpoints:
            return
        elif kind == "turn_context":
            segment.contexts.append((payload, segment.ended))
        elif kind == "world_state":
            segment.full_world |= payload["full"]
            self.world_changes.append(payload)

    def note_end(self, turn_id: str | None) -> None:
        if turn_id is not None:
            self.segment.ended += (turn_id,)

    def replay_later(self, record: Record) -> None:
        if self.base is None:
            self.suffix.append(record)

    def take_checkpoint(self, record: Record) -> None:
        payload = record.payload
        self.checkpoints += 1
        self.segment.checkpoint = True
        if self.window is None and payload.get("window_number") is not None:
            self.window = Window(
                payload["window_number"],
                window_id(payload.get("first_window_id")),
                window_id(payload.get("previous_window_id")),
                window_id(payload.get("window_id")),
            )
        if self.base is None:
            self.base = payload.get("replacement_history")
            self.replay_later(record)

    def close(self, turn_id: str | None) -> None:
        segment, self.segment = self.segment, Segment()
        if self.skip:
            self.skip -= segment.user
        elif not self.reference_known:
            self.reference = segment.reference(turn_id)
            self.reference_known = segment.checkpoint or self.reference is not None

    def finish(self) -> Restored:
        self.close(None)
        items = list(self.base or [])
        for record in reversed(self.suffix):
            items = self.replay(items, record)
        if any(record.kind == "compacted" for record in self.suffix):
            self.reference = None
        window = self.window or self.unrecorded_window()
        return Restored(items, window, self.reference, self.world(), self.tokens)

    def replay(self, items: list[Json], record: Record) -> list[Json]:
        payload = record.payload
        if record.kind == "compacted":  # A legacy checkpoint, which holds only its summary.
            return history.replacement(items, payload["message"])
        if record.kind == "thread_rolled_back":
            return without_turns(items, payload["num_turns"])
        if record.kind == "inter_agent_communication":
            content = [{"type": "input_text", "text": payload["content"]}]
            sides = {"author": payload["author"], "recipient": payload["recipient"]}
            items.append({"type": "agent_message", **sides, "content": content})
        elif payload["type"] in records.ITEM_KINDS and payload.get("role") != "system":
            items.append(payload)
        return items

    def unrecorded_window(self) -> Window:
        if self.checkpoints:
            return Window(self.checkpoints)
        first = window_id((self.header.get("context_window") or {}).get("window_id"))
        return Window(0, first, None, first)

    def world(self) -> Json | None:
        state = None
        for change in reversed(self.world_changes):
            if not isinstance(change["state"], dict):
                state = None
            elif change["full"]:
                state = change["state"]
            elif state is not None:
                state = world.patched(state, change["state"])
        return state


def window_id(value: object) -> str | None:
    return value if isinstance(value, str) and records.UUID_V7.fullmatch(value) else None


def without_turns(items: list[Json], count: int) -> list[Json]:
    """Cut the last user turns, and the context that was injected for the oldest of them."""
    boundaries = [place for place, item in enumerate(items) if wire.is_boundary(item)]
    if not (count and boundaries):
        return items
    del items[boundaries[-count:][0] :]
    while len(items) > boundaries[0] and records.is_contextual(items[-1]):
        items.pop()
    return items
