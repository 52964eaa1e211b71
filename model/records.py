"""Values as results and other files record them."""

from typing import Any

Json = dict[str, Any]
TEXT_MAX = 300
ENTRIES_MAX = 60


def plain(value: Any) -> Any:
    """A value as JSON of modest size."""
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        value = value.encode(errors="backslashreplace").decode()
        half = TEXT_MAX // 2
        return value if len(value) <= TEXT_MAX else f"{value[:half]} … {value[-half:]}"
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in list(value.items())[:ENTRIES_MAX]}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value[-ENTRIES_MAX:]]
    return value if value is None or isinstance(value, int | float) else repr(value)
