"""Turns a sweep into a farm's rows."""

import os
from pathlib import Path

from farm.errors import warn
from farm.store.layout import Layout
from farm.store.points import Point, encode_points
from farm.sweep import load_sweep, rows


def sweep_files(
    layout: Layout, project: Path, path: Path, count: int | None, seed: int | None, command: str | None
) -> tuple[dict[str, bytes], int]:
    """The files of a new farm, by their paths in it, and the number of its cases. Writes nothing."""
    sweep = load_sweep(path)
    points = [Point(case_id, *row) for case_id, row in enumerate(rows(sweep, count, seed), 1)]
    for warning in sweep.warnings:
        warn(warning)
    return {
        "table.dat": os.fsencode("".join(f"{point.id} {point.command}\n" for point in points)),
        "sweep.yaml": path.read_bytes(),
        ".farm/sweep.yaml": path.read_bytes(),
        ".farm/points.jsonl": encode_points(points),
    }, len(points)
