"""Copied to farm-shim/farm.py on the PYTHONPATH of cases. Gives way to an installed farm, or to the worker's copy."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec


def _find() -> ModuleSpec | None:
    elsewhere = [entry for entry in sys.path if os.path.basename(entry) != "farm-shim"]
    for finder in sys.meta_path:
        if hasattr(finder, "find_spec"):
            spec = finder.find_spec("farm", elsewhere if finder is PathFinder else None)
            # With no origin it is just some folder called farm.
            if spec and spec.origin and spec.origin != __file__:
                return spec
    return PathFinder.find_spec("farm", [os.path.join(os.path.dirname(os.path.dirname(__file__)), "farm-lib")])


def _give_way() -> None:
    spec = _find()
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError("No module named 'farm': the worker that lent it has ended", name="farm")
    module = sys.modules["farm"] = module_from_spec(spec)
    spec.loader.exec_module(module)


if __name__ == "farm":
    _give_way()
