"""Edits to a closed Codex-format log. Each takes the file's bytes and returns new ones."""

import orjson

from rollcheck.faults.lines import decode
from rollcheck.faults.storage.tears import torn
from rollcheck.impl import wire
from rollcheck.model.codex.records import TERMINALS, Record
from rollcheck.model.records import Json

NOW = 1_800_000_000
METADATA = ("token_count", {"info": None, "rate_limits": None, "note": "断电"})


def records_of(data: bytes) -> list[Record]:
    return [decode(line) for line in data.split(b"\n")]


def next_ordinal(data: bytes) -> int | None:
    """None for a legacy log."""
    ordinals = [record.ordinal for record in records_of(data) if record.ordinal is not None]
    return max(ordinals) + 1 if ordinals else None


def terminated(data: bytes) -> bytes:
    return data if data.endswith(b"\n") else data + b"\n"


def appended(data: bytes, kind: str, payload: Json, gap: int = 0) -> bytes:
    ordinal = next_ordinal(data)
    return terminated(data) + wire.encode(kind, payload, ordinal and ordinal + gap, NOW)


def with_torn_tail(data: bytes, cut: str) -> bytes:
    """Begin one more record, as a process would that died while writing it."""
    data = terminated(data)
    line = appended(data, *METADATA)[len(data) :]
    return data + (bytes(len(line)) if cut == "zeros" else torn(line, cut))


def with_duplicate(data: bytes, event: str, back: int, repeated: bool) -> bytes | None:
    """Say again that an item or turn ended: the `back`th newest. None if there is none.

    The copy differs from the original, so that it shows which of the two a store believes.
    """
    kinds = TERMINALS if event in TERMINALS else (event,)
    header, *records = records_of(data)
    first_own = header.payload.get("subagent_history_start_ordinal") or 0
    originals = [r for r in records if r.kind in kinds and (r.ordinal or 0) >= first_own]
    if not originals:
        return None
    original = originals[-1 - back % len(originals)]
    payload = {name: value for name, value in original.payload.items() if name != "type"}
    if event == "item_completed":
        payload["item"] = _reworded(payload["item"])
        payload["started_at_ms"] = NOW * 1000
    else:
        times = {"completed_at": NOW, "duration_ms": 7}
        payload = {"turn_id": payload.get("turn_id"), "reason": "interrupted", **times}
    if repeated:
        return terminated(data) + wire.encode(event, payload, original.ordinal, NOW)
    return appended(data, event, payload)


def _reworded(item: Json) -> Json:
    parts = [
        part | {"text": part["text"] + " again"} if "text" in part else part  # Or it is an image.
        for part in item.get("content", [])
    ]
    return item | {"content": parts} if parts else item


def with_junk(data: bytes, junk: str) -> bytes:
    if junk == "unknown-record":
        return appended(data, "from_the_future", {"x": 1.5})
    if junk == "unknown-event":
        return appended(data, "event_msg", {"type": "from_the_future"})
    lines = {"garbage": b"\xff not json", "blank": b"", "array": orjson.dumps([1])}
    return terminated(data) + lines[junk] + b"\n"


def garbled(data: bytes, back: int) -> bytes | None:
    """Overwrite a usage record in the middle of the log. Offsets stay as they were."""
    lines = data.split(b"\n")
    read = [(i, record) for i, record in enumerate(records_of(data)[:-1]) if record.payload]
    # The newest ordinal is spared: its loss is that of the log's end, and a writer would reuse it.
    newest = max(read, key=lambda each: (each[1].ordinal or 0, each[0]))[0]
    places = [i for i, record in read if record.kind == "token_count" and i < newest]
    if not places:
        return None
    place = places[-1 - back % len(places)]
    lines[place] = b"?" * len(lines[place])
    return b"\n".join(lines)
