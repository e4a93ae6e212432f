"""The progress bar of `wait`."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from farm.store.state import State


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[State], None] | None]:
    """Gives None unless standard error is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = progress.BarColumn(), progress.MofNCompleteColumn(), "{task.description}", progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("")

        def show(state: State) -> None:
            counts = state.counts()
            words = ", ".join(f"{counts[name]} {name}" for name in ("running", "failed") if counts[name])
            ended = counts["done"] + counts["failed"] + counts["pruned"]
            bar.update(task, total=counts["total"], completed=ended, description=words or "waiting for jobs")

        yield show
