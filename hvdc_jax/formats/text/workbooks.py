"""The cells of a workbook. This runs in the process that `isolation` starts."""

import functools
import re
import zipfile
from pathlib import Path
from typing import cast

import python_calamine

from hvdc_jax.errors import require
from hvdc_jax.formats.limits import check_bytes
from hvdc_jax.formats.text.numerals import Cell

MAX_CELLS = 50_000_000
_SPREADSHEET_COLUMNS = 2**14


def load_grids(path: Path) -> dict[str, tuple[list[list[Cell]], str]]:
    """By sheet: its rows, in which a failed formula is an empty cell, and the address of the first such."""
    if zipfile.is_zipfile(path):
        _check_size(path)
    with python_calamine.CalamineWorkbook.from_path(path) as book:
        return {name: _without_errors(_grid(book.get_sheet_by_name(name))) for name in book.sheet_names}


def _grid(sheet: python_calamine.CalamineSheet) -> list[list[Cell]]:
    if sheet.end and sheet.end[1] >= _SPREADSHEET_COLUMNS:
        raise ValueError(f"a cell lies in column {sheet.end[1] + 1:,}")
    return cast(list[list[Cell]], sheet.to_python(skip_empty_area=False, preserve_errors=True))


def _without_errors(grid: list[list[Cell]]) -> tuple[list[list[Cell]], str]:
    first = ""
    for row, cells in enumerate(grid):
        if python_calamine.CellError in map(type, cells):
            failed = [isinstance(cell, python_calamine.CellError) for cell in cells]
            first = first or f"{_letters(failed.index(True))}{row + 1}"
            grid[row] = ["" if is_failed else cell for cell, is_failed in zip(cells, failed, strict=True)]
    return grid, first


def _letters(column: int) -> str:
    return "" if column < 0 else _letters(column // 26 - 1) + chr(ord("A") + column % 26)


def _check_size(path: Path) -> None:
    """The parser allocates a sheet's whole rectangle, so one stray cell far away could exhaust memory."""
    with zipfile.ZipFile(path) as archive:
        check_bytes(sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            with archive.open(name) as member:
                extent = re.search(rb'dimension ref="\w+:(([A-Z]+)(\d+))"', member.read(4096))
            if extent:
                columns = functools.reduce(lambda number, letter: 26 * number + letter - 64, extent[2], 0)
                require(
                    columns * int(extent[3]) <= MAX_CELLS,
                    f"a sheet extends to cell {extent[1].decode()}, and the limit is {MAX_CELLS:,}"
                    " cells. Delete the unused rows and columns, or save it as CSV.",
                )
