"""Contracts over the pure rules of a live session."""

from collections.abc import Callable
from itertools import count
from typing import Literal

from rollcheck.impl import history, session, world
from rollcheck.impl.history import paired, with_ids
from rollcheck.impl.session import advanced
from rollcheck.impl.world import difference
from rollcheck.model.codex import rollout
from rollcheck.model.codex.records import Window, message
from rollcheck.model.records import Json
from rollcheck.proofs.declaring import Mutant, contract


def wrapping(window: Window, new_id: str) -> Window:
    """The number wraps to 0 after the largest."""
    return advanced(window, new_id)._replace(number=(window.number + 1) % 2**64)


def chained_to_first(window: Window, new_id: str) -> Window:
    """The previous window id is taken from the first window."""
    return advanced(window, new_id)._replace(previous=window.first)


@contract(
    "every 64-bit number",
    Mutant(session, "advanced", wrapping),
    Mutant(session, "advanced", chained_to_first),
)
def window_advances(number: int) -> bool:
    """Advancing adds one and saturates, keeps the first id, and makes the current id previous.

    pre: 0 <= number < 2**64
    post: _
    """
    after = session.advanced(Window(number, "first", "previous", "current"), "new")
    return after == (number if number == 2**64 - 1 else number + 1, "first", "current", "new")


def one_id_for_all(items: list[Json], mint: Callable[[], str]) -> list[Json]:
    """One id is minted for the whole list."""
    only = mint()
    return with_ids(items, lambda: only)


def all_renamed(items: list[Json], mint: Callable[[], str]) -> list[Json]:
    """Items that have an id get a new one."""
    return with_ids([{**item, "id": None} for item in items], mint)


Id = Literal["absent", "empty", "given"]


@contract(
    "3 items",
    Mutant(history, "with_ids", one_id_for_all),
    Mutant(history, "with_ids", all_renamed),
)
def ids_assigned_once(kinds: tuple[Id, Id, Id]) -> bool:
    """Each item ends with an id of its own, keeps one that it had, and is otherwise unchanged.

    post: _
    """
    items = [message("user", str(place)) for place in range(len(kinds))]
    for place, kind in enumerate(kinds):
        if kind != "absent":
            items[place]["id"] = f"given-{place}" if kind == "given" else ""
    before, numbers = [dict(item) for item in items], count()
    named = history.with_ids(items, lambda: str(next(numbers)))
    ids = [item["id"] for item in named]
    kept = [{**old, "id": old.get("id") or new} for old, new in zip(before, ids, strict=True)]
    unique = all(ids) and len(set(ids)) == len(ids)
    stable = history.with_ids(named, lambda: "again") == named
    return unique and stable and named == kept and items == before


def last_call_only(items: list[Json]) -> list[Json]:
    """Only a call at the very end is answered as aborted."""
    return items[:-1] + paired(items[-1:])


Exchange = Literal["message", "call", "answered-call"]


@contract("3 messages or calls", Mutant(history, "paired", last_call_only))
def every_call_answered(exchanges: tuple[Exchange, Exchange, Exchange]) -> bool:
    """The model is sent history with one output after each call, and nothing else added.

    post: _
    """
    items, expected = [], []
    for place, exchange in enumerate(exchanges):
        call = {"type": "function_call", "call_id": str(place)}
        output = {"type": "function_call_output", "call_id": str(place), "output": "aborted"}
        whole = [message("user", "") if exchange == "message" else call]
        if exchange == "answered-call":
            whole.append({**output, "output": "done"})
        items += whole
        expected += [*whole, output] if exchange == "call" else whole
    return history.paired(items) == expected


def no_deletions(old: Json, new: Json) -> Json:
    """A key that is gone is left out of the patch."""
    return {key: value for key, value in difference(old, new).items() if value is not None}


Shape = Literal["absent", "number", "empty", "object", "other-object"]


def state(shape: Shape, number: int) -> Json:
    if shape == "absent":
        return {"kept": 0}
    if shape == "number":
        return {"kept": 0, "key": number}
    inner = {} if shape == "empty" else {"a" if shape == "object" else "b": number, "c": 0}
    return {"kept": 0, "key": inner}


@contract("two levels, 5 shapes a side; any numbers", Mutant(world, "difference", no_deletions))
def world_patch_round_trips(old_shape: Shape, a: int, new_shape: Shape, b: int) -> bool:
    """The patch between two world states turns one into the other, in reference and model alike.

    post: _
    """
    old, new = state(old_shape, a), state(new_shape, b)
    patch = world.difference(old, new)
    return world.patched(old, patch) == new and rollout.merged(old, patch) == new
