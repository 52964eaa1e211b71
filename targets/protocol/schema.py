"""JSON Schema from the message types, and what keeps a value from fitting one."""

import json
from functools import cache
from typing import Annotated, Any, Literal, NotRequired, get_args, get_origin, get_type_hints

from rollcheck.model.errors import suggestion
from rollcheck.model.records import Json
from rollcheck.targets import messages

NAMES = {str: "string", int: "integer", float: "number", bool: "boolean"}
TYPES = {name: (kind,) for kind, name in NAMES.items()} | {
    "number": (int, float),
    "array": (list,),
    "object": (dict,),
}


@cache
def schema_of(kind: Any) -> Json:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is NotRequired:
        return schema_of(arguments[0])
    if origin is Annotated:
        return {"description": arguments[1]} | schema_of(arguments[0])
    if origin is Literal:
        return {"type": "string", "enum": list(arguments)}
    if origin is list:
        return {"type": "array", "items": schema_of(arguments[0])}
    if origin is dict:
        return {"type": "object"}
    if kind in NAMES:
        return {"type": NAMES[kind]}
    fields = get_type_hints(kind, include_extras=True)
    return {
        "description": kind.__doc__,
        "type": "object",
        "properties": {name: schema_of(field) for name, field in fields.items()},
        "required": [name for name in fields if name in kind.__required_keys__],
        "additionalProperties": False,
    }


def document() -> Json:
    """One schema that every line fits, with each message under `$defs`."""
    kinds = [kind for pair in messages.OPERATIONS.values() for kind in pair]
    kinds += [messages.Failure, messages.ModelAsk, messages.ClientAsk, messages.Answer]
    definitions = {kind.__name__: schema_of(kind) for kind in kinds}
    for request, reply in messages.OPERATIONS.values():
        comment = {"$comment": f"The reply is {reply.__name__} or Failure."}
        definitions[request.__name__] = comment | schema_of(request)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"A line of rollcheck's adapter protocol, version {messages.VERSION}",
        "anyOf": [{"$ref": f"#/$defs/{name}"} for name in definitions],
        "$defs": definitions,
    }


def misfit(value: Any, schema: Json, place: str = "") -> str | None:
    """The first way in which a value breaks a schema of ours, in words for the adapter's author."""
    subject = f"`{place}`" if place else "the line"
    whole = schema["type"] == "integer" and type(value) is float and value.is_integer()
    if type(value) not in TYPES[schema["type"]] and not whole:
        hint = "; leave out a field that has no value" if value is None and place else ""
        return f"{subject} must be of type {schema['type']}, not {json.dumps(value)[:40]}{hint}"
    if "enum" in schema and value not in schema["enum"]:
        return f"{subject} cannot be {value!r}: {suggestion(value, schema['enum'])}"
    if schema["type"] == "array":
        parts = [(each, schema["items"], f"{place}[{index}]") for index, each in enumerate(value)]
    elif "properties" in schema:
        fields = schema["properties"]
        for name in value:
            if name not in fields:
                return f"{subject} has the unknown field {name!r}: {suggestion(name, list(fields))}"
        for name in schema["required"]:
            if name not in value:
                return f"{subject} lacks the field {name!r}"
        parts = [(value[name], fields[name], f"{place}.{name}".lstrip(".")) for name in value]
    else:
        return None
    return next(filter(None, (misfit(*part) for part in parts)), None)
