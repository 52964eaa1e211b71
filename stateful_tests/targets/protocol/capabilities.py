"""From what an adapter declares to the profile that it is held to."""

from pathlib import PurePosixPath

from rollcheck.model.calls import Death, Profile
from rollcheck.stateful_tests.targets.protocol.connection import Mistake
from rollcheck.stateful_tests.targets.protocol.messages import Greeting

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


def profile_of(greeting: Greeting, storage_features: frozenset[str]) -> Profile:
    declared: set[str] = set(greeting.get("capabilities", ()))
    for capability in sorted(declared):
        for needed in NEEDS.get(capability, "").split():
            if needed not in declared and needed not in greeting:
                raise Mistake(f"`{capability}` needs `{needed}`", "declare both, or neither")
    for pattern in (greeting.get("logs", "any"), greeting.get("projection", "any")):
        path = PurePosixPath(pattern)
        if path.is_absolute() or not path.parts or ".." in path.parts:
            raise Mistake(f"{pattern!r} names nothing inside the folder", "give a relative path")
    features = ALWAYS | declared | storage_features
    features |= {feature for field, feature in BY_FIELD.items() if field in greeting}
    if declared & {"revert", "rollback"}:
        features.add("undo")
    if "rollout" in declared:
        features.add("newer-records")
    # On a host that cannot cut the power, the claim stays untested.
    durable = {"survives-power-loss", "power-loss"} <= features
    survives: tuple[Death, ...] = ("kill", "power-loss") if durable else ("kill",)
    return Profile(
        greeting["name"],
        greeting.get("version", ""),
        frozenset(features - {"model"}),
        retains=greeting.get("retains"),
        survives=survives,
        second_writer=greeting.get("second_writer", "refused"),
    )
