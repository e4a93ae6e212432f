"""A case of a sweep, as the search sees it."""

import math
from collections.abc import MutableSequence, Sequence
from dataclasses import dataclass, field

from farm.sweep import Objective, Params

FINISHED = ("done", "failed", "pruned")


@dataclass(slots=True)
class Trial:
    id: int
    params: Params | None  # None until it is chosen
    state: str = "pending"
    curves: list[MutableSequence[float]] = field(default_factory=list)  # each objective's values, as logged
    generation: int = 0
    attempt: int = 0
    started: float = 0.0
    ended: float = 0.0

    @property
    def curve(self) -> Sequence[float]:
        """Of the first objective."""
        return self.curves[0] if self.curves else []

    @property
    def values(self) -> list[float] | None:
        """The last value of each objective, or None if one is missing or NaN."""
        last = [curve[-1] if curve else math.nan for curve in self.curves]
        return last if last and not any(map(math.isnan, last)) else None

    def losses(self, objectives: Sequence[Objective]) -> list[float]:
        """Less is better. A trial that failed or gave no value is the worst there is."""
        if self.state == "failed" or (values := self.values) is None:
            return [math.inf] * len(objectives)
        return [objective.loss(value) for objective, value in zip(objectives, values, strict=True)]
