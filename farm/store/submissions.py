"""The record of each request to a scheduler, written before the request is made."""

from dataclasses import dataclass, field
from typing import Any, Literal

Role = Literal["workers", "successor", "final", "command"]


@dataclass(frozen=True)
class Submission:
    token: str  # lower-case letters and digits; sorts by time
    backend: str
    role: Role
    script: str  # relative to the farm
    count: int = 1  # jobs, numbered from 1
    args: list[str] = field(default_factory=list)  # for sbatch
    settings: dict[str, Any] = field(default_factory=dict)  # as resolved when submitted
    site: dict[str, Any] = field(default_factory=dict)
    job_id: str | None = None  # None until the scheduler has answered


@dataclass(frozen=True)
class Job:
    token: str
    index: int
    id: str  # the scheduler's name for it
    state: Literal["queued", "running"]
    restarts: int = 0
    host: str = ""
    reason: str = ""  # why it waits, or cannot start
