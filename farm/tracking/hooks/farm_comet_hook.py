"""Keeps Comet from probing cloud metadata addresses, and makes a script's own experiment that of its case."""

from __future__ import annotations

import functools
import importlib
import os
from typing import Any


def adapt(comet_ml: Any) -> None:
    if not hasattr(comet_ml, "Experiment"):  # some folder of that name
        return
    # Comet has no setting for this, and probes even when it is offline.
    getattr(importlib.import_module("comet_ml.env_logging"), "CLOUD_METADATA_MAPPING", {}).clear()
    if hasattr(comet_ml, "start"):
        original = comet_ml.start

        # Not COMET_EXPERIMENT_KEY, with which a retry of Experiment() would be refused as a duplicate.
        @functools.wraps(original)
        def start(*args: Any, **kwargs: Any) -> Any:
            if "FARM_COMET_KEY" in os.environ and not kwargs.get("experiment_key") and kwargs.get("mode") != "create":
                kwargs["experiment_key"] = os.environ["FARM_COMET_KEY"]
            return original(*args, **kwargs)

        comet_ml.start = start
