"""Hypothesis state machines with one rule for each type of step.

Three focus on checkpoints, reconstruction and projection; the fourth interleaves everything.

Hypothesis always picks the rules. Under pytest it draws their arguments too, so that its
shrinking and its example database work. `check` shrinks by itself and gives the machines a
`Dealer` instead: Hypothesis's draws come in runs of near copies, which find fewer bugs a minute.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache, partial
from typing import Any, TypeVar

from attrs import evolve
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from rollcheck.faults.deaths import Sweep
from rollcheck.model.step import Step
from rollcheck.stateful_tests.choosing.chooser import Chooser
from rollcheck.stateful_tests.choosing.guide import Guide, setting_of
from rollcheck.stateful_tests.choosing.menu import Menu
from rollcheck.stateful_tests.running.checker import Judge, Violated
from rollcheck.stateful_tests.running.execution import Failure, failure_of
from rollcheck.stateful_tests.running.runner import Runner, Select, every_image

T = TypeVar("T")
AREAS = ("checkpoints", "reconstruction", "projection", "interleaved")
SETTINGS = settings(deadline=None, stateful_step_count=9, suppress_health_check=list(HealthCheck))

# Told of each finished scenario. With one, a machine goes on past a violation.
Listener = Callable[[list[Step], Failure | None], None]


class Leave(BaseException):
    """Leaves Hypothesis at once, which would take an Exception for a failing example."""


@cache
def _indexes(common: int, rare: int) -> st.SearchStrategy[int]:
    """Common options are repeated until they are about twice as likely as all the rare ones."""
    repeats = max(round(2 * rare / common), 1)
    return st.sampled_from([*range(common)] * repeats + [*range(common, common + rare)])


class Drawer:
    def __init__(self, draw: st.DrawFn) -> None:
        self.draw = draw

    def pick(self, label: str, common: Sequence[T], rare: Sequence[T] = ()) -> T:
        if len(common) == 1 and not rare:
            return common[0]
        index = self.draw(_indexes(len(common), len(rare)))
        return common[index] if index < len(common) else rare[index - len(common)]


@st.composite
def rule_steps(draw: st.DrawFn, kind: type[Step], menu: Menu) -> list[Step]:
    """Operations fail in pairs, and what a fault leaves is soon healed: often add a sequel."""
    drawer = Drawer(draw)
    steps = [kind.choose(drawer, menu)]
    if sequel := drawer.pick("sequel", (None, None, None, *menu.sequels)):
        steps.append(sequel)
    return steps


@st.composite
def openings(draw: st.DrawFn, menu: Menu, legacy: bool) -> list[Step]:
    return opening(Drawer(draw), menu, legacy)


def opening(chooser: Chooser, menu: Menu, legacy: bool) -> list[Step]:
    """A real program gets through few steps, too few to leave sweeps to the choice of rules."""
    *settings, turn = menu.opening(chooser, legacy)
    if menu.target.claims.fast:
        return [*settings, turn]
    if "rate-limits" in menu.capabilities and not settings:  # As real servers mostly send them.
        turn = evolve(turn, **{"floats": chooser.pick("opening.floats", (True, True, False))})
    return [*settings, Sweep(turn) if Sweep in menu.kinds else turn]


class Dealer:
    """Chooses each rule's arguments as the rule runs, from a seed and what has been tried."""

    def __init__(self, guide: Guide) -> None:
        self.guide, self.random = guide, guide.random
        self.dealt: Counter[type[Step]] = Counter()
        self.chooser = self.guide.begin()

    def opening(self, legacy: bool, runner: Runner) -> Iterable[Step]:
        self.chooser = self.guide.begin()
        yield from opening(self.chooser, self.guide.menu, legacy)
        yield from self.guide.past(self.chooser, partial(setting_of, runner))

    def rule_steps(
        self, kind: type[Step], others: list[type[Step]], runner: Runner
    ) -> Iterable[Step]:
        """Mostly with a sequel, which may be the same fault again."""
        yield self.best([kind] * self.guide.candidates, runner)
        roll = self.random.random()
        if roll < 0.7:
            # Hypothesis favours the first few rules, so sequels favour those that it neglects.
            weights = [1 / (1 + self.dealt[each]) ** 2 for each in others]
            sequels = self.random.choices(others, weights, k=self.guide.candidates)
            yield self.best([kind] if roll < 0.15 else sequels, runner)

    def best(self, kinds: list[type[Step]], runner: Runner) -> Step:
        setting = setting_of(runner)
        step = self.guide.take(self.guide.best(kinds, self.chooser, setting), setting)
        self.dealt[type(step)] += 1
        return self.guide.swept(step, runner.turns)


class Machine(RuleBasedStateMachine):
    menu: Menu
    judge: Judge
    select: Select
    listener: Listener | None

    def __init__(self) -> None:
        super().__init__()
        self.runner = Runner(self.menu.target.open(), self.judge, type(self).select)
        self.done: list[Step] = []
        self.failure: Failure | None = None
        self.error: BaseException | None = None
        self.sound = True  # No step is under way, or was cut short by an exception.

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """With a listener, a failure of the harness ends the run instead of being shrunk.

        That waits for the teardown: Hypothesis calls a scenario flaky if it stops drawing early.
        """
        try:
            yield
        except (Exception, KeyboardInterrupt) as error:
            if type(self).listener is None:
                raise
            self.error, self.sound = self.error or error, False

    def perform(self, step: Step | None) -> None:
        """None is the recovery that ends every scenario."""
        if self.failure:
            return
        self.sound = False
        try:
            if step is None:
                self.runner.settle()
            else:
                self.done.append(step)
                self.runner.run(step)
        except Violated as violated:
            if type(self).listener is None:
                raise
            self.failure = failure_of(self.done, violated)
        self.sound = True

    def teardown(self) -> None:
        listener = type(self).listener
        with self.guarded():
            with closing(self.runner):
                if self.sound and self.done:
                    self.perform(None)
            if listener and self.sound and self.done:
                listener(self.done, self.failure)
        if self.error:
            raise Leave from self.error


def machine(
    area: str,
    menu: Menu,
    judge: Judge | None = None,
    listener: Listener | None = None,
    select: Select = every_image,
    dealer: Dealer | None = None,
) -> type[Machine]:
    def method(name: str, deal: Callable[[Runner], Iterable[Step]] | None) -> Callable[..., None]:
        def drawn(self: Machine, steps: Iterable[Step]) -> None:
            for step in steps:
                self.perform(step)

        def dealt(self: Machine) -> None:
            if deal and self.sound and not self.failure:
                with self.guarded():
                    drawn(self, deal(self.runner))

        chosen = dealt if deal else drawn
        chosen.__name__ = name
        return chosen

    members: dict[str, Any] = {
        "menu": menu,
        "judge": judge or Judge(menu.target.claims),
        "listener": listener,
        "select": select,
    }
    kinds = [kind for kind in menu.kinds if area == "interleaved" or area in kind.area]
    for kind in kinds:
        name = kind.name.replace("-", "_")
        declare: Any = rule() if dealer else rule(steps=rule_steps(kind, menu))
        deal = partial(dealer.rule_steps, kind, kinds) if dealer else None
        members[name] = declare(method(name, deal))
    legacy = area != "projection"
    declare = initialize() if dealer else initialize(steps=openings(menu, legacy))
    members["begin"] = declare(method("begin", partial(dealer.opening, legacy) if dealer else None))
    built = type(f"{area.title()}Machine", (Machine,), members)
    built.TestCase.settings = SETTINGS  # type: ignore[attr-defined]
    return built
