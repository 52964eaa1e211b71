import json
import re
from pathlib import Path
from typing import get_args

import jsonschema
from hypothesis import given, settings
from hypothesis import strategies as st

from rollcheck.targets import messages
from rollcheck.targets.protocol.schema import document, misfit
from rollcheck.targets.serving import Adapter

GUIDE = (Path(__file__).parents[2] / "docs/protocol.md").read_text()
JUNK = st.sampled_from([None, True, 0, 1.0, 1.5, "", "x", [], [1], {}, {"x": 1}])


def near(schema):
    """Values that fit a schema, or miss it in a few places."""
    if "enum" in schema:
        fitting = st.sampled_from(schema["enum"])
    elif schema["type"] == "array":
        fitting = st.lists(near(schema["items"]), max_size=2)
    elif "properties" in schema:
        fields = {name: near(field) for name, field in schema["properties"].items()}
        required = {name: fields.pop(name) for name in schema["required"]}
        fitting = st.fixed_dictionaries(required, optional=fields)
    else:
        fitting = st.just(
            {"string": "s", "integer": 2, "number": 0.5, "boolean": False, "object": {"a": 1}}[
                schema["type"]
            ]
        )
    return st.integers(0, 5).flatmap(lambda roll: fitting if roll else JUNK)


CASES = [st.tuples(st.just(each), near(each)) for each in document()["$defs"].values()]


@settings(max_examples=300)
@given(st.one_of(CASES))
def test_our_check_agrees_with_a_json_schema_validator(case):
    schema, value = case
    assert (misfit(value, schema) is None) == jsonschema.Draft202012Validator(schema).is_valid(
        value
    )


def test_the_printed_schema_accepts_the_guides_exchange(cli):
    schema = json.loads(cli("schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    valid = jsonschema.Draft202012Validator(schema).is_valid
    lines = re.findall(r"^(?:harness|adapter)  (.*)", GUIDE, re.MULTILINE)
    assert [valid(json.loads(line.replace(", …", ""))) for line in lines] == [True] * 4
    assert not valid({"op": "compact"})


def test_the_class_and_the_guide_cover_the_protocol():
    assert [op for op in messages.OPERATIONS if not hasattr(Adapter, op)] == []
    assert {
        *re.findall(r'^\| `\{"op": "(\w+)"', GUIDE, re.MULTILINE)
    } == Adapter.__abstractmethods__
    assert [name for name in get_args(messages.Capability) if f"`{name}`" not in GUIDE] == []
