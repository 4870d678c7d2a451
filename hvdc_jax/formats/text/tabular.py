"""Recordings in delimited text and in workbooks."""

import datetime
import itertools
import logging
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hvdc_jax.data.names import fold
from hvdc_jax.errors import InputError, listed, require, unknown_name
from hvdc_jax.formats.columns import Columns, is_time_name
from hvdc_jax.formats.limits import check_size
from hvdc_jax.formats.text import numerals, sheets
from hvdc_jax.formats.text.layout import MAX_PREAMBLE_ROWS, TableLayout, find_layout, head_of, score

_BLOCK_CELLS = 500_000
_PANDAS_FROM_BYTES = 2**14  # Below this, setting up its parser takes longer than parsing without it.
_logger = logging.getLogger("hvdc_jax")


def read_columns(path: Path, encoding: str | None = None, table: str | None = None) -> Columns:
    """The columns of numbers in a text file, or in a workbook's sheet named `table`."""
    layout = _choose_layout(sheets.read_sheets(path, encoding), table)
    parsed = _parse_quickly(path, layout)
    if isinstance(parsed, np.ndarray):
        return Columns(parsed, layout.names, layout.units)
    by_position = parsed or _parse_carefully(layout)
    clock = None if layout.clock is None else by_position.pop(layout.clock)
    names, units = layout.names, layout.units
    # Separators at the ends of rows, and settings beside the first rows, make unnamed, empty columns.
    kept = [k for k, values in by_position.items() if names[k] or k in layout.filled or np.isnan(values).mean() < 0.5]
    values = {k: by_position[k] for k in kept}
    if text := [name for k, name in enumerate(names) if name and k not in (*by_position, layout.clock)]:
        require(
            clock is not None or not any(fold(name) == "time" for name in text),
            "its time column holds text. Give times as plain numbers, with their unit in the header.",
        )
        _logger.warning("%s: these columns hold text and are not channels: %s.", path, listed(text))
    if scope_time := _oscilloscope_time(layout):
        values = {k: column for k, column in values.items() if fold(names[k]) not in ("start", "increment")}
        values[0], units = scope_time[0] + scope_time[1] * values[0], ["s", *units[1:]]
    found = [(column, names[k], units[k]) for k, column in values.items()]
    start = None
    if clock is not None and not any(is_time_name(name) and len(name) > 1 for _, name, _ in found):
        seconds, start = clock_seconds(clock)
        found.insert(0, (seconds, "time", "s"))
    require(found, "it has no column of numbers.")
    all_values, all_names, all_units = zip(*found, strict=True)
    return Columns(all_values, all_names, all_units, start=start)


def clock_seconds(cells: Any) -> tuple[np.ndarray, datetime.datetime | None]:
    """Dates and times as seconds from the first, and that first one unless its date is ambiguous."""
    import pandas as pd

    texts = pd.Series(cells).astype(str).str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
    moments = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
    if moments.notna().all():
        start = pd.Timestamp(texts.iloc[0]).to_pydatetime(warn=False)
        return ((moments - moments.iloc[0]) / pd.Timedelta(1, "s")).to_numpy(np.float64), start
    # Whether 01/02 is in January or February, the time of day gives the steps.
    parts = texts.str.extract(r"(\d+):(\d\d):(\d\d(?:\.\d+)?)(\s*[AaPp][Mm])?")
    day = 43_200 if parts[3].notna().any() else 86_400
    seconds = parts[[0, 1, 2]].to_numpy(np.float64) @ np.array([3600.0, 60.0, 1.0]) % day
    seconds += day * np.r_[0, np.cumsum(np.diff(seconds) < -day / 2)]
    return np.round(seconds - seconds[0], 9), None


def _choose_layout(candidates: list[sheets.Sheet], table: str | None) -> TableLayout:
    worksheets = [sheet.name for sheet in candidates if sheet.name]
    if table is not None and worksheets:
        candidates = [sheet for sheet in candidates if fold(sheet.name) == fold(table)]
        if not candidates:
            raise unknown_name("sheet", table, worksheets)
    heads = {sheet: head_of(sheet) for sheet in candidates}
    ranks = {sheet: rank for sheet, head in heads.items() if (rank := score(head))}
    require(ranks, f"no rows of numbers begin within its first {MAX_PREAMBLE_ROWS} rows. Is it a recording?")
    if worksheets and len(ranks) > 1:
        ranks = {sheet: sum(1 for _ in sheet.rows()) for sheet in ranks}  # Notes may hold a few numbers too.
        long = [repr(sheet.name) for sheet, rows in ranks.items() if 4 * rows > max(ranks.values())]
        require(len(long) == 1, f"the sheets {listed(long)} all hold numbers. Choose one with --table.")
    best = max(ranks, key=ranks.__getitem__)
    return find_layout(best, heads[best])


