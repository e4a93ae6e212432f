"""Settings as `farm config` shows them."""

import json
from typing import Any

from farm.errors import FarmError
from farm.settings.model import Settings
from farm.settings.values import suggestion

_COMMENT_COLUMN = 48


def chosen(settings: Settings, key: str | None, changed: bool) -> dict[str, dict[str, Any]]:
    """The value and the source of one key, of a section's keys, or of all."""
    values = {name: value for name, value in settings.values().items() if key in (None, name, name.partition(".")[0])}
    if not values:
        raise FarmError(f"unknown key {key}; {suggestion(key or '')}")
    shown = {name: {"value": value, "source": settings.origin(name)} for name, value in values.items()}
    return {name: entry for name, entry in shown.items() if not changed or entry["source"] != "default"}


def as_lines(shown: dict[str, dict[str, Any]]) -> str:
    lines = ((f"{key} = {_as_toml(entry['value'])}", entry["source"]) for key, entry in shown.items())
    return "\n".join(f"{setting:{_COMMENT_COLUMN}} # {source}" for setting, source in lines)


def as_text(value: Any) -> str:
    """For a script: text with no quotes, and nothing where nothing is set."""
    return value or "" if value is None or isinstance(value, str) else _as_toml(value)


def _as_toml(value: Any) -> str:
    if isinstance(value, dict) and value:
        return "{ " + ", ".join(f"{_as_toml(name)} = {_as_toml(item)}" for name, item in value.items()) + " }"
    return "(unset)" if value is None else json.dumps(value, ensure_ascii=False)
