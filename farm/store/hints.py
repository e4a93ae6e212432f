"""Empty files by which workers tell one another that more work is coming. Losing one loses no case."""

import contextlib
import os

from farm.store.files import names_in
from farm.store.layout import Layout

DUE = "due"  # the ledger shows cases that should be queued again
PLANNING = "planning"  # a worker is queueing them
HOLDING = "holding"  # a worker has claimed cases in advance, and may give them back
PRUNED = "pruned"  # the jobs that were queued for this batch have been dropped


def leave_hint(layout: Layout, kind: str, name: str) -> bool:
    """False if it was there already, or cannot be written."""
    try:
        layout.hints.mkdir(exist_ok=True)
        os.close(os.open(layout.hints / f"{kind}.{name}", os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o666))
    except OSError:
        return False
    return True


def remove_hint(layout: Layout, kind: str, name: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(layout.hints / f"{kind}.{name}")


def read_hints(layout: Layout) -> dict[str, list[str]]:
    hints: dict[str, list[str]] = {}
    for hint in sorted(names_in(layout.hints)):
        kind, _, name = hint.partition(".")
        hints.setdefault(kind, []).append(name)
    return hints


def take_due(layout: Layout, names: list[str], worker: str) -> bool:
    """Of the workers that see these hints, let one do the planning."""
    try:
        os.rename(layout.hints / f"{DUE}.{names[0]}", layout.hints / f"{PLANNING}.{worker}")
    except OSError:
        return False
    for name in names[1:]:
        remove_hint(layout, DUE, name)
    return True


def clear_hints(layout: Layout) -> None:
    """When no worker lives, so that none waits for a dead one."""
    for kind, names in read_hints(layout).items():
        for name in names:
            remove_hint(layout, kind, name)
