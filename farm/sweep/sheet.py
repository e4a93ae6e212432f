"""A spreadsheet with one row for each case and one column for each parameter."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from farm.errors import FarmError
from farm.sweep.cells import Reading, readings
from farm.sweep.distributions import Params
from farm.sweep.document import suggestion
from farm.sweep.placeholders import Placeholders

_HEADER_WITHIN = 50  # rows
_INTEGER = re.compile(r"[-+]?(0|[1-9]\d{0,30})", re.ASCII)
_FLOAT = re.compile(r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_COMMA_NUMBER = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?", re.ASCII)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}", re.ASCII)
_ERROR_CELL = re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)")


@dataclass(frozen=True)
class Sheet:
    path: Path
    command: Placeholders
    decimal: str | None  # comma or point; None: judge from the file

    def rows(self, warnings: list[str]) -> Iterator[tuple[str, Params]]:
        table = _Table(self.path, self.command, warnings)
        commas = table.decimal_comma_columns(self.decimal)
        table.warn_of_odd_cells()
        for _, cells in table.records():
            for name in commas:
                if _COMMA_NUMBER.fullmatch(cells[name]):
                    cells[name] = cells[name].replace(",", ".")
            command = self.command.fill({slot: cells[name] for slot, name in table.slots.items()})
            yield command, {name: _typed(text) for name, text in cells.items()}


def sweep_for_sheet(file_name: str, command: str) -> str:
    """The text of a sweep file that runs `command` for each row of a spreadsheet beside it."""
    rules = yaml.safe_dump({"farm": {"points": file_name, "command": command}}, allow_unicode=True, width=10**9)
    heading = "# One case for each row of the spreadsheet. After adding rows, run `farm expand`.\n"
    return heading + rules + "# metric: {name: loss, goal: minimize}\n"


def _typed(text: str) -> Any:
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text) and not text.isdigit() and math.isfinite(float(text)):
        return float(text)
    return {"true": True, "false": False, "": None}.get(text.lower(), text)


def _loose(name: str) -> str:
    return re.sub(r"[\s_]+", "_", name.strip().casefold())


def _filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _is_comment(cells: list[str]) -> bool:
    return bool(cells) and cells[0].startswith("# ")


@dataclass(frozen=True)
class _Header:
    reading: Reading
    line: int
    cells: list[str]
    fit: tuple[int, int]  # placeholders that it names; its width


def _find_header(reading: Reading, wanted: set[str]) -> _Header | None:
    rows: list[tuple[int, list[str]]] = []
    try:
        rows.extend(itertools.islice((row for row in reading.rows() if _filled(row[1])), _HEADER_WITHIN))
    except FarmError:  # perhaps only under this delimiter; else it is raised again when the rows are read
        if not rows:
            raise
    rows = [row for row in rows if not _is_comment(row[1])] or rows
    if not rows:
        return None
    named = [len(wanted & set(map(_loose, cells))) for _, cells in rows]
    # With no placeholder to go by, a title is told from the header by its width.
    width = Counter(_filled(cells) for _, cells in reversed(rows)).most_common(1)[0][0]
    wide = (row for row in rows if _filled(row[1]) + (not row[1][0].strip()) >= width)
    line, cells = rows[named.index(max(named))] if max(named) else next(wide)
    return _Header(reading, line, cells, (max(named), min(width, _filled(cells)) if reading.delimiter else 0))


class _Table:
    def __init__(self, path: Path, command: Placeholders, warnings: list[str]) -> None:
        self.path = path
        self.warnings = warnings
        wanted = set(map(_loose, command.names))
        headers = [header for reading in readings(path) if (header := _find_header(reading, wanted))]
        if not headers:
            raise FarmError(f"{path}: the file is empty. It needs a row of names, then one row for each case.")
        self.header = max(headers, key=lambda header: header.fit)
        self.columns = {index: name.strip() for index, name in enumerate(self.header.cells) if name.strip()}
        self.slots = self._match(command)
        if self.header.reading.sheet and len(headers) > 1:
            warnings.append(f"{path}: only the sheet `{self.header.reading.sheet}` is read.")
        above = itertools.takewhile(lambda row: row[0] < self.header.line, self.header.reading.rows())
        if any(_filled(cells) and not _is_comment(cells) for _, cells in above):
            warnings.append(f"{self._at(self.header.line)}: taken as the header; the rows above it are skipped.")

    def records(self) -> Iterator[tuple[int, dict[str, str]]]:
        header = self.header.cells
        padded = sum(cell != cell.strip() for cell in header) > len(header) / 3  # columns were lined up by hand
        found = False
        for line, cells in self.header.reading.rows():
            if line <= self.header.line or not _filled(cells) or cells == header or _is_comment(cells):
                continue
            self._check_shape(line, cells)
            cells = cells + [""] * (len(header) - len(cells))
            found = True
            yield line, {name: _trimmed(cells[index], padded) for index, name in self.columns.items()}
        if not found:
            raise FarmError(f"{self._at(self.header.line)}: there are no rows under the header. Add one for each case.")

    def decimal_comma_columns(self, decimal: str | None) -> list[str]:
        examples: dict[str, tuple[int, str]] = {}
        lists: set[str] = set()  # such as 64,64,32
        has_points = has_fraction = False
        unlike_thousands: set[str] = set()
        for line, cells in self.records() if decimal != "point" else ():
            for name, text in cells.items():
                if _COMMA_NUMBER.fullmatch(text):
                    examples.setdefault(name, (line, text))
                    has_fraction |= text.lstrip("+-").startswith("0,") or "e" in text.lower()
                    if not _THOUSANDS.fullmatch(text):
                        unlike_thousands.add(name)
                elif "," in text:
                    lists.add(name)
                has_points |= "." in text and bool(_FLOAT.fullmatch(text))
        columns = [name for name in examples if name not in lists]
        if decimal == "comma":
            return columns
        converted = []
        for name in columns:
            line, text = examples[name]
            place, number = f"{self._at(line)}: {name}", text.replace(",", ".")
            setting = f"in a sweep file with `farm: {{points: {self.path.name}, command: ..., decimal: %s}}`"
            semicolons = self.header.reading.delimiter == ";"
            if has_points or not (has_fraction or semicolons):
                self.warnings.append(f"{place}: `{text}` is passed as typed. If it means {number}, write that.")
            elif has_fraction or name in unlike_thousands:
                self.warnings.append(
                    f"{place}: `{text}` is read as {number}. To keep commas, say so {setting % 'point'}."
                )
                converted.append(name)
            else:
                raise FarmError(
                    f"{place}: `{text}` may be {number}, {text.replace(',', '')} or a list. "
                    f"Write it without the comma, or say which {setting % 'comma'} (or `point`)."
                )
        return converted

    def warn_of_odd_cells(self) -> None:
        warned = set()
        for line, cells in self.records():
            for name in self.slots.values():
                text = cells[name]
                if _ERROR_CELL.fullmatch(text):
                    raise FarmError(f"{self._at(line)}: {name}: the cell holds the error {text}. Correct its formula.")
                if name not in warned and (not text or text != text.strip()):
                    warned.add(name)
                    problem = f"{text!r} is passed with its spaces" if text else "an empty cell is passed as ''"
                    self.warnings.append(f"{self._at(line)}: {name}: {problem}.")

    def _match(self, command: Placeholders) -> dict[str, str]:
        """The column that each placeholder stands for."""
        names, place = list(self.columns.values()), self._at(self.header.line)
        if all(_FLOAT.fullmatch(name) for name in names):
            raise FarmError(f"{place}: the columns have no names. Add a first row that names the parameters.")
        slots = {}
        for slot in command.names:
            matches = [n for n in names if n == slot] or [n for n in names if _loose(n) == _loose(slot)]
            if matches:
                slots[slot] = matches[0]
            elif slot in command.required:
                raise FarmError(
                    f"{place}: the command has {{{slot}}}, but no column has that name. {suggestion(slot, names)} "
                    f"For the braces themselves, write {{{{{slot}}}}}."
                )
        for name, count in Counter(names).items():
            if count > 1:
                raise FarmError(f"{place}: {count} columns are named `{name}`. Rename all but one.")
            if name not in slots.values() and f"${{{name}}}" in command.entry.text():
                command.entry.warn(f"${{{name}}} is a shell variable. For the column, write {{{name}}}.")
        return slots

    def _check_shape(self, line: int, cells: list[str]) -> None:
        width = max(self.columns) + 1
        if _filled(cells[max(width, len(self.header.cells)) :]):
            raise FarmError(
                f"{self._at(line)}: {len(cells)} cells under a header of {width}. "
                "Name every column, put a value that holds the separator in quotes, and write 0.1 for 0,1."
            )
        cut_short = len(cells) < width and self.header.reading.delimiter
        alone = _filled(cells) == 1 and len(self.columns) > 2  # likely a note or a total
        if (cut_short or alone) and any(
            name in self.slots.values() and not _filled(cells[index : index + 1])
            for index, name in self.columns.items()
        ):
            raise FarmError(
                f"{self._at(line)}: the row `{' '.join(cells).strip()[:60]}` fills {_filled(cells)} of "
                f"{len(self.columns)} columns. Complete it, delete it, or start it with `# ` if it is a note."
            )

    def _at(self, line: int) -> str:
        return f"{self.path}, {'row' if self.header.reading.sheet else 'line'} {line}"


def _trimmed(cell: str, padded: bool) -> str:
    bare = cell.strip()
    if bare == cell or padded or not bare or _FLOAT.fullmatch(bare) or _COMMA_NUMBER.fullmatch(bare):
        return bare
    return cell
