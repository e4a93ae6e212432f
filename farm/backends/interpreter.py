"""Lets a job start the Python that submitted it, whatever environment its script has activated since."""

import os
import shlex
import sys
from pathlib import Path

from farm.store.files import names_in, write_atomically
from farm.store.layout import Layout

# -I keeps the job's PYTHONPATH out, but also the user's own site-packages, so the submitter's path is handed over.
_BOOT = (
    "import os, sys; sys.path += [p for p in os.environ['FARM_IMPORT_PATH'].split(':') if p not in sys.path]; "
    "from {module} import main; main()"
)
_COMMANDS = {"task.run": "farm.worker.entry", "autojob.run": "farm.cli.autojob"}


def python_command(module: str, python: str = sys.executable) -> list[str]:
    """Runs the module's `main` in an environment that holds `job_variables`."""
    return [python, "-I", "-c", _BOOT.format(module=module)]


def job_variables(layout: Layout, token: str) -> dict[str, str]:
    libraries = sys.path if sys.flags.safe_path else sys.path[1:]  # the first is the caller's own folder
    return {
        "FARM_DIR": str(layout.root),
        "FARM_SUBMISSION": token,
        "FARM_PYTHON": sys.executable,
        "FARM_IMPORT_PATH": ":".join(
            dict.fromkeys([*filter(os.path.isabs, libraries), str(Path(__file__).parents[2])])
        ),
    }


def job_path(layout: Layout, path: str) -> str:
    """Our `task.run` comes first. Our Python comes last, so that it serves only where there is no other."""
    return ":".join(dict.fromkeys([str(layout.bin), *path.split(":"), os.path.dirname(sys.executable)]))


def case_path(path: str) -> str:
    """Cases need no `task.run`, and each of their commands would be looked for on the shared file system first."""
    return ":".join(folder for folder in path.split(":") if not folder.endswith("/.farm/bin"))


def equip(layout: Layout, token: str, env: dict[str, str]) -> dict[str, str]:
    """Make `task.run` and `autojob.run` ready, and return the environment in which a job finds them."""
    _install_commands(layout)
    return env | job_variables(layout, token) | {"PATH": job_path(layout, env.get("PATH", ""))}


def _install_commands(layout: Layout) -> None:
    layout.bin.mkdir(exist_ok=True)
    present = names_in(layout.bin)
    for name, module in _COMMANDS.items():
        script = f'#!/bin/sh\nexec "$FARM_PYTHON" {shlex.join(python_command(module)[1:])} "$@"\n'.encode()
        path = layout.bin / name
        if name not in present or path.read_bytes() != script or not os.access(path, os.X_OK):
            write_atomically(path, script, 0o755)
