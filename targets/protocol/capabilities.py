"""From what an adapter declares to the claims that it is held to."""

from pathlib import PurePosixPath

from rollcheck.model.capabilities import ALWAYS, CAPABILITIES
from rollcheck.model.claims import Claims, Death
from rollcheck.targets.messages import Greeting
from rollcheck.targets.protocol.connection import Mistake


def claims_from(greeting: Greeting, of_storage: frozenset[str]) -> Claims:
    declared: set[str] = set(greeting.get("capabilities", ()))
    for capability in sorted(declared):
        for needed in CAPABILITIES[capability].needs.split():
            if needed not in declared and needed not in greeting:
                raise Mistake(f"`{capability}` needs `{needed}`", "declare both, or neither")
    for pattern in (greeting.get("logs", "any"), greeting.get("projection", "any")):
        path = PurePosixPath(pattern)
        if path.is_absolute() or not path.parts or ".." in path.parts:
            raise Mistake(f"{pattern!r} names nothing inside the folder", "give a relative path")
    sources = {ALWAYS, *declared, *greeting}
    implied = (name for name, each in CAPABILITIES.items() if sources & {*each.source.split()})
    capabilities = of_storage.union(declared, implied)
    # On a host that cannot cut the power, the claim stays untested.
    durable = {"survives-power-loss", "power-loss"} <= capabilities
    survives: tuple[Death, ...] = ("kill", "power-loss") if durable else ("kill",)
    return Claims(
        greeting["name"],
        greeting.get("version", ""),
        capabilities,
        retains=greeting.get("retains"),
        survives=survives,
        second_writer=greeting.get("second_writer", "refused"),
        about=greeting.get("about", ""),
    )
