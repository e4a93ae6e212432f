"""What a back end does: start jobs, list the live ones in one call, cancel.

A job that `live` does not list is taken as dead, and its cases run again. So a back end lists a job until its last
process has gone, and raises `SchedulerSilent` whenever it cannot tell.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from farm.errors import FarmError
from farm.settings import Settings
from farm.store.layout import Layout
from farm.store.submissions import Job, Submission


class SchedulerSilent(FarmError):
    """The scheduler gave no answer, so nothing is known: the jobs may live, the submission may have been accepted."""


class Backend(ABC):
    carries_on: ClassVar[bool] = False  # its jobs go through --auto's rounds and final.sh themselves

    def __init__(self, layout: Layout, settings: Settings) -> None:
        self.layout = layout
        self.settings = settings

    def most_jobs(self) -> tuple[int, str] | None:
        """The site's limit on the jobs of one submission, and its name."""
        return None

    @abstractmethod
    def describe(self, submission: Submission) -> str:
        """What `start` would send, for a dry run. Needs no cluster and writes nothing."""

    @abstractmethod
    def check(self, submission: Submission) -> None:
        """Raise FarmError if `start` is bound to be refused. Runs before the farm is changed."""

    @abstractmethod
    def start(self, submission: Submission, env: dict[str, str], after: Sequence[Job] = ()) -> str:
        """Start the submission's jobs once those in `after` have ended, and return the scheduler's name for them.

        Each job gets `env`, FARM_DIR and FARM_SUBMISSION, the token. FarmError means that nothing was started.
        """

    @abstractmethod
    def live(self, submissions: Sequence[Submission]) -> list[Job]:
        """The queued and running jobs, found by token, since the answer to `start` may have been lost."""

    @abstractmethod
    def cancel(self, jobs: Sequence[Job], queued_only: bool = False) -> None:
        """Send TERM and, after a grace period, KILL. With `queued_only`, spare those that have started meanwhile."""
