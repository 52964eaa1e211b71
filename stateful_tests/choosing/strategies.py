"""Hypothesis strategies for a machine's rules. They draw from the menu of the machine that runs."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from hypothesis import strategies as st

from rollcheck.model.step import Step
from rollcheck.stateful_tests.choosing.menu import Menu

T = TypeVar("T")


class Await(NamedTuple):
    during: Step
    at: str


class Drawer:
    """A `Chooser` that draws. Common options are about twice as likely as all the rare ones."""

    def __init__(self, draw: st.DrawFn) -> None:
        self.draw = draw
        self.menu: Menu = draw(st.runner()).menu

    def pick(self, label: str, common: Sequence[T], rare: Sequence[T] = ()) -> T:
        options = [*common] * max(round(2 * len(rare) / len(common)), 1) + [*rare]
        return options[self.draw(st.integers(0, len(options) - 1))]


@st.composite
def steps(draw: st.DrawFn, kind: type[Step]) -> Step:
    drawer = Drawer(draw)
    return drawer.menu.choose(kind, drawer)


@st.composite
def values(draw: st.DrawFn, kind: type[Step], name: str) -> Any:
    """Those of one argument that the target takes."""
    drawer = Drawer(draw)
    argument = drawer.menu.offered(kind).get(name) if kind in drawer.menu.kinds else None
    if argument is None:
        return kind.arguments[name].common[0]
    return drawer.pick(name, argument.common, argument.rare)


@st.composite
def operations(draw: st.DrawFn, fault: type[Step]) -> Step:
    """For a fault to strike. Some are under another fault already."""
    drawer = Drawer(draw)
    return drawer.menu.operation(fault, drawer)


@st.composite
def awaits(draw: st.DrawFn, fault: type[Step]) -> Await:
    """An operation, and any await that it passes on the target."""
    drawer, during = Drawer(draw), draw(operations(fault))
    return Await(during, drawer.menu.point(fault, "at", drawer, during))
