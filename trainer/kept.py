"""Keeping the base model between the cases of a warm worker. Each case is a fork, so none can harm the next.

GPU memory does not survive a fork. There, the quantised weights are kept in host memory and copied to the GPU.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import transformers

from farm.incase.keep import keep

from .base import load_base, without_repacking
from .config import Method
from .hardware import DTYPES

_Stored = tuple[Any, dict[str, torch.Tensor]]  # the model's configuration and its quantised weights

_in_case = False


def kept_base(recipe: dict[str, Any], device: torch.device) -> tuple[Any, bool]:
    """The base, and whether it had been kept."""
    global _in_case
    if device.type == "cpu":
        model, loader = keep(load_here, recipe=recipe)
        return model, loader != os.getpid()
    _in_case = True
    stored = keep(store, recipe=recipe, device=device.type) if recipe["method"] == Method.qlora else None
    return (restore(stored, recipe, str(device)), True) if stored else (load_base(recipe, str(device)), False)


def load_here(recipe: dict[str, Any]) -> tuple[Any, int]:
    return load_base(recipe, "cpu"), os.getpid()


def store(recipe: dict[str, Any], device: str) -> _Stored | None:
    """Quantise in another process, since this one may not start CUDA and a CPU might round differently."""
    if _in_case:
        return None  # nothing is kept yet, and for this one case loading directly is quicker
    with tempfile.TemporaryDirectory(prefix="farm-train-") as folder:
        subprocess.run([sys.executable, "-P", "-m", __name__, json.dumps(recipe), device, folder], check=True)
        weights = {}
        for file in Path(folder).glob("*.safetensors"):
            weights.update({name: tensor.clone() for name, tensor in safetensors.torch.load_file(file).items()})
        return transformers.AutoConfig.from_pretrained(folder), weights


def restore(stored: _Stored, recipe: dict[str, Any], device: str) -> Any:
    config, weights = stored
    architecture: Any = transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]
    model = architecture.from_pretrained(
        None,
        config=config,
        state_dict=weights,
        dtype=DTYPES[recipe["precision"]],
        device_map={"": device},
        attn_implementation=recipe["attention"],
    )
    model.name_or_path = model.config.name_or_path = recipe["folder"]
    return without_repacking(model)


if __name__ == "__main__":
    load_base(json.loads(sys.argv[1]), sys.argv[2]).save_pretrained(sys.argv[3])
