"""Finding the header and the numbers among the first rows of a sheet."""

import dataclasses
import datetime
import itertools
import re
from collections.abc import Sequence

from hvdc_jax.data import units
from hvdc_jax.errors import require
from hvdc_jax.formats import columns
from hvdc_jax.formats.limits import check_size
from hvdc_jax.formats.text import numerals, sheets
from hvdc_jax.formats.text.numerals import Cell
from hvdc_jax.formats.text.sheets import Row, Sheet

MAX_PREAMBLE_ROWS = 1000
_SAMPLE_ROWS = 8
_CLOCK = re.compile(r"\d:\d\d:\d\d([.,]\d+)?\s*([AP]M|Z|UTC|[+-]\d\d:?\d\d)?$", re.IGNORECASE)
_STARTS_AS_NUMBER = re.compile(r"[-+\u2212]?[.,]?\d")
_UNSPLIT = re.compile(r"(\d\s|[,;|])\s*[-+.]?\d|\d[,;|]")
# A number in a notation that is not read, such as (0.5) or 5 kV, is to be reported and not skipped as text.
_NEARLY_NUMBER = re.compile(r"[(<>~]?\s*[-+]?[\d.,]+(?:[)-]| ?[^\W\d]{1,3})")


@dataclasses.dataclass(frozen=True)
class TableLayout:
    """Where a sheet's table lies.

    Attributes:
        sheet: The sheet.
        sample: The first rows of data.
        numeric: The positions of the columns that hold no text in the sample.
        filled: Those of them that hold numbers there.
        clock: The position of a column of dates and times, if any.
        names: By position; empty without a header.
        units: By position.
    """

    sheet: Sheet
    sample: list[Row]
    numeric: list[int]
    filled: list[int]
    clock: int | None
    names: list[str]
    units: list[str]


def score(head: list[Row]) -> float:
    """How much like a table of numbers a head is: 0 if it has none. The right separator scores highest."""
    cells = [cell for _, row in head[-3:] for cell in row]
    numbers = sum(map(numerals.is_number, cells))
    texts = [str(cell) for cell in cells if _is_text(cell) and not _is_clock(cell)]
    unsplit = sum(bool(_UNSPLIT.search(text)) for text in texts)
    return numbers / (1 + len(texts) / 10 + 100 * unsplit)


def find_layout(sheet: Sheet, head: list[Row]) -> TableLayout:
    """Tells titles, the header and a row of units from the data below them."""
    tail = [cells for _, cells in head[-_SAMPLE_ROWS:] if any(map(numerals.is_number, cells))][-3:]
    width = max(map(len, tail))
    check_size(1, width)
    by_column = list(itertools.zip_longest(*tail, fillvalue=""))
    numeric = [k for k, cells in enumerate(by_column) if 2 * sum(map(_is_text, cells)) < len(cells)]
    filled = [k for k in numeric if not all(map(numerals.is_missing, by_column[k]))]
    require(filled, "no column holds only numbers. Remove the text from between them.")
    clock = next((k for k, cells in enumerate(by_column) if all(map(_is_clock, cells[:2]))), None)
    first = _first_data_row(head, filled, clock)
    above = [[_heading(cell) for cell in cells] for _, cells in head[max(0, first - 2) : first]]
    names, column_units = _header(above, filled, width, sheet.separator)
    if not any(names) and sheet.separator == "," and width == 2 and above and len(above[-1]) == 1:
        require(
            not all(re.fullmatch(r"-?\d+,\d+", ",".join(map(str, cells))) for cells in tail),
            f"{','.join(map(str, tail[0]))!r} could be one number or two. Save it with a decimal point.",
        )
    return TableLayout(sheet, head[first:], numeric, filled, clock, names, column_units)


def head_of(sheet: Sheet) -> list[Row]:
    """The rows down to a little way into the numbers."""
    head: list[Row] = []
    run = 0
    for row in itertools.islice(sheet.rows(), MAX_PREAMBLE_ROWS + _SAMPLE_ROWS):
        cells = row[1]
        # Settings above a table, such as "Range,10", start with text and have few numbers.
        is_data = _STARTS_AS_NUMBER.match(str(cells[0])) or sum(map(numerals.is_number, cells[:12])) > 2
        run = run + 1 if is_data and head and len(cells) == len(head[-1][1]) else 0
        head.append(row)
        if run == _SAMPLE_ROWS:
            break
    return head


