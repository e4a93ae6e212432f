"""Reads table.dat, however it was saved. farm never rewrites a user's rows."""

import codecs
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from farm.errors import FarmError

MAX_ROWS = 10_000_000
MAX_ROW_BYTES = 1 << 20
MAX_ID = 2 * MAX_ROWS

Numbering = Literal["ids", "arguments", "none"]  # what the rows' leading numbers are

_WIDE_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_COMMENT = ord("#")
_BLOCK = 1 << 20


@dataclass
class Table:
    commands: list[bytes]  # as bytes, so that any encoding reaches the shell as it was
    ids: list[int] | None = None  # 0 for a row without one
    numbering: Numbering = "none"
    note: str | None = None  # what was assumed


def read_table_bytes(path: Path) -> bytes:
    """The file's content, read in blocks so that one past the limits is refused before it fills the memory."""
    blocks, lines = [], 0
    try:
        with open(path, "rb") as file:
            while block := file.read(4 * _BLOCK):
                lines += max(block.count(b"\n"), block.count(b"\r"))
                if lines > 2 * MAX_ROWS:  # leaves room for blank lines and comments
                    raise _too_many(path.name)
                if len(block) == 4 * _BLOCK and b"\n" not in block and b"\r" not in block:
                    raise _too_long(path.name, lines + 1)
                blocks.append(block)
    except OSError as error:
        raise FarmError(f"Cannot read {path}: {error.strerror}.") from None
    return b"".join(blocks)


def parse_table(
    data: bytes,
    ids: Literal["auto", "yes", "no"] = "auto",
    rows_are_commands: bool = True,
    before: Numbering = "none",
    name: str = "table.dat",
) -> Table:
    """`before` is how the table was read last time: an edit should not change the meaning of the other rows."""
    text = _as_utf8(data, name)
    rows = [row for row in map(bytes.strip, text.splitlines()) if row and row[0] != _COMMENT]
    if len(rows) > MAX_ROWS:
        raise _too_many(name)
    if rows and max(map(len, rows)) > MAX_ROW_BYTES:
        raise _too_long(name, _line_of(text, max(rows, key=len)))
    if not re.search(rb"(?:^|[\r\n])[ \t]*\d", text):
        return Table(rows)
    if ids == "no":
        return Table(rows, numbering="arguments")

    numbers, commands = _split_numbers(rows)
    given = [number for number in numbers if number >= 0]
    if not given:
        return Table(rows)
    counted = numbers[: len(given)] == list(range(1, len(given) + 1))
    if ids == "auto" and not _are_ids(given, counted, rows_are_commands, before):
        note = f"took the numbers that start the rows of {name} as arguments, since they are not the row numbers."
        return Table(
            rows, None, "arguments", f'{note} If they are case ids, set ids = "yes" under [table] in farm.toml.'
        )
    _check_ids(numbers, given, rows, text, name)
    note = f"took the numbers that start the rows of {name} as case ids."
    note += ' If they are arguments, set ids = "no" under [table] in farm.toml.'
    certain = ids == "yes" or rows_are_commands or before == "ids"
    return Table(commands, [max(number, 0) for number in numbers], "ids", None if certain else note)


def _are_ids(given: list[int], counted: bool, rows_are_commands: bool, before: Numbering) -> bool:
    if before != "none":
        return before == "ids"
    if counted:  # META's rule
        return True
    # No command starts with a number. One number on every row still cannot tell cases apart.
    return rows_are_commands and (len(given) == 1 or len(set(given)) > 1)


def _split_numbers(rows: list[bytes]) -> tuple[list[int], list[bytes]]:
    numbers, commands = [], []
    for row in rows:
        parts = row.split(None, 1)
        numbered = parts[0].isdigit() and len(parts[0]) < 19
        numbers.append(int(parts[0]) if numbered else -1)
        commands.append(parts[-1] if numbered else row)  # as in META, a bare number is id and row at once
    return numbers, commands


def _check_ids(numbers: list[int], given: list[int], rows: list[bytes], text: bytes, name: str) -> None:
    if len(set(given)) == len(given) and min(given) >= 1 and max(given) <= MAX_ID:
        return
    seen: set[int] = set()
    for index, number in enumerate(numbers):
        if number in seen or number == 0 or number > MAX_ID:
            cause = "is used twice" if number in seen else f"is not between 1 and {MAX_ID:,}"
            raise FarmError(
                f"{name}, line {_line_of(text, rows[index], rows[:index].count(rows[index]))}: the case id {number} "
                f"{cause}. Remove the number and the row gets a new id. If the leading numbers are arguments, "
                'set ids = "no" under [table] in farm.toml.'
            )
        if number > 0:
            seen.add(number)


def _as_utf8(data: bytes, name: str) -> bytes:
    encoding = next((encoding for mark, encoding in _WIDE_MARKS if data.startswith(mark)), None)
    if encoding is None and 0 in data[:2] and len(data) % 2 == 0:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    if encoding:
        try:
            data = data.decode(encoding).encode()
        except UnicodeError:
            raise FarmError(f"{name} starts as {encoding.upper()} but does not go on so. Save it as UTF-8.") from None
    if (position := data.find(0)) >= 0:
        line = data.count(b"\n", 0, position) + 1
        raise FarmError(f"{name}, line {line}: a NUL byte, so this is not a text file. Save it as plain text.")
    if codecs.BOM_UTF8 in data:  # files joined with cat have marks further down too
        data = data.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
    return data.removesuffix(b"\x1a")


def _line_of(text: bytes, row: bytes, occurrence: int = 0) -> int:
    return [number for number, line in enumerate(text.splitlines(), 1) if line.strip() == row][occurrence]


def _too_many(name: str) -> FarmError:
    return FarmError(f"{name} has more than {MAX_ROWS:,} rows. Split it over several farms.")


def _too_long(name: str, line: int) -> FarmError:
    return FarmError(f"{name}, line {line}: the row is longer than 1 MiB. Put its data in a file and name that.")
