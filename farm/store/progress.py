"""Whether an interrupted case is getting anywhere."""

import os
import re
from pathlib import Path

from farm.store.layout import Layout
from farm.store.outputs import read_reports, summarise
from farm.store.records import Record

_COUNTER = re.compile(r"(^|[_./ ])(step|epoch|iter|iteration|episode|timestep)s?$", re.IGNORECASE)
# farm and the trackers write these whatever the case does
_NOT_THE_CASES = ("wandb", "comet", "params.json", "wandb-config.yaml")


def made_progress(layout: Layout, attempts: list[Record]) -> bool:
    """Whether the last attempt changed a file in the case's directory, or reported something new."""
    last = attempts[-1]
    earlier = [record for record in attempts[:-1] if record.generation == last.generation]
    return _changed_since(layout.case_directory(last.id), last.started) or _reported_news(layout, earlier, last)


def _reported_news(layout: Layout, earlier: list[Record], last: Record) -> bool:
    """A script that starts from the beginning each time reports as much as one that resumes."""
    if (first := next(read_reports(layout, last), None)) is None:
        return False
    before, now = summarise(layout, earlier), summarise(layout, [last])
    if counters := [name for name in now.max if _COUNTER.search(name) and name in before.max]:
        # One counter may be of steps within an epoch, so any will do that starts later or gets further.
        starts = summarise(layout, earlier[-1:]).min
        return any(now.max[n] > before.max[n] or now.min[n] > starts.get(n, now.min[n]) for n in counters)
    return all(next(read_reports(layout, record), None) != first for record in earlier)


def _changed_since(directory: Path, started: float) -> bool:
    for parent, folders, files in os.walk(directory):
        if parent == str(directory):
            folders[:], files = ([name for name in names if name not in _NOT_THE_CASES] for names in (folders, files))
        for name in files:
            try:
                if os.lstat(f"{parent}/{name}").st_mtime >= started - 0.02:  # file times come from a coarser clock
                    return True
            except OSError:
                continue
    return False
