"""How an invariant is declared.

An invariant is a function from one kind of observation to `(expected, observed)`, and holds if
the two are equal. It returns None where it has nothing to say, which never counts as a pass.
The first sentence of its docstring is the rule that reports print.

`says` ends the sentence that opens a violation. It may name {thread}, its {log}, the {database},
{expected} and {observed}. Invariants that judge one `view` of `model.symptoms` can show the same
bug, and need no `says`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

Compare = tuple[object, object] | None
Seen = TypeVar("Seen")


class Invariant(NamedTuple):
    name: str
    rule: str
    on: type
    needs: frozenset[str]  # Capabilities without which a target cannot be checked for it.
    check: Callable[[Any], Compare]
    view: str
    says: str
    records: tuple[str, ...]  # The kinds of record at fault, of which reports mark the last.


INVARIANTS: dict[str, Invariant] = {}


def invariant(
    name: str,
    on: type[Seen],
    needs: str = "",
    *,
    view: str = "",
    says: str = "",
    records: str = "",
) -> Callable[[Callable[[Seen], Compare]], Callable[[Seen], Compare]]:
    """Register an invariant. `needs` and `records` are lists separated by spaces."""

    def register(check: Callable[[Seen], Compare]) -> Callable[[Seen], Compare]:
        if name in INVARIANTS:
            raise ValueError(f"there is already an invariant named {name}")
        rule = " ".join((check.__doc__ or name).split("\n\n")[0].split())
        wording = view or name, says, tuple(records.split())
        INVARIANTS[name] = Invariant(name, rule, on, frozenset(needs.split()), check, *wording)
        return check

    return register


def one_of(allowed: list[Any], observed: object) -> Compare:
    """Holds if the observed value is among the allowed ones."""
    if observed in allowed:
        return observed, observed
    distinct = [value for index, value in enumerate(allowed) if value not in allowed[:index]]
    return distinct[0] if len(distinct) == 1 else {"one of": distinct}, observed


def differing(expected: dict[Any, Any], observed: dict[Any, Any]) -> Compare:
    """Only the entries that differ, so that a report shows just those."""
    if expected == observed:
        return True, True
    names = [name for name in expected | observed if expected.get(name) != observed.get(name)]
    return {name: expected.get(name) for name in names}, {n: observed.get(n) for n in names}
