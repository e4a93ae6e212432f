"""One run of one case, as the worker sets it up."""

from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass(slots=True)
class Attempt:
    id: int
    generation: int
    number: int  # from 1
    command: str  # empty for a trial that the search has yet to choose
    params: dict[str, Any] | None
    slot: int
    directory: str  # FARM_CASE_DIR
    cwd: str
    metrics_file: str  # FARM_METRICS


class Report(NamedTuple):
    source: str  # "file" or "wandb"
    values: dict[str, Any]
