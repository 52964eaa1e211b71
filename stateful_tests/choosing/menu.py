"""The steps and argument values that one target can run, for drivers to choose from."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeVar

from rollcheck.faults.deaths import Sweep
from rollcheck.faults.edits import DeleteProjection
from rollcheck.faults.surroundings import BlockSize, SetClock
from rollcheck.model.calls import AFTER, END, numbered
from rollcheck.model.claims import Policy
from rollcheck.model.errors import HarnessError
from rollcheck.model.step import STEPS, Argument, Step
from rollcheck.stateful_tests.choosing.chooser import Chooser
from rollcheck.stateful_tests.operations import LongTurn, Start, Turn
from rollcheck.stateful_tests.running.execution import rehearse
from rollcheck.targets.base import Target

S = TypeVar("S", bound=Step)
NESTING_MAX = 2
HANDLER_POINTS = 8
# Points that the state of a thread decides, which a rehearsal on a healthy one does not pass.
OCCASIONAL = ("log.append:repair", "log.append:compacted", "model.summarise", "log.append#2")


def fault_kinds() -> list[str]:
    return [name for name, kind in STEPS.items() if kind.fault]


def require_faults(names: Iterable[str]) -> None:
    for name in names:
        if name not in fault_kinds():
            raise HarnessError(f"unknown fault {name!r}: expected {', '.join(fault_kinds())}")


def selected(steps: Iterable[Step], faults: Collection[str] | None) -> bool:
    """Whether each of their faults was asked for. None asks for all."""
    used = {nested.name for step in steps for nested in step.chain() if nested.fault}
    return faults is None or used <= set(faults)


class Menu:
    """`faults` selects kinds of fault by name. None selects all that the target supports."""

    def __init__(self, target: Target, faults: Collection[str] | None = None) -> None:
        require_faults(faults or ())
        self.target, self.faults = target, faults
        self.capabilities = target.claims.capabilities
        # In an order that does not depend on which module was imported first.
        kinds = sorted(STEPS.values(), key=lambda kind: (kind.fault, -kind.weight, kind.name))
        asked = [kind for kind in kinds if kind.weight and selected([kind()], faults)]
        self.kinds = [kind for kind in asked if kind.needs <= self.capabilities]
        self.unsupported = [kind.name for kind in asked if kind.fault and kind not in self.kinds]
        self.operations = [k for k in self.kinds if k.strikable for _ in range(k.weight)]
        self._surrounding = [
            k for k in self.kinds if k.fault and "during" in k.arguments and not k.deadly
        ]
        self.nesting = NESTING_MAX
        self._offered: dict[type[Step], dict[str, Argument]] = {}
        self._prelude: Sequence[Step] = (Turn(), Turn())
        self._points: dict[Step, Counter[str]] = {}

    def missing(self, steps: Iterable[Step]) -> list[str]:
        """The capabilities that these steps need and the target lacks."""
        return sorted({each for step in steps for each in step.requires()} - self.capabilities)

    def allows(self, steps: Iterable[Step]) -> bool:
        return all(type(nested) in self.kinds for step in steps for nested in step.chain())

    def opening(self, chooser: Chooser) -> list[Step]:
        """How a scenario starts: with its settings, and a thread that has something to lose."""
        steps: list[Step] = []
        if DeleteProjection in self.kinds and "ordinal-policies" in self.capabilities:
            policies: tuple[Policy | None, ...] = (None, "deferred", "tolerant")
            if policy := chooser.pick("opening.ordinals", policies):
                steps.append(DeleteProjection(policy))
        if BlockSize in self.kinds and chooser.pick("opening.block", (False, True)):
            steps.append(self.choose(BlockSize, chooser))
        able = self.capabilities
        legacy = "legacy" in able and chooser.pick("opening", (False, False, True))
        remote = "remote-compaction" in able and chooser.pick("opening.remote", (False, True))
        if legacy or remote:
            steps.append(Start(legacy, remote))
        steps.append(self.choose(Turn, chooser))
        simulated = SetClock in self.kinds and self.target.repeatable  # There it costs nothing.
        if simulated and chooser.pick("opening.clock", (False,), (True,)):
            steps.append(self.choose(SetClock, chooser))
        return steps

    def takes(self, *steps: Step) -> bool:
        """Whether they were asked for, and the target can run them."""
        return self.allows(steps) and not self.missing(steps)

    def offered(self, kind: type[Step]) -> dict[str, Argument]:
        """Each argument that leaves something to choose, with the values that the target takes."""
        if kind not in self._offered:
            supported = {name: self._supported(a) for name, a in kind.arguments.items()}
            self._offered[kind] = {
                name: argument
                for name, argument in supported.items()
                if argument.kind != "choice" or len(argument.values) > 1
            }
        return self._offered[kind]

    def _supported(self, argument: Argument) -> Argument:
        def kept(values: Sequence[object]) -> list[object]:
            return [
                each for each in values if argument.capability(each) in (None, *self.capabilities)
            ]

        return argument._replace(common=kept(argument.common), rare=kept(argument.rare))

    def choose(self, kind: type[S], chooser: Chooser, depth: int = 0, **values: Any) -> S:
        """Arguments that are given are not chosen."""
        for name, argument in self.offered(kind).items():
            if name in values:
                continue
            if argument.kind == "choice":
                values[name] = chooser.pick(f"{kind.name}.{name}", argument.common, argument.rare)
            elif argument.kind == "operation":
                values[name] = self.operation(kind, chooser, depth)
            else:
                values[name] = self.point(kind, name, chooser, values["during"])
        return kind(**values)

    def operation(self, fault: type[Step], chooser: Chooser, depth: int = 0) -> Step:
        """One for a fault to strike or, rarely, another fault around one."""
        names = fault.arguments["during"].common
        plain = [STEPS[name] for name in names if STEPS[name] in self.kinds] or self.operations
        rare = [*self._surrounding] if not names and depth + 1 < self.nesting else []
        rare += [LongTurn] if rare and fault is not Sweep else []
        return self.choose(chooser.pick(f"{fault.name}.during", plain, rare), chooser, depth + 1)

    def point(self, fault: type[Step], argument: str, chooser: Chooser, during: Step) -> str:
        prefixes, counts = tuple(fault.arguments[argument].common), self.points(during.shape())
        names = [name for name in counts if name.startswith(prefixes) and name != END]
        occasional = [name for name in OCCASIONAL if name.startswith(prefixes)]
        if not names or fault.deadly:
            names.append(END)
        name = chooser.pick(f"{fault.name}.{argument}", names, occasional)
        # What goes wrong before a point's last occurrence, the next often puts right.
        last = counts.get(name, 1)
        nth = chooser.pick("nth", [*range(1, last + 1), *[last] * (last // 2)])
        around = during.fault and prefixes == ("",) and "at" in during.arguments
        if around and chooser.pick("handler", (False, True)):  # It meets the other's aftermath.
            name, nth = AFTER, chooser.pick("handler.nth", range(1, HANDLER_POINTS + 1))
        return numbered(name, nth)

    def rehearse_after(self, steps: Sequence[Step]) -> None:
        self._prelude, self._points = steps, {}

    def points_known(self) -> set[str]:
        return {name for counts in self._points.values() for name in counts} - {END}

    def points(self, shape: Step) -> Counter[str]:
        """How often a step passes each point, learnt by rehearsing it on the target."""
        if shape not in self._points:
            execution = rehearse(self.target, [*self._prelude, shape])
            self._points[shape] = Counter(execution.runner.passed)
        return self._points[shape]
