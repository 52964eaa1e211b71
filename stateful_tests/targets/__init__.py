"""The implementations under test, by the name that the command line gives them."""

from rollcheck.model.errors import HarnessError
from rollcheck.stateful_tests.targets.base import Target

FORMS = "reference, reference:files, mutant:NAME or codex[:BINARY]"


def load_target(spec: str) -> Target:
    kind, _, argument = spec.partition(":")
    if kind in ("reference", "mutant"):
        from rollcheck.stateful_tests.targets.reference import load_reference

        return load_reference(kind, argument)
    if kind == "codex":
        from rollcheck.stateful_tests.targets.codex.target import CodexTarget

        return CodexTarget(argument or None)
    raise HarnessError(f"unknown target {spec!r}: expected {FORMS}")
