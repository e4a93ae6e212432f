"""Keeps Comet from probing cloud metadata addresses, and a case's experiments offline and inside the farm."""

from __future__ import annotations

import importlib
from typing import Any


def adapt(comet_ml: Any) -> None:
    # Comet has no setting for this, and probes even when it is offline.
    probes = getattr(importlib.import_module("comet_ml.env_logging"), "CLOUD_METADATA_MAPPING", {})
    probes.clear()
