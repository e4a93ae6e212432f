"""The parameters behind a sweep's rows, kept in .farm/points.jsonl."""

import json
import os
import shlex
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from farm.errors import FarmError
from farm.store.layout import Layout


class Point(NamedTuple):
    id: int
    command: str  # empty for a trial slot, which an adaptive search fills when a worker claims it
    params: dict[str, Any] | None


def encode_points(points: Iterable[Point]) -> bytes:
    return "".join(json.dumps(point._asdict()) + "\n" for point in points).encode()


def read_point_bytes(layout: Layout) -> bytes:
    try:
        return layout.points.read_bytes()
    except FileNotFoundError:
        return b""


def decode_points(data: bytes) -> Iterator[Point]:
    for number, line in enumerate(data.splitlines(), 1):
        try:
            yield Point(**json.loads(line))
        except (ValueError, TypeError):
            raise FarmError(f".farm/points.jsonl, line {number} is damaged. Restore it from a copy.") from None


def params_for(point: Point, row: bytes) -> dict[str, Any] | None:
    """The point's parameters, following values that the user has changed in its row by hand."""
    command = os.fsdecode(row)
    if command == point.command or not point.params:
        return point.params
    before, after = _assignments(point.command), _assignments(command)
    params = dict(point.params)
    for name, text in before.items():
        if name in params and name not in after:
            del params[name]
        elif name in params and after[name] != text:
            params[name] = _value(after[name])
    return params


def _assignments(command: str) -> dict[str, str]:
    try:
        words = shlex.split(command)
    except ValueError:
        words = command.split()
    found = {}
    for word, following in zip(words, [*words[1:], "--"], strict=False):
        name, equals, value = word.partition("=")
        if equals:
            found[name.lstrip("-+")] = value
        elif word.startswith("--"):
            found[word[2:]] = "True" if following.startswith("--") else following
    return found


def _value(text: str) -> Any:
    spelled = {"True": "true", "False": "false", "None": "null"}.get(text, text)
    try:
        return json.loads(spelled)
    except ValueError:
        return text
