"""The environment of cases: checked when a farm is submitted, entered once by each worker."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from farm.settings import Settings
from farm.store.layout import Layout


@dataclass(frozen=True)
class CaseEnvironment:
    env: dict[str, str]
    project: Path
    contained: bool = False

    def wrap(self, argv: list[str], env: dict[str, str], cwd: str) -> list[str]:
        return argv


def prepare_submission(layout: Layout, settings: Settings, project: Path, dry_run: bool) -> dict[str, Any]:
    return {}


def enter(layout: Layout, settings: Settings, project: Path, site: dict[str, Any], scratch: Path) -> CaseEnvironment:
    return CaseEnvironment(dict(os.environ), project)
