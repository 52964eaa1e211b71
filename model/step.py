"""How a type of step is declared: once, for the machines, the searches, the shrinker and files.

A step is a frozen class whose fields are made by `choice`, `operation` or `point`. Steps name
threads and turns by relative position, so that dropping one leaves the others valid.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar, dataclass_transform

import attrs

from rollcheck.model.phrases import place
from rollcheck.model.runner import Runner

T = TypeVar("T")
S = TypeVar("S", bound="Step")
STEPS: dict[str, type["Step"]] = {}
EVERYWHERE = "checkpoints reconstruction projection"


class Argument(NamedTuple):
    kind: Literal["choice", "operation", "point", "text"]
    common: Sequence[Any]
    rare: Sequence[Any] = ()
    needs: str = ""  # The capability that a value other than the default needs. "{}" is the value.
    incidental: bool = True  # It says where or how much, and so is no part of a bug's cause.
    alike: Mapping[Any, Sequence[str]] = {}  # What stands in a cause for some values.
    words: str | Mapping[Any, str] = ""  # How a value is told: by a template, or one by one.

    def capability(self, value: object) -> str | None:
        return self.needs.format(value) if self.needs and value != self.common[0] else None

    def told(self, name: str, value: object) -> str:
        if isinstance(self.words, str):
            return (self.words or f"with {name}={{}}").format(value)
        return self.words.get(value, f"with {name}={value}")

    @property
    def values(self) -> list[Any]:
        return list(dict.fromkeys([*self.common, *self.rare]))

    def field(self, default: T) -> T:
        return attrs.field(default=default, metadata={"argument": self})


def choice(
    default: T,
    *common: T,
    rare: Sequence[T] = (),
    needs: str = "",
    incidental: bool | None = None,
    alike: Mapping[Any, Sequence[str]] | None = None,
    words: str | Mapping[Any, str] = "",
) -> T:
    """One of these values. Exhaustive search covers the common ones; repeat one to favour it."""
    incidental = type(default) is int if incidental is None else incidental
    values = (default, *common), rare
    return Argument("choice", *values, needs, incidental, alike or {}, words).field(default)


def thread_choice() -> int:
    """A thread by age: 0 is the newest."""
    return choice(0, 0, 0, rare=(1, 2), words="choosing the thread {} back from the newest")


def operation(*names: str) -> Any:
    """The step during which a fault strikes: one of those named or, with no names, any."""
    return Argument("operation", names).field(None)


def point(*prefixes: str) -> Any:
    """An await point of the operation, whose name starts with one of these."""
    return Argument("point", prefixes or ("",)).field("")


@attrs.frozen(repr=False)
class Step:
    name: ClassVar[str]
    needs: ClassVar[frozenset[str]]  # Capabilities of the target.
    fault: ClassVar[bool]  # Whether `--faults` selects it.
    area: ClassVar[tuple[str, ...]]  # The focused state machines that use it.
    weight: ClassVar[int]  # How often the searches pick it. With 0, only written scenarios have it.
    strikable: ClassVar[bool]  # It is an operation, which faults strike and `explore` covers.
    deadly: ClassVar[bool]  # It ends the process in a call, so no other fault goes around it.
    bulky: ClassVar[bool]  # It stores so much that searches take few, and no images after one.
    cause: ClassVar[str]  # What stands for it in a bug's cause: nothing, if it is commonplace.
    words: ClassVar[str]  # What it does, for someone who has never seen rollcheck.
    arguments: ClassVar[dict[str, Argument]]

    def run(self, runner: Runner) -> bool | None:
        """Returns False if there was nothing to act on, so that it is not counted."""
        raise NotImplementedError

    def shape(self) -> "Step":
        """A simpler step that passes the same await points."""
        during = getattr(self, "during", None)
        return during.shape() if during else type(self)()

    def milder(self) -> Iterable["Step"]:
        """Other kinds of step that do part of what this one does, for the shrinker to try."""
        return ()

    def length_unrolled(self) -> int:
        """How many steps it stands for."""
        during = getattr(self, "during", None)
        return during.length_unrolled() if during else 1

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
        return during is not None and not during.common and not cls.deadly

    @property
    def sweepable(self) -> bool:
        """Whether it is an operation, under no fault that the process dies of."""
        chain = list(self.chain())
        return chain[-1].strikable and not any(step.deadly for step in chain)

    @property
    def holds_bulk(self) -> bool:
        return any(step.bulky for step in self.chain())

    def requires(self) -> set[str]:
        return {capability for step in self.chain() for capability in step.requires_itself()}

    def requires_itself(self) -> frozenset[str]:
        chosen = (self.arguments[name].capability(value) for name, value in self.changed().items())
        return self.needs.union(filter(None, chosen))

    def changed(self) -> dict[str, Any]:
        """The arguments that differ from their defaults."""
        fields = attrs.fields(type(self))
        return {f.name: value for f in fields if (value := getattr(self, f.name)) != f.default}

    def told(self) -> str:
        """As in "take a turn, and kill the process at its 2nd write"."""
        shown, kinds = self.changed(), self.arguments
        during = shown.pop("during", None)
        at = [place(shown.pop(name)) for name in list(shown) if kinds[name].kind == "point"]
        clauses = [kinds[name].told(name, value) for name, value in shown.items()]
        text = ", ".join([" ".join([self.words, *at]), *clauses])
        if during or at:
            return f"{during.told() if during else STEPS['turn'].words}, and {text}"
        return text

    def __str__(self) -> str:
        shown = self.changed()
        during = shown.pop("during", None)
        words = [key if value is True else f"{key}={value}" for key, value in shown.items()]
        text = f"{self.name}({', '.join(words)})" if words else self.name
        return f"{text} during {during}" if during else text

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in self.changed().items())
        return f"{type(self).__name__}({shown})"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Hypothesis would print the defaults too."""
        printer.text(repr(self))


@dataclass_transform(frozen_default=True)
def step(
    name: str,
    needs: str = "",
    fault: bool = False,
    area: str = EVERYWHERE,
    weight: int = 1,
    *,
    strikable: bool = True,
    deadly: bool = False,
    bulky: bool = False,
    cause: str | None = None,
    words: str = "",
) -> Callable[[type[S]], type[S]]:
    """Register a type of step. `needs` and `area` are lists separated by spaces."""

    def register(plain: type[S]) -> type[S]:
        if name in STEPS:
            raise ValueError(f"there is already a step named {name}")
        kind = attrs.frozen(plain, repr=False)
        kind.name, kind.needs, kind.fault = name, frozenset(needs.split()), fault
        kind.area, kind.weight = tuple(area.split()), weight
        kind.strikable, kind.deadly, kind.bulky = strikable and not fault, deadly, bulky
        kind.cause, kind.words = name if cause is None else cause, words or name
        kind.arguments = {field.name: field.metadata["argument"] for field in attrs.fields(kind)}
        STEPS[name] = kind
        return kind

    return register
