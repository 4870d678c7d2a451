"""How a stream's rows become recordings: by the header that it begins with, or by the .cfg beside it."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np

from hvdc_jax.data.recording import Recording, named_recording
from hvdc_jax.errors import InputError, require
from hvdc_jax.formats import assembling, clocks, comtrade
from hvdc_jax.formats.columns import Columns, find_roles
from hvdc_jax.formats.options import ReadOptions
from hvdc_jax.formats.stream import pacing
from hvdc_jax.formats.text import body, layout, numerals, sheets, tabular
from hvdc_jax.formats.text.layout import TableLayout


@dataclasses.dataclass(frozen=True)
class Dialect:
    """`recording` takes consecutive parsed rows. Their times need not rise, and are NaN for a row that was torn."""

    layout: TableLayout
    mark: str  # Empty if the first rows held only whole numbers. Each row then shows its own.
    recording: Callable[[body.Parsed], Recording]


def parse_row(table: TableLayout, mark: str, cells: list[numerals.Cell]) -> list[numerals.Cell] | None:
    """A row's numbers and then its date, or None if it is no whole row of data."""
    if body.shape_problem(table, cells) or (table.clock is not None and not layout.is_clock(_cell(cells, table.clock))):
        return None
    try:
        mark = mark or numerals.decimal_mark((_cell(cells, k) for k in table.numeric), table.sheet.separator) or "."
    except InputError:
        return None
    values = {k: numerals.parse(_cell(cells, k), mark) for k in table.numeric}
    if any(values[k] is None for k in table.filled):
        return None
    row: list[numerals.Cell] = [np.nan if value is None else value for value in values.values()]
    return row if table.clock is None else [*row, cells[table.clock]]


def as_parsed(table: TableLayout, rows: list[list[numerals.Cell]]) -> body.Parsed:
    """The results of `parse_row` as columns."""
    found = {k: np.array(column, np.float64) for k, column in zip(table.numeric, zip(*rows, strict=True), strict=False)}
    return found if table.clock is None else found | {table.clock: np.array([row[-1] for row in rows], object)}


def table_dialect(head: str, options: ReadOptions) -> Dialect:
    """From the first rows, read as those of a file are."""
    table, mark, first = _read_head(head)
    columns = tabular.columns_of(table, first)
    roles, rate = find_roles(columns, options), columns.sample_rate or options.sample_rate
    clock, *others = roles.channels
    require(
        all(np.array_equal(columns.values[k or 0], columns.values[clock or 0]) for k in others),
        "its channels have different times, and a stream needs one time for all. `diagnose` takes such files.",
    )
    channels, scale, counter = sorted(k for own in roles.channels.values() for k in own), None, None
    if clock is not None:
        scale = clocks.time_scale(columns.matrix([clock])[0], roles.label[clock], roles.units[clock], rate)

    def printed_time(found: Columns) -> np.ndarray:
        """In seconds, or NaN where the rows give none."""
        if clock is None or scale is None:
            return np.full(len(found.values[0]), np.nan)
        return (found.values[clock] - scale[0]) / scale[1]

    steps = np.diff(first_time := printed_time(columns))
    if scale is None:
        counter = pacing.RowCounter(assembling.required_rate(rate))
    elif (steps >= 0).all() and (even_rate := clocks.rate_behind_rounding(first_time, rate)):
        counter = pacing.RowCounter(even_rate, first_time[0], last_digit=np.ptp(steps) or np.inf)
    empty = named_recording(
        np.empty(0),
        np.empty((0, len(channels))),
        [roles.names[k] for k in channels],
        [roles.units[k] for k in channels],
    )
    last_date, last_seconds = None, 0.0

    def columns_since_start(parsed: body.Parsed) -> Columns:
        """Dates count from the first of their piece, so each piece is read after the last row of the one before."""
        nonlocal last_date, last_seconds
        if table.clock is None or isinstance(parsed, np.ndarray):
            return tabular.columns_of(table, parsed)
        dates = parsed[table.clock]
        found = tabular.columns_of(table, parsed | {table.clock: np.r_[[last_date or dates[0]], dates]})
        seconds = last_seconds + found.values[0][1:]
        if len(known := np.flatnonzero(np.isfinite(seconds))):
            last_date, last_seconds = dates[known[-1]], seconds[known[-1]]
        return dataclasses.replace(found, blocks=[seconds, *found.values[1:]])

    def recording(parsed: body.Parsed) -> Recording:
        found = columns_since_start(parsed)
        values = found.matrix(channels).T
        if (marked := assembling.overloads(values)) is not None:
            values[marked] = np.nan
        for other in others:  # Where a channel's own time departs from the first, it has no value at that one.
            departs = found.values[other or 0] != found.values[clock or 0]
            values[np.ix_(departs, np.isin(channels, roles.channels[other]))] = np.nan
        time = printed_time(found)
        return dataclasses.replace(empty, time=counter.times(time) if counter else time, values=values)

    return Dialect(table, mark, recording)


def comtrade_dialect(head: str, cfg: Path, options: ReadOptions) -> Dialect:
    """For the ASCII .dat of a .cfg. The number of samples that this declares does not count."""
    header, (table, mark, _) = comtrade.read_header(cfg, options.encoding), _read_head(head)
    width = 2 + len(header.analog) + len(header.status)
    require(
        table.numeric[:width] == list(range(width)) and table.filled[-1] < width,
        f"its rows have {table.width} fields, and {cfg.name} declares {width}. Copy both files again.",
    )
    rates = {rate for rate, _ in header.rates}
    rate = rates.pop() if len(rates) == 1 else 0

    def recording(parsed: body.Parsed) -> Recording:
        numbers, stamps, *channels = (parsed[k] for k in range(width))
        rows, analog = np.array(channels, np.float64).T, len(header.analog)
        time = (numbers - 1) / rate if rate else stamps * header.tick
        return comtrade.scaled(header, time, rows[:, :analog], rows[:, analog:])

    return Dialect(table, mark, recording)


def _read_head(head: str) -> tuple[TableLayout, str, body.Parsed]:
    """The layout, the decimal mark, and the whole rows."""
    table = layout.find_table(sheets.text_sheets(sheets.TextSource(head.encode(errors="replace")), head))
    rows = [row for row in table.sheet.rows() if row[0] >= table.sample[0][0]]
    mark = tabular.sample_mark(dataclasses.replace(table, sample=rows))
    whole = [row for _, cells in rows if (row := parse_row(table, mark, cells))]
    require(len(whole) > 1, f"it holds {len(whole)} whole row(s) of numbers, and a recording needs at least 2.")
    return table, mark, as_parsed(table, whole)


def _cell(cells: list[numerals.Cell], position: int) -> numerals.Cell:
    return cells[position] if position < len(cells) else ""
