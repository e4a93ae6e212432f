"""Where an attempt's output and metrics are kept, and how to read them back."""

import json
import math
import os
from collections.abc import Iterable, Iterator
from typing import Any

from farm.store.attempt import Report
from farm.store.layout import Layout
from farm.store.records import Record, compact

METRICS = "metrics"
TAIL_BYTES = 8192


def attempt_stem(layout: Layout, case_id: int, generation: int, attempt: int) -> str:
    return f"{layout.case_logs}/{case_id}.{generation}.{attempt}"


def slot_output(layout: Layout, worker: str, slot: int) -> str:
    return f"{layout.ledger}/{worker}/output{slot}"


def log_path(layout: Layout, record: Record) -> str:
    if record.log_start >= 0:
        return slot_output(layout, record.worker, record.slot)
    return attempt_stem(layout, record.id, record.generation, record.attempt) + ".log"


def read_log(layout: Layout, record: Record, skip: int = 0, last: int | None = None) -> Iterator[bytes]:
    """An attempt's output in blocks, after `skip` bytes, or only its `last` ones."""
    try:
        with open(log_path(layout, record), "rb") as file:
            end = file.seek(0, os.SEEK_END) if record.log_end is None else record.log_end
            start = max(record.log_start, 0) + skip
            position = file.seek(start if last is None else max(start, end - last))
            while position < end and (block := file.read(min(1 << 20, end - position))):
                position += len(block)
                yield block
    except FileNotFoundError:
        return


def log_tail(layout: Layout, record: Record) -> str:
    return b"".join(read_log(layout, record, last=TAIL_BYTES)).decode(errors="replace")


def encode_reports(record: Record, reports: Iterable[Report]) -> bytes:
    lines = (f"{record.id} {record.batch} {report.source} {compact(report.values)}\n" for report in reports)
    return "".join(lines).encode()


def read_reports(layout: Layout, record: Record) -> Iterator[Report]:
    """All that an attempt has reported, so far."""
    if record.metrics_end == record.metrics_start:
        return
    prefix = f"{record.id} {record.batch} ".encode()
    try:
        with open(layout.ledger / record.worker / METRICS, "rb") as file:
            position = file.seek(record.metrics_start)
            for line in file:
                if line.startswith(prefix) and line.endswith(b"\n"):
                    source, _, values = line[len(prefix) :].partition(b" ")
                    try:
                        yield Report(source.decode(), json.loads(values))
                    except ValueError:
                        continue
                position += len(line)
                if record.metrics_end is not None and position >= record.metrics_end:
                    return
    except FileNotFoundError:
        return


class Summary:
    """The last, lowest and highest value of each metric."""

    def __init__(self) -> None:
        self.last: dict[str, Any] = {}
        self.min: dict[str, float] = {}
        self.max: dict[str, float] = {}

    def add(self, values: dict[str, Any]) -> None:
        self.last.update(values)
        self._widen(values)

    def merge(self, stored: dict[str, Any]) -> None:
        self.add(stored.get("last", {}))
        self._widen(stored.get("min", {}))
        self._widen(stored.get("max", {}))

    def stored(self) -> dict[str, Any]:
        """For an end record, without the extremes that equal the last value."""
        extremes = {
            kind: {name: value for name, value in values.items() if value != self.last[name]}
            for kind, values in (("min", self.min), ("max", self.max))
        }
        return {kind: values for kind, values in {"last": self.last, **extremes}.items() if values}

    def _widen(self, values: dict[str, Any]) -> None:
        for name, value in values.items():
            if type(value) is int or (type(value) is float and not math.isnan(value)):
                self.min[name] = min(value, self.min.get(name, value))
                self.max[name] = max(value, self.max.get(name, value))


def summarise(layout: Layout, attempts: list[Record]) -> Summary:
    """Over the attempts of one generation, since a resumed case does not report again what it did before."""
    summary = Summary()
    for previous, record in zip([None, *attempts], attempts, strict=False):
        if previous and previous.state in ("done", "pruned"):  # the user asked for it anew
            summary = Summary()
        if record.duration is None:
            for report in read_reports(layout, record):
                summary.add(report.values)
        else:
            summary.merge(record.extra)
    return summary
