"""Looks for the script that a sweep's rows run."""

import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from farm.sweep.spec import Sweep


def missing_program(sweep: Sweep, row: str, project: Path) -> Iterator[str]:
    """A warning and no error, since it may exist only where the jobs run."""
    try:
        words = [word for word in shlex.split(row) if word != "/usr/bin/env" and not re.match(r"\w+=", word)]
    except ValueError:
        return
    if sweep.sheet:
        scripts = [word for word in words[:2] if word.endswith((".py", ".sh"))]
    else:
        scripts = [word for word in words if word == sweep.program and ":" not in word and "-m" not in words]
    for name in scripts[:1]:
        if "$" not in name and not (project / name).exists() and not shutil.which(name):
            yield f"{name} is not in {project}, where the cases will run. It must be there by then."
