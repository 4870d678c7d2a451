"""Recordings in delimited text and in workbooks."""

import contextlib
import dataclasses
import datetime
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from hvdc_jax.data.names import fold
from hvdc_jax.errors import InputError, listed, require
from hvdc_jax.formats.columns import Columns
from hvdc_jax.formats.notes import note
from hvdc_jax.formats.options import ReadOptions
from hvdc_jax.formats.text import body, numerals, sheets
from hvdc_jax.formats.text.layout import TableLayout, find_table, is_clock, is_remark


def read_columns(path: Path, options: ReadOptions) -> Columns:
    """The columns of numbers in a text file, or in a workbook's sheet."""
    candidates = sheets.read_sheets(path, options.encoding)
    name, run = options.table_and_run([sheet.name for sheet in candidates])
    layout = find_table(candidates, name)
    parsed = _parsed_quickly(layout) if path.stat().st_size >= body.PANDAS_FROM_BYTES else None
    remarks: dict[int, str] = {}
    if parsed is None:
        parsed, remarks = body.parse_carefully(layout)
    if remarks and layout.above and is_remark(layout.above[-1][1], layout.filled):  # The first run's title.
        remarks = {0: " ".join(map(str, layout.above[-1][1]))} | remarks
    if isinstance(parsed, dict):
        parsed = _without_other_columns(layout, parsed)
    columns = columns_of(layout, parsed)
    if columns.dated and columns.start is None:
        first = layout.sample[0][1][layout.clock or 0]
        note("its start, %r, is no date that can be read in one way only, so only its steps are used.", str(first))
    return dataclasses.replace(columns, remarks=remarks, run=run)


def columns_of(layout: TableLayout, parsed: body.Parsed) -> Columns:
    """Parsed columns under their headings, with dates and Rigol's sample numbers as seconds."""
    names, units, rate = layout.header.names, layout.header.units, layout.header.sample_rate
    if isinstance(parsed, np.ndarray):
        return Columns([parsed], names, units, rate)
    values = {k: column for k, column in parsed.items() if k != layout.clock}
    if scope_time := _oscilloscope_time(layout):
        values = {k: column for k, column in values.items() if fold(names[k]) not in ("start", "increment")}
        values[0], units = scope_time[0] + scope_time[1] * values[0], ["s", *units[1:]]
    found = [(column, names[k], units[k]) for k, column in values.items()]
    require(found, "it has no column of numbers.")
    start = None
    if layout.clock is not None:
        seconds, start = clock_seconds(parsed[layout.clock])
        found.insert(0, (seconds, names[layout.clock], "s"))
    all_values, all_names, all_units = zip(*found, strict=True)
    return Columns(all_values, all_names, all_units, rate, start, dated=layout.clock is not None)


def clock_seconds(cells: ArrayLike) -> tuple[np.ndarray, datetime.datetime | None]:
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


def sample_mark(layout: TableLayout) -> str:
    """The decimal mark, as the first rows of data show it. Empty if they do not."""
    cells = (row[k] for _, row in layout.sample for k in layout.numeric if k < len(row))
    return numerals.decimal_mark(cells, layout.sheet.separator)


def _parsed_quickly(layout: TableLayout) -> body.Parsed | None:
    source, (first_line, first_cells) = layout.sheet.source, layout.sample[0]
    if source is None or body.shape_problem(layout, first_cells):
        return None
    with contextlib.suppress(InputError):  # Later rows may show the decimal mark.
        mark = sample_mark(layout) or "."
        if (found := body.parse_quickly(layout, source, first_line - 1, mark)) is not None:
            # pandas may count lines otherwise, as where a title opens a quote.
            first = np.array([numerals.parse(first_cells[k], mark) for k in layout.filled], float)
            return found if np.allclose([found[k][0] for k in layout.filled], first, equal_nan=True) else None
    return None


def _without_other_columns(layout: TableLayout, parsed: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    """Separators at the ends of rows, and notes beside the first rows, make unnamed and mostly empty columns."""
    names = layout.header.names
    kept = {
        k: values
        for k, values in parsed.items()
        if names[k] or k in layout.filled or k == layout.clock or np.isnan(values).mean() < 0.5
    }
    others = [k for k in range(len(names)) if k not in kept and k not in layout.settings]
    others = [k for k in others if (names[k] or k < layout.width) and not (k in parsed and np.isnan(parsed[k]).all())]
    require(
        layout.clock is not None or not any(fold(names[k]) == "time" for k in others),
        "its time column holds text. Give times as plain numbers, with their unit in the header.",
    )
    for k in others if layout.clock is not None else ():
        pairs = [(row[layout.clock or 0], row[k]) for _, row in layout.sample if max(k, layout.clock or 0) < len(row)]
        is_amid_channels = k - 1 in layout.filled and k + 1 in layout.filled
        require(
            not (is_amid_channels and any(is_clock(own) and own != first for first, own in pairs)),
            f"its column {names[k] or k + 1!r} holds dates and times of its own. If they are those of the channels"
            " after it, give the times in seconds. If not, remove it.",
        )
    if others:
        note(
            "these columns hold text or few numbers, and are not channels: %s.",
            listed(names[k] or k + 1 for k in others),
        )
    return kept


def _oscilloscope_time(layout: TableLayout) -> tuple[float, float] | None:
    """Rigol numbers the samples, and gives the start and the step in the row of units."""
    names, units = layout.header.names, layout.header.units
    stated = {fold(name): numerals.parse(unit, ".") for name, unit in zip(names, units, strict=False)}
    start, step = stated.get("start"), stated.get("increment")
    numbered = fold(units[0]) == "sequence" and 0 in layout.numeric
    return (start, step) if numbered and start is not None and step is not None else None
