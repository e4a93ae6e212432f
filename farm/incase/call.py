"""Run a function as a case: python -m farm.incase.call module:function, with the case's parameters as arguments."""

from __future__ import annotations

import importlib
import inspect
import os
import re
import sys
from collections.abc import Callable, Coroutine, Mapping
from importlib.util import module_from_spec, spec_from_file_location
from types import ModuleType
from typing import Any, NoReturn

from .case import log, params

# Set while a function's file is imported, so that a script with no __main__ guard cannot submit itself for ever.
IMPORTING_VARIABLE = "FARM_IMPORTING"
_DOTTED = r"[^\W\d]\w*(\.[^\W\d]\w*)*"


def is_target(text: str) -> bool:
    return re.fullmatch(rf"({_DOTTED}|.+\.py):{_DOTTED}", text) is not None


def main(arguments: list[str]) -> None:
    if len(arguments) != 1 or not is_target(arguments[0]):
        _refuse("name one function, as package.module:function or path/to/file.py:function.")
    target, keywords = arguments[0], params()
    function = _find(target)
    _check_arguments(target, function, keywords)
    value = function(**keywords)
    if isinstance(value, Coroutine):
        import asyncio

        value = asyncio.run(value)
    if value is None:
        return
    try:
        log(value if isinstance(value, Mapping) else {"result": value})
    except (TypeError, ValueError) as error:
        _refuse(f"cannot store what {target} returned: {error}.")


def _find(target: str) -> Callable[..., Any]:
    place, _, name = target.rpartition(":")
    os.environ[IMPORTING_VARIABLE] = place
    found: Any = _import_file(place) if place.endswith(".py") else _import_module(place)
    os.environ.pop(IMPORTING_VARIABLE, None)
    for part in name.split("."):
        found = getattr(found, part, None)
    if not callable(found):
        _refuse(f"{place} has no function `{name}`. Define it at the top level, outside any `if __name__` block.")
    function: Callable[..., Any] = found
    return function


def _import_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        _refuse(f"{sys.executable} finds no module `{name}` from {os.getcwd()}. Install it, or put it in that folder.")


def _import_file(path: str) -> ModuleType:
    folder, file = os.path.split(os.path.realpath(path))
    name = file.removesuffix(".py")
    sys.path.insert(0, folder)  # as for a script
    if loaded := sys.modules.get(name):
        if os.path.realpath(getattr(loaded, "__file__", None) or "") == os.path.join(folder, file):
            return loaded
        name = f"_case_{name}"
    spec = spec_from_file_location(name, os.path.join(folder, file))
    if spec is None or spec.loader is None or not os.path.isfile(path):
        _refuse(f"there is no file {os.path.abspath(path)}.")
    module = sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _check_arguments(target: str, function: Callable[..., Any], keywords: dict[str, Any]) -> None:
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except ValueError:
        return
    try:
        signature.bind(**keywords)
    except TypeError as error:
        _refuse(f"{target}{signature} does not fit the parameters ({', '.join(keywords) or 'none'}): {error}.")


def _refuse(message: str) -> NoReturn:
    print(f"farm: {message}", file=sys.stderr)
    sys.exit(2)


if __name__ == "__main__":
    main(sys.argv[1:])
