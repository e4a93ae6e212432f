"""Takes over the results of a farm that META ran."""

import contextlib
import re

from farm.settings import Settings
from farm.store.files import names_in, publish_directory
from farm.store.history import History
from farm.store.identity import Identity, create_identity, read_identity
from farm.store.layout import Layout
from farm.store.ledger import RECORDS, exit_line
from farm.store.planning import Plan, commit
from farm.store.records import EXIT, Record
from farm.store.source import read_source
from farm.store.state import Census

META = "meta"


def meta_records(layout: Layout) -> bytes:
    """META's status lines as the ledger of one worker. Empty if there are none."""
    files = [folder / name for folder in (layout.statuses, layout.root) for name in names_in(folder)]
    statuses: dict[int, int] = {}
    for path in sorted((p for p in files if p.name.startswith("status.")), key=lambda path: path.stat().st_mtime):
        with contextlib.suppress(OSError):
            for case_id, status in re.findall(rb"(?m)^(\d{1,8}) +(-?\d+)\s*$", path.read_bytes()):
                statuses[int(case_id)] = int(status)
    records = (
        Record(case_id, 0, "failed" if status else "done", 1, 1, 0, 0, 0, -1, 0, 0, EXIT, status, metrics_end=0)
        for case_id, status in statuses.items()
    )
    return ("".join(record.encode_end() for record in records) + exit_line("finished")).encode() if statuses else b""


def adopt(layout: Layout, settings: Settings) -> Identity:
    """Make the directory a farm of ours, if it is not one yet."""
    if identity := read_identity(layout):
        return identity
    if records := meta_records(layout):
        layout.ledger.mkdir(parents=True, exist_ok=True)
        publish_directory(layout.ledger / META, {RECORDS: records})
        # Freezing the table now is what ties those results to its present rows.
        commit(
            layout,
            History(layout),
            Census(),
            lambda state: None if state.batch else Plan(),
            lambda batch: read_source(layout, settings, batch),
        )
    return create_identity(layout)