def _first_data_row(head: list[Row], filled: list[int], clock: int | None) -> int:
    """Climbs from the sample as far as rows may be data, so that a bad cell is reported and not skipped."""
    first = max(k for k, (_, cells) in enumerate(head) if any(map(numerals.is_number, cells)))
    while first > 0:
        cells = head[first - 1][1]
        own = [cells[k] for k in filled if k < len(cells)]
        texts = any(map(_is_text, own))
        is_heading = not any(map(numerals.is_number, own)) and (texts or "-" in own)
        is_setting = texts and len(own) < len(filled)
        names_time = texts and columns.is_time_name(_heading(own[0]))
        is_stamped = clock is not None and len(cells) > max(clock, filled[-1]) and _is_clock(cells[clock])
        if (is_heading or is_setting or names_time) and not is_stamped:
            break
        if _numbers_the_columns(own, head[first][1]):
            break
        first -= 1
    for line, cells in reversed(head[: max(0, first - 1)]):
        require(
            len(cells) <= filled[-1] or not all(numerals.is_number(cells[k]) for k in filled),
            f"there is text among the numbers, below row {line}. Keep one table in a file.",
        )
    return first


def _numbers_the_columns(cells: list[Cell], below: list[Cell]) -> bool:
    """pandas heads unnamed columns 0, 1, 2 ..."""
    labels = [_heading(cell) for cell in cells if cell != ""]
    counted = len(labels) > 1 and labels == [str(k) for k in range(len(labels))]
    return counted and any(re.search(r"\d[.,]\d", _heading(cell)) for cell in below[:1] + below[-1:])


def _header(above: list[list[str]], filled: list[int], width: int, separator: str) -> tuple[list[str], list[str]]:
    """Names and units by position, from the one or two rows above the data."""
    if separator == sheets.WHITESPACE:
        above = [_join_units(cells, width) for cells in above]
    above = [[cells[0].lstrip("#% ") or cells[0], *cells[1:]] for cells in above if cells]
    names: list[str] = []
    column_units: list[str] = []
    if len(above) == 2 and _are_units(above[1], above[0], filled):
        names, column_units = above[0], [cell.strip("()[] ") for cell in above[1]]
    elif above and (any(above[-1][1:]) or filled == [0] or columns.is_time_name(above[-1][0])):
        names = above[-1]
        require(
            len(names) == width if separator == sheets.WHITESPACE else len(names) > filled[-1],
            f"the row above the numbers has {len(names)} name(s) for {width} columns. Give each column one"
            " name, and check that no number contains the separator.",
        )
    return names + [""] * (width - len(names)), column_units + [""] * (width - len(column_units))


def _join_units(words: list[str], width: int) -> list[str]:
    """Spaces split "Ia (kA)" in two."""
    if len(words) == width and words[0] not in ("#", "%"):
        return words
    return re.findall(r"\S+(?: [(\[][^)\]]*[)\]])?", " ".join(words).lstrip("#% "))


def _are_units(row: list[str], above: list[str], filled: Sequence[int]) -> bool:
    if len(above) <= filled[-1] or not all(above[k] for k in filled[1:]):
        return False
    cells = [row[k] if k < len(row) else "" for k in filled]
    unit_like = sum(units.is_blank(cell) or units.is_known(cell) or cell[0] in "([" for cell in cells)
    if any(map(columns.is_time_name, cells)) and not units.are_compatible(cells[0], "s"):
        return False
    return 2 * unit_like > len(cells) or any(map(columns.is_time_name, above))


def _heading(cell: Cell) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def _is_text(cell: Cell) -> bool:
    return not (numerals.is_number(cell) or numerals.is_missing(cell) or _NEARLY_NUMBER.fullmatch(str(cell)))


def _is_clock(cell: Cell) -> bool:
    if isinstance(cell, str):
        return bool(_CLOCK.search(cell))
    return isinstance(cell, datetime.date | datetime.time | datetime.timedelta)
