"""A sweep's trials as the ledger shows them, kept current by reading only what is new."""

import math
from array import array
from collections.abc import MutableSequence, Sequence
from typing import Any

from farm.search.trial import Trial
from farm.store.batches import Batch, newest_number
from farm.store.catalog import Catalog
from farm.store.layout import Layout
from farm.store.ledger import LedgerTail
from farm.store.records import Choice, Record, Values
from farm.sweep import Objective

Curves = list[MutableSequence[float]]


def as_number(value: Any) -> float | None:
    """None for what cannot be ranked. A number that a shell script has put in quotes counts."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return None


class Board:
    """It holds the cases that have started, in their present generation."""

    def __init__(self, layout: Layout, objectives: Sequence[Objective]) -> None:
        self._layout = layout
        self._objectives = objectives
        self._batch = self._catalog_number = 0
        self.catalog = Catalog(array("I"), array("I"), 0)
        self.epoch = 0  # rises when the table has changed, and all was read anew
        self.news = 0  # rises with each record
        self._reset()

    def _reset(self) -> None:
        self._tail = LedgerTail(self._layout)
        self._pieces: dict[int, dict[int, Curves]] = {}  # by attempt, for the cases that had several
        self._changed: set[int] = set()
        self._reached: dict[int, set[str]] = {}
        self.trials: dict[int, Trial] = {}
        self.commands: dict[int, str] = {}  # of the trials that the search chose
        self.pruned_attempts: set[tuple[int, int]] = set()
        self.winner: int | None = None  # a case that has reached the target
        self.epoch += 1
        self.news += 1

    @property
    def complete(self) -> bool:
        """False if some of the ledger has been purged."""
        return not self._tail.missing

    @property
    def offsets(self) -> dict[str, int]:
        """How far each worker's ledger has been read."""
        return self._tail.offsets

    def refresh(self) -> None:
        while True:
            for record in self._tail.records():
                self._fold(record)
            # Asked second, so that no record of a newer table is passed over.
            if (number := newest_number(self._layout)) <= self._batch:
                return
            self._batch, batch = number, Batch(self._layout, number)
            if batch.header.catalog == self._catalog_number:
                return
            self._catalog_number, self.catalog = batch.header.catalog, batch.catalog
            self._reset()

    def take_changed(self) -> list[Trial]:
        changed, self._changed = self._changed, set()
        return [self.trials[case_id] for case_id in sorted(changed)]

    def generation(self, case_id: int) -> int | None:
        position = self.catalog.position(case_id)
        return None if position is None else self.catalog.generations[position]

    def _fold(self, record: Record | Choice | Values) -> None:
        position = self.catalog.position(record.id) if self._catalog_number else None
        if position is None or self.catalog.generations[position] != record.generation:
            return
        if (trial := self.trials.get(record.id)) is None:
            trial = Trial(record.id, self.catalog.row(position)[1], "running", self._empty(), record.generation)
            self.trials[record.id] = trial
        self._changed.add(record.id)
        self.news += 1
        if isinstance(record, Choice):
            if trial.params is None:
                trial.params, self.commands[record.id] = record.params, record.command
        elif isinstance(record, Values):
            self._extend(trial, record.attempt, dict(record.values))
        else:
            self._fold_attempt(trial, record)

    def _fold_attempt(self, trial: Trial, record: Record) -> None:
        piece = self._piece(trial, record.attempt)
        if record.attempt == trial.attempt:
            trial.state, trial.started = record.state, record.started
            trial.ended = record.started + (record.duration or 0)
        if record.state == "pruned":
            self.pruned_attempts.add((record.id, record.attempt))
        if not all(piece) and (last := record.extra.get("last")):  # it ran before the metric was an objective
            lacking = [objective.name for objective, curve in zip(self._objectives, piece, strict=True) if not curve]
            numbers = {name: as_number(last.get(name)) for name in lacking}
            self._extend(trial, record.attempt, {name: [n] for name, n in numbers.items() if n is not None})

    def _piece(self, trial: Trial, attempt: int) -> Curves:
        """The values that one attempt logged. Attempts come in any order, from different workers' files."""
        if trial.id not in self._pieces and trial.attempt in (0, attempt):
            trial.attempt = attempt
            return trial.curves
        pieces = self._pieces.setdefault(trial.id, {trial.attempt: trial.curves})
        trial.attempt = max(trial.attempt, attempt)
        return pieces.setdefault(attempt, self._empty())

    def _extend(self, trial: Trial, attempt: int, logged: dict[str, list[float]]) -> None:
        for objective, curve in zip(self._objectives, self._piece(trial, attempt), strict=True):
            curve.extend(values := logged.get(objective.name, ()))
            if objective.target is not None and any(map(objective.reached_by, values)):
                self._reached.setdefault(trial.id, set()).add(objective.name)
                if all(other.target is None or other.name in self._reached[trial.id] for other in self._objectives):
                    self.winner = self.winner or trial.id
        if pieces := self._pieces.get(trial.id):
            ordered = [pieces[number] for number in sorted(pieces)]
            trial.curves = [join_attempts(parts) for parts in zip(*ordered, strict=True)]

    def _empty(self) -> Curves:
        return [array("d") for _ in self._objectives]


def join_attempts(parts: Sequence[Sequence[float]]) -> MutableSequence[float]:
    """One curve. An attempt resumed if its first value is nearer the end of the curve so far than its start.

    Nothing else tells whether a program keeps checkpoints, and one that began again must not have its first epoch
    ranked against the others' tenth.
    """
    curve = array("d")
    for part in filter(None, parts):
        resumed = curve and math.fabs(part[0] - curve[-1]) < math.fabs(part[0] - curve[0])
        curve = (curve if resumed else array("d")) + array("d", part)
    return curve
