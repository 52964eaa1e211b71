"""The steps and argument values that one target can run, for drivers to choose from."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import closing, suppress

from rollcheck.faults.edits import DeleteProjection
from rollcheck.model.calls import END
from rollcheck.model.claims import Policy
from rollcheck.model.errors import HarnessError
from rollcheck.model.step import CALLS, DEATHS, STEPS, Argument, Step
from rollcheck.stateful_tests.choosing.chooser import Chooser
from rollcheck.stateful_tests.operations import Start, Turn
from rollcheck.stateful_tests.running.checker import Judge, Violated
from rollcheck.stateful_tests.running.runner import Runner
from rollcheck.targets.base import Target

NESTING_MAX = 2
SEQUELS = ("restart", "fork", "revert")
# Points that the state of a thread decides, which a rehearsal on a healthy one does not pass.
OCCASIONAL = ("log.append:repair", "log.append:compacted", "model.summarise", "log.append#2")


def fault_kinds() -> list[str]:
    return [name for name, kind in STEPS.items() if kind.fault]


def selected(steps: Iterable[Step], faults: Collection[str] | None) -> bool:
    """Whether each of their faults was asked for. None asks for all."""
    used = {nested.name for step in steps for nested in step.chain() if nested.fault}
    return faults is None or used <= set(faults)


class Menu:
    """`faults` selects kinds of fault by name. None selects all that the target supports."""

    def __init__(self, target: Target, faults: Collection[str] | None = None) -> None:
        for name in faults or ():
            if name not in fault_kinds():
                raise HarnessError(f"unknown fault {name!r}: expected {', '.join(fault_kinds())}")
        self.target, self.faults = target, faults
        self.capabilities = target.claims.capabilities
        generated = [kind for kind in STEPS.values() if kind.weight]
        selected = [k for k in generated if not k.fault or faults is None or k.name in faults]
        self.kinds = [kind for kind in selected if kind.needs <= self.capabilities]
        self.unsupported = [kind.name for kind in selected if kind.fault and kind not in self.kinds]
        self.sequels = [kind() for kind in self.kinds if kind.name in SEQUELS]
        self.nesting = NESTING_MAX
        self._offered: dict[type[Step], list[tuple[str, str, Argument]]] = {}
        self._operations: dict[type[Step], tuple[list[type[Step]], list[type[Step]]]] = {}
        self._prelude: Sequence[Step] = (Turn(), Turn())
        self._points: dict[Step, dict[str, int]] = {}

    def missing(self, steps: Iterable[Step]) -> list[str]:
        """The capabilities that these steps need and the target lacks."""
        return sorted(
            {feature for step in steps for feature in step.requires()} - self.capabilities
        )

    def allows(self, steps: Iterable[Step]) -> bool:
        return all(type(nested) in self.kinds for step in steps for nested in step.chain())

    def opening(self, chooser: Chooser, legacy: bool = True) -> list[Step]:
        """How a scenario starts: with its settings, and a thread that has something to lose."""
        steps: list[Step] = []
        if DeleteProjection in self.kinds and "ordinal-policies" in self.capabilities:
            policies: tuple[Policy | None, ...] = (None, "deferred", "tolerant")
            if policy := chooser.pick("opening.ordinals", policies):
                steps.append(DeleteProjection(policy))
        if (
            legacy
            and "legacy" in self.capabilities
            and chooser.pick("opening", (False, False, True))
        ):
            steps.append(Start(legacy=True))
        return [*steps, Turn.choose(chooser, self)]

    def offered(self, kind: type[Step]) -> list[tuple[str, str, Argument]]:
        """Each argument that leaves something to choose: its name, label and supported values."""
        if kind not in self._offered:
            supported = {name: self._supported(a) for name, a in kind.arguments.items()}
            self._offered[kind] = [
                (name, f"{kind.name}.{name}", argument)
                for name, argument in supported.items()
                if argument.kind != "choice" or argument.rare or len(argument.common) > 1
            ]
        return self._offered[kind]

    def _supported(self, argument: Argument) -> Argument:
        def kept(values: Sequence[object]) -> list[object]:
            return [
                value for value in values if argument.feature(value) in (None, *self.capabilities)
            ]

        return argument._replace(common=kept(argument.common), rare=kept(argument.rare))

    def operation(
        self, chooser: Chooser, outer: type[Step], names: Sequence[str], depth: int
    ) -> Step:
        """A call for a fault to strike or, rarely, another fault around one."""
        if outer not in self._operations:
            by_name = {kind.name: kind for kind in self.kinds}
            plain = [by_name[name] for name in names or CALLS if name in by_name]
            nested = [
                kind
                for kind in ([] if names else self.kinds)
                if "during" in kind.arguments and kind.name not in DEATHS
            ]
            self._operations[outer] = plain, nested
        plain, nested = self._operations[outer]
        rare = nested if depth + 1 < self.nesting else ()
        return chooser.pick(f"{outer.name}.during", plain, rare).choose(chooser, self, depth + 1)

    def point(self, chooser: Chooser, label: str, during: Step, prefixes: tuple[str, ...]) -> str:
        counts = self.points(during.shape())
        names = [name for name in counts if name.startswith(prefixes)]
        occasional = [name for name in OCCASIONAL if name.startswith(prefixes)]
        if not names or label.partition(".")[0] in DEATHS:
            names.append(END)
        name = chooser.pick(label, names, occasional)
        nth = chooser.pick("nth", range(1, counts.get(name, 1) + 1))
        return name if nth == 1 else f"{name}#{nth}"

    def rehearse_after(self, steps: Sequence[Step]) -> None:
        self._prelude, self._points = steps, {}

    def points_known(self) -> set[str]:
        return {name for counts in self._points.values() for name in counts}

    def points(self, shape: Step) -> dict[str, int]:
        """How often a step passes each point, learnt by rehearsing it on the target."""
        if shape not in self._points:
            counts: dict[str, int] = {}
            with closing(Runner(self.target.open(), Judge(self.target.claims, ()))) as runner:
                with suppress(Violated):
                    for step in (*self._prelude, shape):
                        runner.outcome = None
                        runner.run(step)
                for name in runner.points:
                    counts[name] = counts.get(name, 0) + 1
            self._points[shape] = counts
        return self._points[shape]
