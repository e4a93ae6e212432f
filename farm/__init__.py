"""Parameter sweeps and job farms on shared GPU clusters.

Cases import this in any Python from 3.9 on, so `Farm` and all that it needs load only on first use.
"""

from __future__ import annotations

from .errors import FarmError
from .incase.case import log, params, should_checkpoint

TYPE_CHECKING = False  # importing typing would cost more than the rest of this package
if TYPE_CHECKING:
    from .manager.farm import Farm

__all__ = ["Farm", "FarmError", "log", "params", "should_checkpoint"]


def __getattr__(name: str) -> type[Farm]:
    if name != "Farm":
        raise AttributeError(f"module 'farm' has no attribute {name!r}")
    from .manager.farm import Farm

    return Farm
