"""JSON that any parser accepts."""

import json
import math
from collections.abc import Iterable, Iterator
from typing import Any

_strict = json.JSONEncoder(allow_nan=False).encode


def json_text(value: Any, indent: int | None = None) -> str:
    """NaN and the infinities, which JSON lacks, become null."""
    try:
        return json.dumps(value, indent=indent, allow_nan=False) if indent else _strict(value)
    except ValueError:
        return json.dumps(_finite(value), indent=indent)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _finite(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def json_list(items: Iterable[Any]) -> Iterator[str]:
    """The lines of a JSON list, an item to each, without keeping any."""
    previous = None
    for item in items:
        yield "[" if previous is None else f"{previous},"
        previous = json_text(item)
    yield from ["[]"] if previous is None else [previous, "]"]
