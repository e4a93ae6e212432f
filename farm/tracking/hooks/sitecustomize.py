"""Runs as each Python of a case starts: adapts wandb and comet_ml if they are ever imported, and is otherwise inert."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_HOOKS = {"wandb": "farm_wandb_hook", "comet_ml": "farm_comet_hook"}
_HERE = __file__.rpartition("/")[0]


def _find_elsewhere(name: str, path: "Any" = None) -> "ModuleSpec | None":
    for finder in sys.meta_path:
        if finder is not _Finder and hasattr(finder, "find_spec"):
            spec = finder.find_spec(name, path)
            if spec is not None:
                return spec
    return None


def _load(name: str, path: "list[str]") -> "ModuleType | None":
    spec = _find_elsewhere(name, path)
    if spec is None or spec.loader is None:
        return None
    module = type(sys)(name)
    module.__spec__, module.__file__, module.__loader__ = spec, spec.origin, spec.loader
    if spec.submodule_search_locations is not None:
        module.__path__ = spec.submodule_search_locations
    sys.modules[name] = module
    spec.loader.exec_module(module)
    return module


class _Finder:
    searching = False  # other import hooks may search sys.meta_path in their turn

    @classmethod
    def find_spec(cls, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if name not in _HOOKS or cls.searching:
            return None
        cls.searching = True
        try:
            spec = _find_elsewhere(name, path)
        finally:
            cls.searching = False
        if spec is None or not hasattr(spec.loader, "exec_module"):
            return spec
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_adapt(module: "ModuleType") -> None:
            execute(module)
            hook = _load(_HOOKS[name], [_HERE]) if module.__name__ == name else None
            if hook is not None:
                hook.adapt(module)

        loader.exec_module = execute_and_adapt
        return spec


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _Finder)
    # Sites and distributions have a sitecustomize of their own, which this one hides.
    _load("sitecustomize", [entry for entry in sys.path if not entry.endswith("/farm-hooks")])
