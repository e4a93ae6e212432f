"""Fills the empty trial slots of an adaptive sweep."""

import json
import time
from collections.abc import Callable

from farm.errors import FarmError
from farm.search.board import Board
from farm.search.chooser import Chooser
from farm.store.attempt import Attempt
from farm.store.files import names_in, publish_directory, read_listed
from farm.store.layout import Layout
from farm.store.records import Choice
from farm.sweep import Params, Sweep
from farm.sweep.frozen import read_extent

_CACHE_SECONDS = 10.0  # that another node's ledger may take to show


class SlotFiller:
    def __init__(self, layout: Layout, sweep: Sweep, board: Board, note: Callable[[str], None]) -> None:
        extent = read_extent(layout)
        self._layout, self._sweep, self._board = layout, sweep, board
        self._repeats = sweep.space.cases_per_point
        count = extent.count if extent else None
        budget = (count or board.catalog.count) // self._repeats
        self._chooser = Chooser(sweep, budget, extent.seed if extent else 0, note)

    def recall(self, attempt: Attempt) -> Choice | None:
        """What an earlier attempt ran, which this one must run too."""
        give_up = time.monotonic() + _CACHE_SECONDS
        while True:
            self._board.refresh()
            trial = self._board.trials.get(attempt.id)
            if trial and trial.params is not None and attempt.id in self._board.commands:
                return Choice(attempt.id, attempt.generation, self._board.commands[attempt.id], trial.params)
            skipped = all((attempt.id, number) in self._board.pruned_attempts for number in range(1, attempt.number))
            if skipped or self._board.generation(attempt.id) != attempt.generation:
                return None
            if time.monotonic() > give_up:
                raise FarmError(f"The ledger has lost the parameters of trial {attempt.id}. Restore it from a copy.")
            time.sleep(0.2)

    def choose(self, attempt: Attempt) -> Choice:
        number, repeat = divmod(attempt.id - 1, self._repeats)
        cases = self._cases(number) if self._repeats == 1 else self._agreed_cases(number, attempt)
        return Choice(attempt.id, attempt.generation, self._sweep.command(cases[repeat]), cases[repeat])

    def _cases(self, number: int) -> list[Params]:
        return self._sweep.space.cases(self._chooser.choose(number, self._board.trials.values()))

    def _agreed_cases(self, number: int, attempt: Attempt) -> list[Params]:
        """Several workers may hold repeats of one point. The first to publish its choice decides for all."""
        generation = self._board.generation(number * self._repeats + 1) or attempt.generation
        path = self._layout.state / "repeats" / f"{generation}.{self._repeats}.{number}"
        if path.name not in names_in(path.parent):
            path.parent.mkdir(exist_ok=True)
            publish_directory(path, {"cases.json": json.dumps(self._cases(number)).encode()})
        cases: list[Params] = json.loads(read_listed(path / "cases.json"))
        return cases
