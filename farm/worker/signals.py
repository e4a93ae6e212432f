"""Signals by name."""

import signal

from farm.errors import FarmError


def signal_number(name: str) -> int:
    try:
        return signal.Signals(int(name)) if name.isdigit() else signal.Signals["SIG" + name.upper().removeprefix("SIG")]
    except (KeyError, ValueError):
        raise FarmError(f"case.signal: there is no signal {name!r}. Use a name such as TERM, INT or USR1.") from None
