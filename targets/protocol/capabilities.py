"""From what an adapter declares to the claims that it is held to."""

from pathlib import PurePosixPath

from rollcheck.model.claims import Claims, Death
from rollcheck.targets.protocol.connection import Mistake
from rollcheck.targets.protocol.messages import Greeting

# What the required operations give.
ALWAYS = {
    "live",
    "clone",
    "crash-points",
    "content:cjk",
    "content:emoji",
    "content:line-separators",
}
# Features that a field of the greeting declares.
BY_FIELD = {"second_writer": "second-writer", "logs": "line-logs", "projection": "projection-file"}
# What each capability builds on: another, or a field.
NEEDS = {
    **dict.fromkeys(("tools", "endings", "cancel", "settings", "phases", "rate-limits"), "model"),
    "auto-compaction": "tools",
    "hooks": "model",
    "fork-at-turn": "fork",
    "subagents": "fork",
    "concurrent-compaction": "second_writer",
    "paging": "listing",
    "rollback": "legacy",
    "rows": "rollout projection",
    "session-state": "rollout events",
    "foreign-records": "rollout",
    "misuse": "rollout fork-at-turn revert rollback",
    "ordinal-policies": "rows",
}


def claims_from(greeting: Greeting, storage_features: frozenset[str]) -> Claims:
    declared: set[str] = set(greeting.get("capabilities", ()))
    for capability in sorted(declared):
        for needed in NEEDS.get(capability, "").split():
            if needed not in declared and needed not in greeting:
                raise Mistake(f"`{capability}` needs `{needed}`", "declare both, or neither")
    for pattern in (greeting.get("logs", "any"), greeting.get("projection", "any")):
        path = PurePosixPath(pattern)
        if path.is_absolute() or not path.parts or ".." in path.parts:
            raise Mistake(f"{pattern!r} names nothing inside the folder", "give a relative path")
    capabilities = ALWAYS | declared | storage_features
    capabilities |= {feature for field, feature in BY_FIELD.items() if field in greeting}
    if declared & {"revert", "rollback"}:
        capabilities.add("undo")
    if "rollout" in declared:
        capabilities.add("newer-records")
    # On a host that cannot cut the power, the claim stays untested.
    durable = {"survives-power-loss", "power-loss"} <= capabilities
    survives: tuple[Death, ...] = ("kill", "power-loss") if durable else ("kill",)
    return Claims(
        greeting["name"],
        greeting.get("version", ""),
        frozenset(capabilities - {"model"}),
        retains=greeting.get("retains"),
        survives=survives,
        second_writer=greeting.get("second_writer", "refused"),
    )
