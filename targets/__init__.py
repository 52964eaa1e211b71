"""Starting and talking to the implementations under test.

    base, store, files, player   a target, a running store, its files, and the script that it meets
    program, host, launcher,     a target that is a program: its processes and what they are given
      child, environment
    reference, codex, protocol   the three ways to talk to a store
    messages, serving, adapters  the adapter's side of the protocol
    forms                        from an adapter's name to its command
    items, tables                Codex's model items and history tables

Adapters import this package, `messages` and `serving` in interpreters that lack our dependencies.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from rollcheck.model.errors import HarnessError

if TYPE_CHECKING:
    from rollcheck.targets.base import Target

FORMS = (
    "reference[:files], mutant:NAME, served[:MUTANT], codex[:BINARY], pi[:PACKAGE_DIR], "
    "openai-agents[:PYTHON], python:MODULE:FACTORY or command:COMMAND LINE"
)


def load_target(spec: str, env: Iterable[str] = ()) -> "Target":
    """`env` is what to add to the environment of its processes: each a NAME or NAME=VALUE."""
    from rollcheck.targets.environment import passed

    variables = passed(env)
    kind, _, argument = spec.partition(":")
    if kind in ("reference", "mutant"):
        from rollcheck.targets.reference import load_reference

        return load_reference(kind, argument)
    if kind == "codex":
        from rollcheck.targets.codex.target import CodexTarget

        return CodexTarget(argument or None, variables)
    from rollcheck.targets import forms

    loaders = {
        "command": forms.command,
        "python": forms.python,
        "served": forms.served,
        "pi": forms.pi,
        "openai-agents": forms.openai_agents,
    }
    if kind not in loaders:
        raise HarnessError(f"unknown target {spec!r}: expected {FORMS}")
    return loaders[kind](argument, variables)
