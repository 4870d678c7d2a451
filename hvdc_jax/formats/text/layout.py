"""Finding the header and the numbers among the first rows of a sheet."""

import dataclasses
import datetime
import itertools
import re
from collections.abc import Sequence

from hvdc_jax.data.names import fold
from hvdc_jax.errors import listed, require, unknown_name
from hvdc_jax.formats.headings import is_time_name
from hvdc_jax.formats.limits import check_size
from hvdc_jax.formats.notes import note
from hvdc_jax.formats.text import header, numerals
from hvdc_jax.formats.text.numerals import Cell
from hvdc_jax.formats.text.sheets import Row, Sheet

MAX_PREAMBLE_ROWS = 1000
STARTS_AS_NUMBER = re.compile(r"[-+\u2212]?[.,]?\d")
_SAMPLE_ROWS = 8
_CLOCK = re.compile(r"\d:\d\d:\d\d([.,]\d+)?\s*([AP]M|Z|UTC|[+-]\d\d:?\d\d)?$", re.IGNORECASE)
_UNSPLIT = re.compile(r"(\d\s|[,;|])\s*[-+.]?\d|\d[,;|]")
# A number in a notation that is not read, such as (0.5) or 5 kV, is to be reported and not skipped as text.
_NEARLY_NUMBER = re.compile(r"[(<>~]?\s*[-+]?[\d.,]+(?:[)-]| ?[^\W\d]{1,3})")


@dataclasses.dataclass(frozen=True)
class TableLayout:
    """Where a sheet's table lies.

    Attributes:
        sheet: The sheet.
        above: The rows above the data.
        sample: The first rows of data.
        width: How many cells a row of data has.
        numeric: The positions of the columns that hold no text in the sample.
        filled: Those of them that hold numbers there.
        clock: The position of a column of dates and times, if any.
        settings: The positions of the columns that hold an instrument's settings beside the data.
        header: The names and units.
    """

    sheet: Sheet
    above: list[Row]
    sample: list[Row]
    width: int
    numeric: list[int]
    filled: list[int]
    clock: int | None
    settings: list[int]
    header: header.TableHeader


def find_table(candidates: list[Sheet], name: str | None = None) -> TableLayout:
    """The table in the worksheet of that name, or else in the sheet that looks most like one."""
    worksheets = [sheet.name for sheet in candidates if sheet.name]
    if name is not None and worksheets:
        candidates = [sheet for sheet in candidates if fold(sheet.name) == fold(name)]
        if not candidates:
            raise unknown_name("sheet", name, worksheets)
    heads = {sheet: _head_of(sheet) for sheet in candidates}
    ranks = {sheet: rank for sheet, head in heads.items() if (rank := _score(head))}
    require(ranks, f"no rows of numbers begin within its first {MAX_PREAMBLE_ROWS} rows. Is it a recording?")
    if worksheets and len(ranks) > 1:
        ranks = {sheet: sum(1 for _ in sheet.rows()) for sheet in ranks}  # Notes may hold a few numbers too.
        long = [repr(sheet.name) for sheet, rows in ranks.items() if 4 * rows > max(ranks.values())]
        require(len(long) == 1, f"the sheets {listed(long)} all hold numbers. Choose one with --table.")
    best = max(ranks, key=ranks.__getitem__)
    if unused := [repr(sheet.name) for sheet, head in heads.items() if sheet.name and head and sheet != best]:
        note("only the sheet %r is read, and not %s.", best.name, listed(unused))
    return _layout(best, heads[best])


def is_remark(cells: Sequence[Cell], filled: Sequence[int]) -> bool:
    """Whether a row begins with text, and has nothing in the last column of numbers."""
    is_short = len(cells) <= filled[-1] or cells[filled[-1]] == ""
    return is_short and is_text(cells[0]) and not is_clock(cells[0]) and not STARTS_AS_NUMBER.match(str(cells[0]))


def heading(cell: Cell) -> str:
    """A cell as a name."""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def is_text(cell: Cell) -> bool:
    """Whether a cell is neither a number, even a badly written one, nor missing."""
    return not (numerals.is_number(cell) or numerals.is_missing(cell) or _NEARLY_NUMBER.fullmatch(str(cell)))


def is_clock(cell: Cell) -> bool:
    """Whether a cell is a time of day, with or without a date."""
    if isinstance(cell, str):
        return bool(_CLOCK.search(cell))
    return isinstance(cell, datetime.date | datetime.time | datetime.timedelta)


def _head_of(sheet: Sheet) -> list[Row]:
    """The rows down to a little way into the numbers."""
    head: list[Row] = []
    run = 0
    for row in itertools.islice(sheet.rows(), MAX_PREAMBLE_ROWS + _SAMPLE_ROWS):
        cells = row[1]
        # Settings above a table, such as "Range,10", start with text and have few numbers.
        is_data = STARTS_AS_NUMBER.match(str(cells[0])) or sum(map(numerals.is_number, cells[:12])) > 2
        run = run + 1 if is_data and head and len(cells) == len(head[-1][1]) else 0
        head.append(row)
        if run == _SAMPLE_ROWS:
            break
    return head


def _tail(head: list[Row]) -> list[list[Cell]]:
    """The last rows of the head that hold numbers."""
    rows = [cells for _, cells in head[-_SAMPLE_ROWS:] if any(map(numerals.is_number, cells))]
    return rows[-3:]


