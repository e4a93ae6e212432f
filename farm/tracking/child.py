"""Starts the processes that upload."""

import os
import sys


def python_running(module: str) -> list[str]:
    """As `python -m`, with this process's libraries and none that the current directory or PYTHONPATH may hold."""
    libraries = sys.path if sys.flags.safe_path else sys.path[1:]
    path = [*filter(os.path.isabs, libraries), os.path.abspath(f"{__file__}/../../..")]
    program = f"import runpy, sys; sys.path[:] = {path!r}; runpy.run_module({module!r}, run_name='__main__')"
    return [sys.executable, "-I", "-c", program]
