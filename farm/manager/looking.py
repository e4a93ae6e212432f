"""Reads a farm's state without changing anything but the disposable snapshot."""

from typing import TYPE_CHECKING

from farm.backends.census import take_census
from farm.settings import Settings
from farm.store.adoption import META, meta_records
from farm.store.batches import Batch, newest_number
from farm.store.history import History
from farm.store.layout import Layout
from farm.store.planning import observe
from farm.store.source import Source, frozen_source, read_source
from farm.store.state import Census, State

if TYPE_CHECKING:
    from farm.sweep import Sweep


class Observer:
    """Each look reads only what is new."""

    def __init__(self, layout: Layout, settings: Settings) -> None:
        self.layout, self.settings = layout, settings
        self.history = History(layout)
        self._batch: Batch | None = None
        self._source: tuple[object, Source] | None = None
        if records := meta_records(layout, settings):
            self.history.adopt(META, records)

    def look(self, census: Census | None = None, fresh: bool = False) -> State:
        """An earlier `census` spares the scheduler, and errs only by taking dead workers for live ones."""
        census = census or take_census(self.layout)
        number = newest_number(self.layout)
        if not self._batch or self._batch.number != number:
            self._batch = Batch(self.layout, number) if number else None
        state = observe(self.layout, self.source_for(self._batch, fresh), self._batch, self.history, census)
        self.history.save_snapshot()
        return state

    def source_for(self, batch: Batch | None, fresh: bool = False) -> Source:
        if batch and not self.layout.table.exists():  # purged, or in the middle of an editor's save
            return frozen_source(batch)
        files = [path.stat() for path in (self.layout.table, self.layout.points) if path.exists()]
        key = batch.number if batch else 0, fresh, [(file.st_mtime_ns, file.st_size) for file in files]
        if not self._source or self._source[0] != key:
            self._source = key, read_source(self.layout, self.settings, batch, fresh)
        return self._source[1]

    @property
    def source(self) -> Source:
        """Of the last look."""
        assert self._source or self._batch
        return self.source_for(self._batch)


def sweep_of(layout: Layout) -> "Sweep | None":
    """As it was last expanded. A plain table is spared the imports."""
    if not (layout.state / "sweep.yaml").exists():
        return None
    from farm.sweep.frozen import frozen_sweep

    return frozen_sweep(layout)


def refresh_exports(state: State) -> None:
    """Bring study.log and the trials' rows up to date, since a worker can be killed before it has."""
    if (state.layout.state / "sweep.yaml").exists():
        from farm.manager import sweeps

        sweeps.refresh_exports(state.layout, idle=not state.active)
