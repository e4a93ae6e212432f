"""What a case's own code calls. Outside a farm each function does nothing, so a script runs the same by hand."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

_listening = False
_asked = False


def params() -> dict[str, Any]:
    """The parameters of this case; empty for a row of a plain table."""
    path = os.environ.get("FARM_PARAMS")
    if not path:
        return {}
    with open(path, encoding="utf-8") as file:
        return dict(json.load(file))


def log(metrics: Mapping[str, Any], step: int | None = None) -> None:
    """Record values, as in `farm.log({"loss": 0.3})`. They are kept even if the process is killed right after."""
    if not isinstance(metrics, Mapping):
        raise TypeError(f'farm.log takes a dict such as {{"loss": 0.3}}, not {type(metrics).__name__}')
    record = dict(metrics) if step is None else {**metrics, "_step": step}
    line = (json.dumps(record, default=plain_value) + "\n").encode()
    path = os.environ.get("FARM_METRICS")
    if path:
        # One write in append mode, so that the lines of threads and ranks do not mix.
        with open(path, "ab") as file:
            file.write(line)


def plain_value(value: Any) -> Any:
    """The JSON form of a path, or of a NumPy or torch scalar or array."""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "__float__"):
        return float(value)
    raise TypeError(
        f"a value of type {type(value).__name__} has no JSON form. "
        "Use numbers, text, lists and dicts; save anything else to a file and give its path"
    )


def should_checkpoint() -> bool:
    """Whether the farm has asked this case to save its work and exit.

    The first call, which belongs in the main thread, starts to listen. Until then the request ends the process.
    """
    if not _listening and "FARM_CASE_ID" in os.environ:
        _listen()
    return _asked


def _listen() -> None:
    global _listening
    import signal

    name = os.environ.get("FARM_SIGNAL", "TERM").upper().removeprefix("SIG")
    number = int(name) if name.isdigit() else signal.Signals[f"SIG{name}"]
    previous = signal.getsignal(number)

    def note(received: int, frame: FrameType | None) -> None:
        global _asked
        _asked = True
        if callable(previous) and previous is not signal.default_int_handler:
            previous(received, frame)

    try:
        signal.signal(number, note)
    except ValueError:
        raise RuntimeError(
            "call farm.should_checkpoint() once in the main thread before other threads use it"
        ) from None
    _listening = True
