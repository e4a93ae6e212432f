"""Loading the base model, quantised if the method calls for it."""

import logging
import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from farm.errors import FarmError

from .config import Config, Method, Precision
from .hardware import DTYPES


def import_bitsandbytes() -> Any:
    """On some CPUs its import downloads and runs a kernel from the hub, which we have no use for."""
    if "bitsandbytes" not in sys.modules:
        logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
        kernels = sys.modules.pop("kernels", None)
        sys.modules["kernels"] = None  # type: ignore[assignment]
        try:
            import bitsandbytes  # noqa: F401
        finally:
            del sys.modules["kernels"]
            if kernels is not None:
                sys.modules["kernels"] = kernels
    return sys.modules["bitsandbytes"]


def recipe_for(config: Config, folder: Path, precision: Precision, sharded: bool = False) -> dict[str, Any]:
    """All that decides the loaded base, as JSON values."""
    return {
        "folder": str(folder),
        "changed": max((path.stat().st_mtime_ns for path in folder.iterdir() if path.is_file()), default=0),
        "method": str(config.model.method),
        # Trained weights stay in float32, since small updates would vanish in 16 bits.
        "precision": str(Precision.fp32 if config.model.method is Method.full else precision),
        "double_quant": config.model.double_quant,
        "attention": config.model.attention,
        "sharded": sharded,
    }


def load_base(recipe: dict[str, Any], device: str) -> Any:
    import_bitsandbytes()
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    dtype = DTYPES[Precision(recipe["precision"])]
    options: dict[str, Any] = {}
    if recipe["method"] == Method.qlora:
        options["quantization_config"] = transformers.BitsAndBytesConfig(  # type: ignore[no-untyped-call]
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_use_double_quant=recipe["double_quant"],
            bnb_4bit_compute_dtype=dtype,
            bnb_4bit_quant_storage=dtype if recipe["sharded"] else torch.uint8,  # FSDP shards only floats
        )
    elif recipe["method"] == Method.int8:
        options["quantization_config"] = transformers.BitsAndBytesConfig(load_in_8bit=True)  # type: ignore[no-untyped-call]
    elif recipe["sharded"]:
        device = "cpu"  # each GPU will take only its share, a layer at a time
    try:
        loaded: Any = transformers.AutoModelForCausalLM.from_pretrained(
            recipe["folder"],
            dtype=dtype,
            device_map={"": device},
            attn_implementation=recipe["attention"],
            trust_remote_code=False,
            output_loading_info=True,
            **options,
        )
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        raise FarmError(f"cannot load a causal language model from {recipe['folder']}: {error}") from None
    model, report = loaded
    if report["missing_keys"]:
        raise FarmError(f"{recipe['folder']} lacks weights, such as {min(report['missing_keys'])}; fetch it again")
    return without_repacking(model)


def without_repacking(model: Any) -> Any:
    """On some CPUs the first evaluation repacks the 4-bit weights in place, and training goes on with other numbers."""
    for module in model.modules():
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
    return model