def _score(head: list[Row]) -> float:
    """How much like a table of numbers a head is: 0 if it has none. The right separator scores highest."""
    cells = [cell for row in _tail(head) for cell in row]
    numbers = sum(map(numerals.is_number, cells))
    texts = [str(cell) for cell in cells if is_text(cell) and not is_clock(cell)]
    unsplit = sum(bool(_UNSPLIT.search(text)) for text in texts)
    return numbers / (1 + len(texts) / 10 + 100 * unsplit)


def _layout(sheet: Sheet, head: list[Row]) -> TableLayout:
    """Tells titles, the header and a row of units from the data below them."""
    tail = _tail(head)
    width = max(map(len, tail))
    check_size(1, width)
    by_column = list(itertools.zip_longest(*tail, fillvalue=""))
    keys = _key_columns(head, by_column)
    settings = [k + offset for k in keys for offset in (0, 1)]
    numeric = [k for k, cells in enumerate(by_column) if 2 * sum(map(is_text, cells)) < len(cells)]
    numeric = [k for k in numeric if k not in settings]
    filled = [k for k in numeric if not all(map(numerals.is_missing, by_column[k]))]
    require(filled, "no column holds only numbers. Remove the text from between them.")
    clock = next((k for k, cells in enumerate(by_column) if all(map(is_clock, cells[:2]))), None)
    first = _first_data_row(head, filled, clock)
    above = [(line, [heading(cell) for cell in cells]) for line, cells in head[:first]]
    found = header.read_header(above, filled, width, sheet.separator)
    for key, next_key in itertools.pairwise([*keys, width]):
        pairs = [[heading(cell) for cell in cells[key : key + 2]] for _, cells in head if len(cells) > key + 1]
        if columns := [k for k in filled if key < k < next_key]:
            header.apply_side_settings(found, pairs, columns)
    if not any(found.names) and sheet.separator == "," and width == 2 and above and len(above[-1][1]) == 1:
        texts = [",".join(map(str, cells)) for cells in tail]
        require(
            not all(re.fullmatch(r"-?\d+,\d+", text) for text in texts),
            f"{texts[0]!r} could be one number or two. Save it with a decimal point.",
        )
    return TableLayout(sheet, head[:first], head[first:], width, numeric, filled, clock, settings, found)


def _key_columns(head: list[Row], by_column: list[tuple[Cell, ...]]) -> list[int]:
    """The columns that hold the names of settings beside the data. The values are in the next."""
    free = [not all(map(numerals.is_number, cells)) for cells in by_column]
    last = max((k for k, is_free in enumerate(free) if not is_free), default=0)
    beside = [cells for _, cells in head[:100] if len(cells) > last and numerals.is_number(cells[last])]
    pairs = [k for k in range(last - 1) if free[k] and free[k + 1]]
    return [k for k in pairs if any(header.setting_kind(str(row[k])) not in (None, "other") for row in beside)]


def _first_data_row(head: list[Row], filled: list[int], clock: int | None) -> int:
    """Climbs from the first full row as far as rows may be data, so that a bad cell is reported and not skipped."""
    rows = [[cells[k] for k in filled if k < len(cells)] for _, cells in head]
    last = max(k for k, (_, cells) in enumerate(head) if any(map(numerals.is_number, cells)))
    full = (k for k, own in enumerate(rows) if len(own) == len(filled) and all(map(numerals.is_number, own)))
    first = next((k for k in full if not _is_setting(head[k][1], head[last][1], filled)), last)
    if first == 0 and len(rows) > 2 and _numbers_the_columns(head[0][1], rows, filled):
        return 1
    while first > 0:
        cells, own = head[first - 1][1], rows[first - 1]
        texts = any(map(is_text, own))
        is_heading = not any(map(numerals.is_number, own)) and (texts or "-" in own or is_remark(cells, filled))
        is_setting = (texts and len(own) < len(filled)) or _is_setting(cells, head[last][1], filled)
        names_time = texts and is_time_name(heading(own[0]))
        is_stamped = clock is not None and len(cells) > max(clock, filled[-1]) and is_clock(cells[clock])
        if (is_heading or is_setting or names_time) and not is_stamped:
            break
        if first == 1 and _numbers_the_columns(cells, rows, filled):
            break
        first -= 1
    return first


def _is_setting(cells: list[Cell], data: list[Cell], filled: list[int]) -> bool:
    """A setting may have a value for each channel, under a name where the data have a number or nothing."""
    if not is_text(cells[0]) or is_clock(cells[0]) or filled[0] > 1:
        return False
    return data[0] == "" or is_clock(data[0]) or (filled[0] == 0 and bool(header.setting_kind(str(cells[0]))))


def _numbers_the_columns(cells: list[Cell], rows: list[list[Cell]], filled: list[int]) -> bool:
    """pandas heads unnamed columns 0, 1, 2 ... A first row of data may be the same, but then time goes on from it."""
    labels = [heading(cell) for cell in cells if cell != ""]
    if len(labels) < 2 or labels != [str(k) for k in range(len(labels))]:
        return False
    if cells[0] == "" and filled[0] == 0:  # Above its index.
        return True
    firsts = [numerals.parse(heading(row[0]).replace(",", "."), ".") or 0 for row in rows if row]
    has_decimals = any(re.search(r"\d[.,]\d", heading(cell)) for cell in rows[1][:1] + rows[1][-1:])
    if not has_decimals or all(earlier < later for earlier, later in itertools.pairwise(firsts)):
        return False
    note("its first row, %s, is taken for the numbers of the columns. If it is data, add a header.", listed(labels))
    return True
