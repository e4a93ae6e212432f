"""The one shape of reported values, however they were reported."""

from typing import Any


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Join nested names with dots, as a sweep's `metric.name` does, and leave out W&B's media."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if not isinstance(value, dict):
            flat[prefix + name] = value
        elif "_type" not in value:
            flat.update(flatten(value, f"{prefix}{name}."))
    return flat
