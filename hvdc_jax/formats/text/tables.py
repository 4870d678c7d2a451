"""Small tables with named columns, as people type them: manifests and channel maps."""

import dataclasses
import datetime
import difflib
import itertools
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from hvdc_jax.data import units
from hvdc_jax.data.names import distinct, fold, storable
from hvdc_jax.errors import InputError, listed, require
from hvdc_jax.files import PathLike
from hvdc_jax.formats.notes import naming
from hvdc_jax.formats.text import numerals, sheets

MAX_TABLE_BYTES = 64 * 2**20
_TITLE_ROWS = 100


@dataclasses.dataclass(frozen=True)
class Table:
    """Rows of text.

    Attributes:
        path: The file.
        rows: Each by column. A known column has its standard name, and any other its heading.
        lines: Each row's number in the file.
        units: By column, from its heading or from a row of units.
        separator: Empty for a workbook.
        typed: Like `rows`, but a workbook's numbers are still numbers.
    """

    path: Path
    rows: list[dict[str, str]]
    lines: list[int]
    units: dict[str, str]
    separator: str
    typed: list[dict[str, numerals.Cell]]

    def numbers(self, column: str) -> np.ndarray:
        """A column as float64; NaN where it is empty or absent."""
        cells = [row.get(column, "") for row in self.typed]
        with naming(self.path):
            # A failed formula must not pass for an empty cell.
            for line, cell in zip(self.lines, cells, strict=True):
                require(str(cell)[:1] != "#", f"row {line}, column {column}: {cell!r} is not a number.")
            mark = numerals.decimal_mark(cells, self.separator) or "."
            return numerals.parse_column(cells, mark, self.lines, f"column {column}")


def read_table(
    path: PathLike, columns: Mapping[str, Sequence[str]], required: Sequence[str], encoding: str | None = None
) -> Table:
    """Reads the table whose header has the required columns. `columns` gives each one's other spellings."""
    path = Path(path)
    known = {fold(spelling): name for name, others in columns.items() for spelling in (name, *others)}
    with naming(path), sheets.reading(path):
        require(
            path.stat().st_size <= MAX_TABLE_BYTES,
            f"it is larger than {MAX_TABLE_BYTES // 2**20} MiB, the limit for a table of names.",
        )
        # The recordings' code page need not be that of a table which was saved as Unicode.
        if encoding and sheets.guess_encoding(path.read_bytes()).startswith("utf"):
            encoding = None
        sheet, (header_line, header) = _find_header(path, known, required, encoding)
        # It must not pass for an empty cell, which means a default.
        require(
            not sheet.failed_formula, f"the formula in cell {sheet.failed_formula} gives an error. Mend or clear it."
        )
        names, column_units = _column_names([_text(cell) for cell in header], known)
        body = [row for row in sheet.rows() if row[0] > header_line]
        if body and _is_units_row(body[0][1], [names.index(name) for name in required]):
            stated = zip(names, (_text(cell).strip("()[]") for cell in body.pop(0)[1]), strict=False)
            column_units |= {name: unit for name, unit in stated if not units.is_blank(unit)}
        require(body, "it has a header but no rows. Fill it in.")
        for line, cells in body:
            require(
                not any(map(_text, cells[len(names) :])),
                f"row {line} has more cells than the header has names. Put text or numbers that contain"
                f" {sheet.separator!r} in quotes.",
            )
    typed: list[dict[str, numerals.Cell]] = [
        dict(itertools.zip_longest(names, cells[: len(names)], fillvalue="")) for _, cells in body
    ]
    rows = [{name: _text(cell) for name, cell in row.items()} for row in typed]
    return Table(path, rows, [line for line, _ in body], column_units, sheet.separator, typed)


def _find_header(
    path: Path, known: Mapping[str, str], required: Sequence[str], encoding: str | None
) -> tuple[sheets.Sheet, sheets.Row]:
    found = []
    first_rows = []
    for sheet in sheets.read_sheets(path, encoding, MAX_TABLE_BYTES):
        head = list(itertools.islice(sheet.rows(), _TITLE_ROWS))
        first_rows += [cells for _, cells in head[:1]]
        for line, cells in head:
            names = {known.get(fold(units.split_unit(_text(cell))[0])) for cell in cells} - {None}
            if names >= set(required):
                found.append((len(names), sheet, (line, cells)))
                break
    begins = listed(repr(_text(cell)[:30]) for cell in max(first_rows, key=len, default=[""]))
    require(found, f"it needs a header with {' and '.join(map(repr, required))}, but begins with {begins}.")
    worksheets = [sheet.name for _, sheet, _ in found if sheet.name]
    require(len(worksheets) < 2, f"the sheets {listed(worksheets)} each hold such a table. Keep one.")
    return max(found, key=lambda candidate: candidate[0])[1:]


def _column_names(headings: list[str], known: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    while not headings[-1]:
        headings.pop()
    split = [units.split_unit(heading) for heading in headings]
    standard = {fold(name) for name, _ in split} & set(known.values())
    names, column_units = [], {}
    for heading, (name, unit) in zip(headings, split, strict=True):
        meaning = known.get(fold(name))
        if meaning in standard and fold(name) != meaning:  # Beside "label", "class" is just another fact.
            meaning = None
        elif meaning is None:
            absent = set(known.values()) - {known.get(fold(other)) for other, _ in split}
            for near in difflib.get_close_matches(fold(name), absent, n=1, cutoff=0.8):
                raise InputError(
                    f"the column {heading!r} would have no effect. Name it {near!r} if you mean that,"
                    " or else something less alike."
                )
        require(meaning is None or meaning not in names, f"two columns give the {meaning}. Keep one.")
        names.append(meaning or heading)
        column_units[names[-1]] = unit
    return list(distinct(names)), column_units


def _is_units_row(cells: list[numerals.Cell], required: list[int]) -> bool:
    texts = [_text(cell).strip("()[]") for cell in cells]
    unnamed = all(units.is_blank(text) for position, text in enumerate(texts) if position in required)
    return unnamed and all(units.is_blank(text) or units.is_known(text) for text in texts)


def _text(cell: numerals.Cell) -> str:
    """A cell as a spreadsheet shows it. What looks the same is the same: macOS stores accents apart."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat()
    return unicodedata.normalize("NFC", storable(str(cell))).replace("\u00a0", " ")