def _parse_quickly(path: Path, layout: TableLayout) -> np.ndarray | dict[int, np.ndarray] | None:
    """The columns by pandas' compiled parser, or None where the file needs a closer look.

    A file of nothing but numbers comes as one [column, time] array, which spares a copy.
    """
    sheet, (first_line, first_cells) = layout.sheet, layout.sample[0]
    if not sheet.separator or path.stat().st_size < _PANDAS_FROM_BYTES:
        return None
    import pandas as pd

    found: np.ndarray | dict[int, np.ndarray]
    try:
        mark = numerals.decimal_mark((cell for _, row in layout.sample for cell in row), sheet.separator)
        with warnings.catch_warnings(action="ignore"):
            frame = pd.read_csv(
                path,
                sep=r"\s+" if sheet.separator == sheets.WHITESPACE else sheet.separator,
                header=None,
                skiprows=first_line - 1,
                decimal=mark,
                # No number depends on the code page, and pandas is fastest in UTF-8.
                encoding=sheet.encoding if re.search("16|32$", sheet.encoding) else "utf-8",
                encoding_errors="replace",
                compression=None,
            )
        kinds = [dtype.kind for dtype in frame.dtypes]
        if len(kinds) > len(layout.names) or any(kinds[k] not in "iufb" for k in layout.numeric):
            return None
        if len(layout.filled) == len(layout.names):
            found = whole = np.asarray(frame.to_numpy(np.float64)).T
            whole.flags.writeable = True  # pandas guards the frame's memory, and the frame ends here.
        else:
            found = {k: frame[k].to_numpy() for k in [*layout.numeric, layout.clock] if k is not None}
        first = np.array([numerals.parse(first_cells[k], mark) for k in layout.numeric], float)
        is_aligned = np.allclose([found[k][0] for k in layout.numeric], first, equal_nan=True)
    except (ValueError, KeyError, IndexError):
        return None
    # pandas pads a row that lacks a cell, and so shifts the cells after that one.
    holes = np.isnan(found[layout.filled[-1]])
    is_whole = not holes.any() or (not frame[holes].isna().all(axis=1).any() and _is_full(path, layout, frame))
    return found if is_aligned and is_whole else None


def _is_full(path: Path, layout: TableLayout, frame: Any) -> bool:
    """Whether the file has the separators for every cell of the frame."""
    with path.open(encoding=layout.sheet.encoding, errors="replace") as file:
        for _ in range(layout.sample[0][0] - 1):
            file.readline()
        separators = sum(text.count(layout.sheet.separator) for text in iter(lambda: file.read(2**20), ""))
    return layout.sheet.separator != sheets.WHITESPACE and separators == frame.size - len(frame)


def _parse_carefully(layout: TableLayout) -> dict[int, np.ndarray]:
    """The columns cell by cell, with the row and the cause of any that is wrong."""
    first_line, width = layout.sample[0][0], max(len(cells) for _, cells in layout.sample[-3:])
    rows = itertools.dropwhile(lambda row: row[0] < first_line, layout.sheet.rows())
    blocks, mark, samples = [], None, 0
    remarks: set[int] = set()
    while block := list(itertools.islice(rows, max(1, _BLOCK_CELLS // width))):
        check_size(samples := samples + len(block), width)
        for line, cells in block:
            if len(cells) <= layout.filled[-1] or any(cell != "" for cell in cells[width:]):
                raise InputError(
                    f"row {line} has {len(cells)} cell(s) where others have {width}. Complete or remove it,"
                    " and check that no number contains the separator."
                )
            cells += [""] * (width - len(cells))
        lines = [line for line, _ in block]
        by_column = list(zip(*(cells for _, cells in block), strict=False))
        numbers = (cell for k in layout.numeric for cell in by_column[k])
        mark = mark or numerals.decimal_mark(numbers, layout.sheet.separator)
        # A column of remarks may well be empty at first.
        remarks |= {k for k in layout.numeric if k not in layout.filled and _is_remarks(by_column[k])}
        parsed = {
            k: numerals.parse_column(by_column[k], mark, lines, f"column {layout.names[k] or k + 1}")
            for k in layout.numeric
            if k not in remarks
        }
        if layout.clock is not None:
            parsed[layout.clock] = np.array(by_column[layout.clock], object)
        blocks.append(parsed)
    return {k: np.concatenate([parsed[k] for parsed in blocks]) for k in blocks[-1]}


def _is_remarks(cells: Sequence[Any]) -> bool:
    filled = [cell for cell in cells if not numerals.is_missing(cell)]
    return 2 * sum(map(numerals.is_number, filled)) < len(filled)


def _oscilloscope_time(layout: TableLayout) -> tuple[float, float] | None:
    """Rigol numbers the samples, and gives the start and the step in the row of units."""
    stated = {fold(name): numerals.parse(unit, ".") for name, unit in zip(layout.names, layout.units)}  # noqa: B905
    start, step = stated.get("start"), stated.get("increment")
    numbered = fold(layout.units[0]) == "sequence" and 0 in layout.numeric
    return (start, step) if numbered and start is not None and step is not None else None
