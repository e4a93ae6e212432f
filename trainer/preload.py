"""For `farm submit --preload farm_trainer.preload`: the trainer's slow imports, but not those that start CUDA."""

import importlib

for _name in (
    "farm_trainer.compose",
    "farm_trainer.session",
    "transformers.models.auto.modeling_auto",
    "transformers.models.auto.tokenization_auto",
    "transformers.models.llama.modeling_llama",
):
    importlib.import_module(_name)
