"""Waits until a farm has no live job, --auto's whole chain included."""

import time
from collections.abc import Callable

from farm.backends.census import take_census
from farm.errors import warn
from farm.manager.looking import Observer, refresh_exports
from farm.store.state import Census, State

_LONGEST_PAUSE = 30.0  # between questions to a cluster's scheduler


class Follower:
    """Keeps up with a farm. It reads the ledger often, and asks a cluster's scheduler ever more rarely."""

    def __init__(self, observer: Observer) -> None:
        self.observer = observer
        self._began = self._asked = self._changed = time.monotonic()
        self._census = take_census(observer.layout)
        self._working = False

    def census(self) -> Census:
        now = time.monotonic()
        local = all(submission.backend == "local" for submission in self._census.submissions)
        if local or now - self._asked >= min(_LONGEST_PAUSE, 1 + (now - self._changed) / 10):
            self._census, self._asked = take_census(self.observer.layout), now
        return self._census

    def look(self) -> State:
        state = self.observer.look(self.census())
        if self._working and not state.live_workers:  # the jobs are about to end
            self._changed = time.monotonic()
        self._working = bool(state.live_workers)
        return state

    def pause(self) -> None:
        time.sleep(min(0.5, 0.02 + (time.monotonic() - self._began) / 200))


def is_over(state: State) -> bool:
    if state.active:
        return False
    counts = state.counts()  # of a scheduler that is silent, only the ledger can say that nothing is to come
    return not state.census.silence or not (counts["pending"] or counts["interrupted"])


def wait(observer: Observer, timeout: float | None = None, progress: Callable[[State], None] | None = None) -> State:
    """The last state. Raises TimeoutError if jobs still live after `timeout` seconds."""
    follower, began, next_look, warned = Follower(observer), time.monotonic(), 0.0, False
    while True:
        census, now = follower.census(), time.monotonic()
        if now >= next_look or not (census.jobs or census.silence):
            state = follower.look()
            if progress:
                progress(state)
            if is_over(state):
                refresh_exports(state)
                return state
            # A large farm takes a while to read, and the workers may need the processor.
            next_look = time.monotonic() + max(0.5, 10 * (time.monotonic() - now))
        if census.silence and not warned:
            warned = True
            warn(f"{census.silence[0]} Still waiting.")
        if timeout is not None and now - began > timeout:
            raise TimeoutError(f"{observer.layout.root} is still at work after {timeout:g} s.")
        follower.pause()


def succeeded(state: State) -> bool:
    counts = state.counts()
    return counts["done"] + counts["pruned"] == counts["total"]
