"""The sweep as `init` or `expand` last accepted it. Workers read this copy, since the user may be editing the other."""

import json
import re
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from farm.errors import FarmError
from farm.store.files import write_atomically
from farm.store.layout import Layout
from farm.sweep.spec import Sweep, load_sweep

_CACHE_SECONDS = 5.0


@dataclass(frozen=True)
class Extent:
    """How far the sweep was expanded. An option given then holds until the file's own setting changes."""

    count: int | None
    seed: int
    file_count: int | None
    file_seed: int | None
    tabled: int = 0  # the points up to this id have been given their rows


def frozen_path(layout: Layout) -> Path:
    return layout.state / "sweep.yaml"


def frozen_sweep(layout: Layout) -> Sweep | None:
    """None in a farm of a plain table."""
    return load_sweep(frozen_path(layout), frozen_text(layout)) if frozen_path(layout).exists() else None


def freeze(layout: Layout, text: str) -> None:
    body = text.encode()
    write_atomically(frozen_path(layout), b"# %d bytes follow. Edit ../sweep.yaml, not this copy.\n" % len(body) + body)


def frozen_text(layout: Layout) -> str:
    """Outwaits a node that has cached the length of the file that `expand` replaced."""
    give_up = time.monotonic() + _CACHE_SECONDS
    while True:
        data = frozen_path(layout).read_bytes()
        header = re.match(rb"# (\d+) bytes follow.*\n", data)
        if not header or len(data) - header.end() >= int(header[1]) or time.monotonic() > give_up:
            return data.decode(errors="replace")
        time.sleep(0.2)


def read_extent(layout: Layout) -> Extent | None:
    try:
        return Extent(**json.loads(_extent_path(layout).read_bytes()))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError):
        raise FarmError(f"{_extent_path(layout)} is damaged. Delete it, and run `farm expand --count N`.") from None


def write_extent(layout: Layout, extent: Extent) -> None:
    # Padded, since a node that has cached the old length reads no further.
    write_atomically(_extent_path(layout), json.dumps(asdict(extent)).ljust(255).encode() + b"\n")


def _extent_path(layout: Layout) -> Path:
    return layout.state / "sweep.json"
