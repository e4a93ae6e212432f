"""A cursor: a directory that holds one file, named `<next>.<who moved it last>`.

Renaming that file is a compare-and-swap with one winner on every POSIX file system. No lock can go stale.
"""

import os
import random
import time
from pathlib import Path

from farm.errors import FarmError

START = "0.start"
CLOSED = "closed"

_FIRST_PAUSE, _LONGEST_PAUSE = 0.001, 2.0
_PATIENCE = 120.0


def pause_after(losses: int) -> float:
    """Random, and longer with each lost race, so that a crowd thins out."""
    return random.uniform(0, min(_LONGEST_PAUSE, _FIRST_PAUSE * 2.0 ** min(losses, 30)))


class Cursor:
    def __init__(self, directory: Path, length: int) -> None:
        self._directory = str(directory)
        self.length = length

    def read(self) -> tuple[int, str]:
        for losses in range(14):
            try:
                # A listing that meets a rename can show both names, or neither.
                names = [name.partition(".") for name in os.listdir(self._directory)]
            except FileNotFoundError:
                break
            if found := [(int(number), who) for number, _, who in names if number.isdigit()]:
                return max(found, key=lambda entry: (entry[0], entry[1] == CLOSED))
            time.sleep(pause_after(losses))
        raise FarmError(f"The queue's cursor in {self._directory} is missing. Was the scratch space purged?")

    def claim(self, who: str, most: int = 1, sharers: int = 1) -> range | None:
        """Up to `most` positions, and fewer near the end. Empty when none is left; None once the cursor is closed."""
        losses, give_up = 0, time.monotonic() + _PATIENCE
        while True:
            start, last = self.read()
            if last == CLOSED:
                return None
            if start >= self.length:
                return range(0)
            stop = start + max(1, min(most, (self.length - start) // (4 * sharers)))
            if self._swap(f"{start}.{last}", f"{stop}.{who}", give_up):
                return range(start, stop)
            losses += 1
            time.sleep(pause_after(losses))

    def close(self) -> int:
        """Let nobody claim again. Returns the first position that was not claimed."""
        give_up = time.monotonic() + _PATIENCE
        while True:
            start, last = self.read()
            if last == CLOSED or self._swap(f"{start}.{last}", f"{start}.{CLOSED}", give_up):
                return start

    def _swap(self, old: str, new: str, give_up: float) -> bool:
        try:
            os.rename(f"{self._directory}/{old}", f"{self._directory}/{new}")
        except FileNotFoundError:
            # Also what NFS may answer for a rename that it carried out. Such a claim is recovered like one whose
            # worker was killed before it could log it.
            if time.monotonic() > give_up:
                raise FarmError(f"Could not move the cursor in {self._directory} for minutes.") from None
            return False
        return True
