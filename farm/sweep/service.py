"""The sweep as W&B's service wants it: only its own keys, with every distribution spelled out."""

from typing import Any

from farm.sweep.distributions import Choice, Distribution
from farm.sweep.goals import Objective
from farm.sweep.space import Space

_SHAPES = {
    "integer": ("int_uniform", "min", "max"),
    "uniform": ("uniform", "min", "max"),
    "log_uniform": ("log_uniform_values", "min", "max"),
    "normal": ("normal", "mu", "sigma"),
    "log_normal": ("log_normal", "mu", "sigma"),
    "beta": ("beta", "a", "b"),
}
_PLACEHOLDER = {"source": {"value": "spreadsheet"}}  # the service refuses a sweep with no parameter


def service_config(
    source: dict[str, Any], method: str, space: Space, objectives: tuple[Objective, ...]
) -> dict[str, Any]:
    """It leaves out `early_terminate`, `target` and `run_cap`, with which the service would stop runs by itself."""
    config: dict[str, Any] = {"method": method, "parameters": _parameters(space) or _PLACEHOLDER}
    config |= {
        key: str(source[key]) for key in ("name", "description", "project", "entity", "program") if key in source
    }
    if source.get("command"):
        config["command"] = ["${args_no_hyphens}" if item == "${args_hydra}" else item for item in source["command"]]
    if objectives:  # several are allowed only with W&B's own scheduler
        config["metric"] = {"name": objectives[0].name, "goal": objectives[0].goal}
    return config


def _parameters(space: Space) -> dict[str, Any]:
    described = {name: _describe(distribution) for name, distribution in space.distributions().items()}
    parameters: dict[str, Any] = {}
    for name, path in space.paths.items():
        group = parameters
        for key in path[:-1]:
            group = group.setdefault(key, {"parameters": {}})["parameters"]
        group[path[-1]] = described[name]
    return parameters


def _describe(distribution: Distribution) -> dict[str, Any]:
    if isinstance(distribution, Choice):
        if distribution.weights:
            return {"values": list(distribution.values), "probabilities": list(distribution.weights)}
        values = list(distribution.distinct)
        return {"values": values} if len(values) > 1 else {"value": values[0]}
    name, first, second = _SHAPES[distribution.shape]
    convert = int if distribution.shape == "integer" else float  # the client refuses one bound of each kind
    described = {"distribution": name, first: convert(distribution.a), second: convert(distribution.b)}
    return described | {"distribution": f"q_{name}", "q": distribution.step} if distribution.step else described
