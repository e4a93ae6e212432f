"""The catalog that table.dat calls for as it now stands."""

import hashlib
import re
from array import array
from dataclasses import dataclass, field
from pathlib import Path

from farm.settings import Settings
from farm.store.batches import Batch
from farm.store.catalog import Catalog
from farm.store.layout import Layout
from farm.store.matching import Changes, match
from farm.store.points import decode_points, read_point_bytes
from farm.store.table import Numbering, parse_table, read_table_bytes


@dataclass
class Source:
    catalog: Catalog  # frozen already if it has a directory
    digest: str
    numbering: Numbering
    changes: Changes = field(default_factory=Changes)
    note: str | None = None


def frozen_source(batch: Batch) -> Source:
    return Source(batch.catalog, batch.header.source, batch.header.numbering)


def read_source(layout: Layout, settings: Settings, batch: Batch | None, fresh: bool = False) -> Source:
    """`batch` is the newest. With `fresh`, every case is of a new generation."""
    data, points = read_table_bytes(layout.table), read_point_bytes(layout)
    digest = hashlib.sha1(settings.table.ids.encode(), usedforsecurity=False)
    digest.update(data)
    digest.update(points)
    if batch and batch.header.source == digest.hexdigest() and not fresh:
        return frozen_source(batch)

    table = parse_table(
        data,
        "yes" if points else settings.table.ids,
        runs_rows_as_commands(layout.case_script),
        batch.header.numbering if batch else "none",
    )
    del data
    known, generation = (batch.catalog, batch.number + 1) if batch else (None, 1)
    catalog, changes = match(table, decode_points(points), known, generation)
    if fresh:
        catalog.generations = array("I", [generation]) * len(catalog.ids)
    elif known and (known.count, known.ids, known.generations) == (catalog.count, catalog.ids, catalog.generations):
        catalog = known
    return Source(catalog, digest.hexdigest(), table.numbering, changes, table.note)


def runs_rows_as_commands(case_script: Path) -> bool:
    try:
        return bool(re.search(rb'(?m)^[ \t(]*eval\s+"?\$\{?COMM\}?"?[\s);]*(#.*)?$', case_script.read_bytes()))
    except OSError:
        return True
