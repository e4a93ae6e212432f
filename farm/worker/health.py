"""Tells when a worker's failures look like its node's fault, so that it retires before it burns the table."""

import contextlib
import os
import time

from farm.settings import Settings
from farm.store.files import names_in
from farm.store.layout import Layout
from farm.store.ledger import RECORDS
from farm.store.records import Record, Tally

RETIRED = "retired"
_TAIL = 1 << 16
_LOOK_SECONDS = 1.0


class Health:
    def __init__(self, layout: Layout, settings: Settings, worker: str) -> None:
        self._layout, self._worker = layout, worker
        self._limit, self._quick = settings.case.failure_streak, settings.case.failure_seconds
        self._only_quick_failures = True
        self._looked = 0.0
        self.streak: list[Record] = []

    def add(self, record: Record) -> str | None:
        """The reason to retire, if this attempt gives one."""
        if record.state in ("done", "pruned"):
            self._only_quick_failures = False
            self.streak.clear()
            return None
        tally = Tally.unpack(record.tally)
        if record.state != "failed" or tally.forgiven or tally.failures:  # it has failed before, perhaps elsewhere
            return None
        self.streak.append(record)
        self._only_quick_failures &= (record.duration or 0) < self._quick
        if not 0 < self._limit <= len(self.streak):
            return None
        if self._only_quick_failures:
            return f"its first {self._limit} cases all failed within {self._quick:g} s"
        if len(self.streak) == self._limit or time.monotonic() - self._looked > _LOOK_SECONDS:
            self._looked = time.monotonic()
            if self._others_succeed():
                return f"{len(self.streak)} cases in a row failed on it while other workers succeeded"
        return None

    def _others_succeed(self) -> bool:
        first, balance, any_done = self.streak[0], 0, False
        for worker in set(names_in(self._layout.ledger)) - {self._worker}:
            record, left = self._latest(worker)
            if record is None:
                continue
            if RETIRED in left and record.state == "failed" and record.id + 1 == first.id:
                return False  # we go on where it failed: a stretch of bad rows, not a second bad node
            if not left or record.started + (record.duration or 0) >= first.started:
                any_done |= record.state == "done"
                balance += {"done": 1, "failed": -1}.get(record.state, 0)
        return any_done and balance >= 0

    def _latest(self, worker: str) -> tuple[Record | None, str]:
        """A worker's last finished attempt, and its exit record."""
        with contextlib.suppress(OSError, ValueError), open(self._layout.ledger / worker / RECORDS, "rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL))
            lines = file.read().split(b"\n")[1:-1]
            if ends := [line for line in lines if line.startswith(b"E ")]:
                return Record.decode(ends[-1], worker), lines[-1].decode() if lines[-1].startswith(b"X ") else ""
        return None, ""
