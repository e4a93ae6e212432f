"""Follow $FARM_METRICS: one JSON object a line, appended by a program in any language."""

import codecs
import json
import os
import re
from typing import Any

from farm.tracking.values import flatten

# What printf, awk, bc and a shell loop write and JSON lacks. Strings match first, and so stay as they are.
_LOOSE = re.compile(
    r'"(?:\\.|[^"\\])*"|,(?=\s*[]}])|[-+]?\b(?:nan|inf(?:inity)?)\b|(?<!\d)\.\d|\d\.(?!\d)', re.IGNORECASE
)
_OVERLAP = 256


def _as_json(match: re.Match[str]) -> str:
    word = match[0].lower()
    if word.startswith('"'):
        return match[0]
    if word == ",":
        return ""
    if "nan" in word:
        return "NaN"
    if "inf" in word:
        return "-Infinity" if word.startswith("-") else "Infinity"
    return f"0{word}" if word.startswith(".") else f"{word}0"


def parse_line(line: str) -> dict[str, Any] | None:
    """The line's values, or None if it is no JSON object."""
    line = line.strip("\ufeff\0\x1a \t\r")
    try:
        try:
            values = json.loads(line)
        except ValueError:
            values = json.loads(_LOOSE.sub(_as_json, line))
        return flatten(values) if isinstance(values, dict) else None
    except (ValueError, RecursionError):
        return None


class MetricsFile:
    def __init__(self, path: str) -> None:
        self.path = path
        self.found = False
        self._rejected: list[str] = []
        self._rewind()

    def _rewind(self) -> None:
        self._offset = 0
        self._last_bytes = b""
        self._unfinished = ""
        self._decoder: codecs.IncrementalDecoder | None = None

    def read(self) -> list[dict[str, Any]]:
        """The rows written since the last call."""
        if not self.found and not os.access(self.path, os.F_OK):
            return []
        self.found = True
        try:
            data = self._new_bytes()
        except OSError:
            return []
        if not data:
            return []
        if self._decoder is None:
            encoding = "utf-16" if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8"
            self._decoder = codecs.getincrementaldecoder(encoding)("replace")
        *lines, self._unfinished = re.split("[\r\n]", self._unfinished + self._decoder.decode(data))
        rows = []
        for line in lines:
            if row := parse_line(line):
                rows.append(row)
            elif row is None and line.strip() and not self._rejected:
                self._rejected.append(line)
        # An object that parses is whole, with or without its newline.
        if self._unfinished and (row := parse_line(self._unfinished)):
            rows.append(row)
            self._unfinished = ""
        return rows

    def first_bad_line(self) -> str | None:
        return self._rejected[0] if self._rejected else self._unfinished.strip("\ufeff\0\x1a \t") or None

    def _new_bytes(self) -> bytes:
        with open(self.path, "rb") as file:
            file.seek(self._offset - len(self._last_bytes))
            if file.read(len(self._last_bytes)) != self._last_bytes:  # rewritten with > in place of >>
                self._rewind()
                file.seek(0)
            data = file.read()
        if self._offset == 0 and len(data) < len(codecs.BOM_UTF16):  # too little to tell the encoding
            return b""
        self._offset += len(data)
        self._last_bytes = (self._last_bytes + data[-_OVERLAP:])[-_OVERLAP:]
        return data
