"""Values as results and other files record them."""

from itertools import takewhile
from typing import Any

Json = dict[str, Any]
TEXT_MAX = 300
ENTRIES_MAX = 60


def plain(value: Any, text_max: int = TEXT_MAX) -> Any:
    """A value as JSON of modest size."""
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        value = value.encode(errors="backslashreplace").decode()
        half = text_max // 2
        return value if len(value) <= text_max else f"{value[:half]} … {value[-half:]}"
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in list(value.items())[:ENTRIES_MAX]}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value[-ENTRIES_MAX:]]
    return value if value is None or isinstance(value, int | float) else repr(value)


def contrasted(expected: Any, observed: Any) -> tuple[Any, Any]:
    """Both as `plain`. Long ones first lose the ends that they share, so the difference shows."""
    if isinstance(expected, dict) and list(expected) == ["one of"]:
        *options, observed = _differences([*expected["one of"], observed])
        return plain({"one of": options}), plain(observed)
    if isinstance(expected, dict) and isinstance(observed, dict) and [*expected] == [*observed]:
        pairs = {name: _differences([expected[name], observed[name]]) for name in expected}
        expected, observed = ({name: pairs[name][side] for name in pairs} for side in (0, 1))
    else:
        expected, observed = _differences([expected, observed])
    return plain(expected), plain(observed)


def _differences(values: list[Any]) -> list[Any]:
    texts = all(isinstance(value, str) for value in values)
    if not (texts or all(type(value) in (list, tuple) for value in values)):
        return values
    limit = TEXT_MAX if texts else ENTRIES_MAX
    if max(map(len, values)) <= limit:
        return values
    gap: Any = "…" if texts else ["…"]
    values = values if texts else list(map(list, values))
    for _ in ("start", "end"):
        if (shared := _shared(values) - limit // 10) > 0:
            values = [gap + value[shared:] for value in values]
        values = [value[::-1] for value in values]
    return values


def _shared(values: list[Any]) -> int:
    """The length of their common start."""
    columns = zip(*values, strict=False)
    return sum(1 for _ in takewhile(lambda each: each.count(each[0]) == len(each), columns))
