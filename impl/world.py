"""World state: what the model is told about its environment, and RFC 7386 patches to it."""

from rollcheck.model.codex.records import message
from rollcheck.model.records import Json


def world_of(cwd: str) -> Json:
    local = {"cwd": cwd, "status": "available", "shell": "sh"}
    return {"environments": {"environments": {"local": local}}, "roots": {cwd: "read"}}


def context_message(cwd: str) -> Json:
    return message("user", f"<environment_context><cwd>{cwd}</cwd></environment_context>")


def difference(old: Json, new: Json) -> Json:
    patch: Json = {key: None for key in old if key not in new}
    for key, value in new.items():
        before = old.get(key)
        if before != value:
            nested = isinstance(before, dict) and isinstance(value, dict)
            patch[key] = difference(old[key], value) if nested else value
    return patch


def patched(old: Json, patch: Json) -> Json:
    new = dict(old)
    for key, value in patch.items():
        if value is None:
            new.pop(key, None)
        elif isinstance(value, dict):
            inner = new.get(key)
            new[key] = patched(inner if isinstance(inner, dict) else {}, value)
        else:
            new[key] = value
    return new
