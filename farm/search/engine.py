"""What the search asks of an optimiser."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from farm.search.coordinates import Position
from farm.sweep import Params


class Observation(NamedTuple):
    position: Position
    losses: Sequence[float]  # infinite for a failure
    stopped_at: int | None = None  # how many values it had logged when it was stopped early


class Engine(Protocol):
    def tell(self, observation: Observation) -> None: ...

    def ask(self, seed: int, running: Sequence[Position]) -> Params:
        """A flat point."""
        ...
