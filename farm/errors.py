"""How farm tells its user that something is wrong."""

import sys


class FarmError(Exception):
    """Bad usage or input. The message names the file, the line, the cause and the remedy."""


def say(message: str) -> None:
    """Print a message for people. Standard output is kept for data."""
    print(message, file=sys.stderr, flush=True)


def warn(message: str) -> None:
    say(f"warning: {message}")
