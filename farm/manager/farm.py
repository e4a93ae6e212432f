"""`Farm`: what the command line does, from Python."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from farm.settings import load_settings
from farm.store.identity import find_farm

if TYPE_CHECKING:
    import pandas as pd

    from farm.manager.looking import Observer

StrPath = str | os.PathLike[str]


class Farm:
    """An existing farm. Bad input raises `farm.FarmError`."""

    def __init__(self, directory: StrPath = ".") -> None:
        self._layout = find_farm(directory)

    def __repr__(self) -> str:
        return f"Farm({str(self.path)!r})"

    @property
    def path(self) -> Path:
        return self._layout.root

    @classmethod
    def create(
        cls,
        directory: StrPath,
        *,
        table: StrPath | None = None,
        sweep: StrPath | None = None,
        command: str | None = None,
        count: int | None = None,
        seed: int | None = None,
        time: str | None = None,
        account: str | None = None,
        gpus: int | str | None = None,
        lean: bool = False,
        template: str | None = None,
        site: str | None = None,
    ) -> "Farm":
        """As `farm init`."""
        from farm.manager.creating import Recipe, create

        files = Path(table) if table else None, Path(sweep) if sweep else None
        limit, each = (None if value is None else str(value) for value in (time, gpus))
        create(Path(directory), Recipe(*files, command, count, seed, limit, account, each, lean, template, site))
        return cls(directory)

    def submit(
        self,
        workers: int,
        *,
        auto: bool = False,
        slots: int | None = None,
        preload: Sequence[str] | None = None,
        backend: str | None = None,
        sbatch_args: Sequence[str] = (),
        fresh: bool = False,
    ) -> int:
        """As `farm submit`. Returns at once, with the number of jobs started."""
        from farm.manager.submitting import Request, submit

        return submit(self._layout, Request(workers, auto, slots, preload, backend, sbatch_args), fresh).jobs

    def resubmit(
        self,
        workers: int | None = None,
        *,
        cases: Iterable[int] | str | None = None,
        states: Sequence[str] = (),
        auto: bool | None = None,
        slots: int | None = None,
        preload: Sequence[str] | None = None,
        backend: str | None = None,
        sbatch_args: Sequence[str] = (),
    ) -> int:
        """As `farm resubmit`. Returns at once, with the number of jobs started."""
        from farm.manager.submitting import Request, resubmit

        request = Request(workers, auto, slots, preload, backend, sbatch_args)
        return resubmit(self._layout, request, cases, states).jobs

    def wait(self, timeout: float | None = None) -> bool:
        """Until no job lives. True if every case is done or pruned. Raises TimeoutError after `timeout` seconds."""
        from farm.manager.waiting import succeeded, wait

        return succeeded(wait(self._observer(), timeout))

    def kill(self, cases: Iterable[int] | str | None = None) -> None:
        """Stop every job, or only those cases."""
        from farm.manager.stopping import kill, kill_cases

        if cases is None:
            kill(self._layout, load_settings(self.path))
        else:
            kill_cases(self._layout, load_settings(self.path), cases)

    def status(self) -> dict[str, Any]:
        """As `farm status --json`."""
        from farm.manager.status import status_of

        observer = self._observer()
        return status_of(observer, observer.look())

    def cases(self, *states: str) -> list[dict[str, Any]]:
        """As `farm cases --json`: all, or those in the given states."""
        from farm.manager.cases import cases_of, hosts_of

        state = self._observer().look()
        hosts = hosts_of(state)
        return [case.to_json(hosts) for case in cases_of(state, state.ids_in(*states) if states else None)]

    def results(self) -> "pd.DataFrame":
        """A row for each case, with a column for each parameter and metric."""
        from farm.manager.results import results_frame

        return results_frame(self._observer().look())

    def _observer(self) -> "Observer":
        from farm.manager.looking import Observer

        return Observer(self._layout, load_settings(self.path))
