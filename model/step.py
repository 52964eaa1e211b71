"""How a step type is declared: once, for every driver, the shrinker and scenario files.

A step is a frozen class whose fields are made by `choice`, `operation` or `point`. Steps name
threads and turns by relative position, so that dropping one leaves the others valid.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar, dataclass_transform

import attrs

from rollcheck.stateful_tests.choosing.chooser import Chooser

if TYPE_CHECKING:
    from rollcheck.stateful_tests.choosing.menu import Menu
    from rollcheck.stateful_tests.running.runner import Runner

T = TypeVar("T")
S = TypeVar("S", bound="Step")
STEPS: dict[str, type["Step"]] = {}
# The operations that a fault can strike, each as often as it is to be picked.
CALLS = (*["turn"] * 6, "compact", "compact", "restart", "fork", "revert", "start")
EVERYWHERE = "checkpoints reconstruction projection"
SWEEP = "crash-sweep"
DEATHS = ("crash", "power-loss", SWEEP)  # No other fault goes around these.


class Argument(NamedTuple):
    kind: str  # choice, operation or point
    common: Sequence[Any]
    rare: Sequence[Any] = ()
    needs: str = ""  # The feature that a value other than the default needs. "{}" is the value.

    def feature(self, value: object) -> str | None:
        return self.needs.format(value) if self.needs and value != self.common[0] else None


def _field(default: Any, argument: Argument) -> Any:
    return attrs.field(default=default, metadata={"argument": argument})


def choice(default: T, *common: T, rare: Sequence[T] = (), needs: str = "") -> T:
    """One of these values. Exhaustive search covers the common ones; repeat one to favour it."""
    return _field(default, Argument("choice", (default, *common), rare, needs))  # type: ignore[no-any-return]


def operation(*names: str) -> Any:
    """The step during which a fault strikes: one of those named or, with no names, any call."""
    return _field(None, Argument("operation", names))


def point(*prefixes: str) -> Any:
    """An await point of the operation, whose name starts with one of these."""
    return _field("", Argument("point", prefixes or ("",)))


@attrs.frozen
class Step:
    name: ClassVar[str]
    needs: ClassVar[frozenset[str]]  # Features of the target.
    fault: ClassVar[bool]  # Whether `--faults` selects it.
    area: ClassVar[tuple[str, ...]]  # The focused state machines that use it.
    arguments: ClassVar[dict[str, Argument]]
    defaults: ClassVar[list[tuple[str, Any]]]
    weight: ClassVar[int]  # How often the seeded drivers pick it.

    def run(self, runner: "Runner") -> bool | None:
        """Returns False if there was nothing to act on, so that it is not counted."""
        raise NotImplementedError

    def shape(self) -> "Step":
        """A simpler step that passes the same await points."""
        during = getattr(self, "during", None)
        return during.shape() if during else type(self)()

    def milder(self) -> Iterable["Step"]:
        """Other kinds of step that do part of what this one does, for the shrinker to try."""
        return ()

    def chain(self) -> Iterator["Step"]:
        """This step and those nested in it."""
        step: Step | None = self
        while step is not None:
            yield step
            step = getattr(step, "during", None)

    @classmethod
    def surrounds_any_call(cls) -> bool:
        """Whether it is a fault that the process survives, and that can strike any operation."""
        during = cls.arguments.get("during")
        return during is not None and not during.common and cls.name not in DEATHS

    @property
    def sweepable(self) -> bool:
        """Whether it makes one call, which the process lives through."""
        names = [step.name for step in self.chain()]
        return names[-1] in CALLS and not any(name in DEATHS for name in names)

    def requires(self) -> set[str]:
        return {feature for step in self.chain() for feature in step.requires_itself()}

    def requires_itself(self) -> frozenset[str]:
        chosen = (self.arguments[name].feature(value) for name, value in self.changed().items())
        return self.needs.union(filter(None, chosen))

    def changed(self) -> dict[str, Any]:
        """The arguments that differ from their defaults."""
        return {
            name: value
            for name, default in self.defaults
            if (value := getattr(self, name)) != default
        }

    def __str__(self) -> str:
        shown = self.changed()
        during = shown.pop("during", None)
        words = [key if value is True else f"{key}={value}" for key, value in shown.items()]
        text = f"{self.name}({', '.join(words)})" if words else self.name
        return f"{text} during {during}" if during else text

    @classmethod
    def choose(cls: type[S], chooser: Chooser, menu: "Menu", depth: int = 0, **values: Any) -> S:
        """Arguments that are given are not chosen."""
        for name, label, argument in menu.offered(cls):
            if name in values:
                continue
            if argument.kind == "choice":
                values[name] = chooser.pick(label, argument.common, argument.rare)
            elif argument.kind == "operation":
                values[name] = menu.operation(chooser, cls, argument.common, depth)
            else:
                values[name] = menu.point(chooser, label, values["during"], tuple(argument.common))
        return cls(**values)


@dataclass_transform(frozen_default=True)
def step(
    name: str, needs: str = "", fault: bool = False, area: str = EVERYWHERE, weight: int = 1
) -> Callable[[type[S]], type[S]]:
    """Register a step type. `needs` and `area` are lists separated by spaces."""

    def register(plain: type[S]) -> type[S]:
        if name in STEPS:
            raise ValueError(f"there is already a step named {name}")
        kind = attrs.frozen(plain)
        kind.name, kind.needs, kind.fault = name, frozenset(needs.split()), fault
        kind.area, kind.weight = tuple(area.split()), weight
        kind.arguments = {field.name: field.metadata["argument"] for field in attrs.fields(kind)}
        kind.defaults = [(field.name, field.default) for field in attrs.fields(kind)]
        STEPS[name] = kind
        return kind

    return register
