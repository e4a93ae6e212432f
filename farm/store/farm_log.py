"""farm.log: what was decided and why, for people to read."""

import contextlib
import time

from farm.store.layout import Layout


def note(layout: Layout, message: str) -> None:
    with contextlib.suppress(OSError), open(layout.log, "a", encoding="utf-8", errors="replace") as log:
        log.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {message}\n")
