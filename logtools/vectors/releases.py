"""Checking the vectors against real Codex, and the record of where each release differs.

Codex has no command that prints its state. So it resumes the log in a throwaway home, its rows
are read, and one more turn shows the rest: the request holds the history and the window, and
Codex writes a full world state exactly if it lacks one of the two baselines.
"""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import orjson

from rollcheck.faults.lines import header_of, whole_lines
from rollcheck.impl.history import paired
from rollcheck.logtools.vectors.differences import differences, overruns
from rollcheck.logtools.vectors.vector import Vector, projection, tables
from rollcheck.model.calls import Converse, Resume, View
from rollcheck.model.codex.records import is_contextual, message
from rollcheck.model.records import Json
from rollcheck.model.script import Item, Script
from rollcheck.reports.files import write_atomically
from rollcheck.targets.codex.store import INSTRUCTIONS, CodexStore
from rollcheck.targets.codex.target import CodexTarget
from rollcheck.targets.items import item_of

RECORD = Path(__file__).with_name("releases.json")
PROBE = Script(999)


def marked(vector: Vector) -> Vector:
    """With the recorded differences, unless the vector has changed since it was checked."""
    entry = orjson.loads(RECORD.read_bytes()).get(vector.name, {})
    return vector._replace(codex=entry["codex"] if entry.get("digest") == vector.digest else {})


def save(vectors: list[Vector], path: Path) -> None:
    entries = {vector.name: {"digest": vector.digest, "codex": vector.codex} for vector in vectors}
    write_atomically(path, orjson.dumps(entries, option=orjson.OPT_INDENT_2) + b"\n")


def codex_differences(target: CodexTarget, vector: Vector) -> list[str]:
    """The home starts with no databases, so Codex has only the logs to go by."""
    with closing(target.open()) as store:
        store.installation = store.installation._replace(databases={})
        for log in vector.lineage:
            folder = store.files.path.joinpath("sessions", *log.name.split("T")[0].split("-")[1:])
            folder.mkdir(parents=True, exist_ok=True)
            (folder / log.name).write_bytes(log.data)
        return list(_read(store, vector))


def _read(store: CodexStore, vector: Vector) -> Iterator[str]:
    own = vector.lineage[-1]
    thread = header_of(own).payload["id"]
    resumed = store.call(Resume(thread))
    if resumed.status != "ok":
        yield f"resume: {resumed.message}"
        return
    loaded = store.files.lineage(thread)[-1]
    if Path(loaded.name).name != own.name:
        yield f"resume: loads {Path(loaded.name).name}"
        return
    if vector.projections:
        # A resume ends a torn line before it projects, so the model is given the same bytes.
        expected = projection([*vector.lineage[:-1], loaded], store.claims.ordinals)
        stops, rows = expected.pop("stops"), store.files.rows(loaded.name)
        if rows.position is None and not stops:
            yield "projection: nothing was projected"
        else:
            yield from (overruns if stops else differences)(expected, tables(rows))
    probed = store.call(Converse(thread, PROBE))
    if not probed.requests:
        yield f"probe: {probed.message or 'no request was made'}"
        return
    added = whole_lines(store.files.lineage(thread)[-1].data[len(loaded.data) :])
    full = any(record.kind == "world_state" and record.payload["full"] for _, record in added)
    state = vector.reconstruction
    history = list(map(item_of, paired(state["history"])))
    baselines = None not in (state["reference_context"], state["world_state"])
    view = probed.requests[0].view
    yield from differences(
        _seen(history, state["window_number"], baselines),
        _seen(_restored(view, len(history)), view.window, not full),
    )


def _restored(view: View, expected: int) -> list[Item]:
    """A request without the instructions, the probe and the context that was sent with it."""
    items = [item for item in view.items[:-1] if item.text != INSTRUCTIONS["baseInstructions"]]
    while len(items) > expected and is_contextual(message(items[-1].role, items[-1].text)):
        items.pop()
    return items


def _seen(history: list[Item], window: int | None, baselines: bool) -> Json:
    lines = [f"{item.role}: {item.text}" for item in history]
    return {"history": lines, "window_number": window, "has_baselines": baselines}
