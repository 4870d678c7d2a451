"""The rows below a table's header as arrays: quickly by pandas, or carefully, cell by cell."""

import io
import itertools
import re
import warnings
from collections.abc import Sequence

import numpy as np

from hvdc_jax.errors import InputError
from hvdc_jax.formats.limits import check_size
from hvdc_jax.formats.text import numerals, sheets
from hvdc_jax.formats.text.layout import TableLayout, is_clock, is_remark, is_text
from hvdc_jax.formats.text.numerals import Cell

PANDAS_FROM_BYTES = 2**14  # Below this, setting up its parser takes longer than parsing without it.
_BLOCK_CELLS = 500_000

Parsed = np.ndarray | dict[int, np.ndarray]  # [column, time], or each column by its position.


def parse_quickly(layout: TableLayout, source: sheets.TextSource, skipped_lines: int, mark: str) -> Parsed | None:
    """The columns by pandas' compiled parser, or None where the text needs a closer look.

    A table of nothing but numbers comes as one array, which spares a copy.
    """
    import pandas as pd

    separator = layout.sheet.separator
    found: Parsed
    try:
        with warnings.catch_warnings(action="ignore"):
            frame = pd.read_csv(
                io.BytesIO(source.content) if isinstance(source.content, bytes) else source.content,
                sep=r"\s+" if separator == sheets.WHITESPACE else separator,
                header=None,
                skiprows=skipped_lines,
                decimal=mark,
                # No number depends on the code page, and pandas is fastest in UTF-8.
                encoding=source.encoding if re.search(r"(16|32)(-?[lb]e)?$", source.encoding) else "utf-8",
                encoding_errors="replace",
                compression=None,
            )
        kinds = [dtype.kind for dtype in frame.dtypes]
        if len(kinds) != layout.width or any(kinds[k] not in "iufb" for k in layout.numeric):
            return None
        if len(layout.filled) == len(layout.header.names):
            found = whole = np.asarray(frame.to_numpy(np.float64)).T
            whole.flags.writeable = True  # pandas guards the frame's memory, and the frame ends here.
        else:
            found = {k: frame[k].to_numpy() for k in [*layout.numeric, layout.clock] if k is not None}
    except (ValueError, KeyError, IndexError):
        return None
    holes = np.isnan(found[layout.filled[-1]])
    if not holes.any():
        return found
    # pandas pads a row that lacks a cell, and so shifts the cells after that one.
    with source.text() as text:
        for _ in range(skipped_lines):
            text.readline()
        separators = sum(part.count(separator) for part in iter(lambda: text.read(2**20), ""))
    is_full = separator != sheets.WHITESPACE and separators == frame.size - len(frame)
    return found if is_full and not frame[holes].isna().all(axis=1).any() else None


def parse_carefully(layout: TableLayout) -> tuple[dict[int, np.ndarray], dict[int, str]]:
    """The columns, and the rows of text by the index of the row below. An error names its row and its cause."""
    first_line, names = layout.sample[0][0], layout.header.names
    rows = itertools.dropwhile(lambda row: row[0] < first_line, layout.sheet.rows())
    blocks, mark, samples = [], "", 0
    remarks: dict[int, str] = {}
    notes: set[int] = set()
    while read := list(itertools.islice(rows, max(1, _BLOCK_CELLS // layout.width))):
        check_size(samples + len(read), layout.width)
        block: list[sheets.Row] = []
        for line, cells in read:
            may_be_text = isinstance(cells[0], str) and cells[0][:1] not in "-.0123456789"
            if len(cells) == layout.width and not may_be_text:
                block.append((line, cells))
            elif may_be_text and _is_no_data(layout, line, cells):
                remarks[samples + len(block)] = " ".join(map(str, cells)).strip()
            elif problem := shape_problem(layout, cells):
                raise InputError(
                    f"row {line} {problem}. Complete or remove it, and check that no number contains the separator."
                )
            else:
                block.append((line, cells + [""] * (layout.width - len(cells))))
        if not block:
            continue
        samples, lines = samples + len(block), [line for line, _ in block]
        by_column = list(zip(*(cells for _, cells in block), strict=False))
        numbers = (cell for k in layout.numeric for cell in by_column[k])
        mark = mark or numerals.decimal_mark(numbers, layout.sheet.separator)
        # A column of notes may well be empty at first.
        notes |= {k for k in layout.numeric if k not in layout.filled and _holds_text(by_column[k])}
        parsed = {
            k: numerals.parse_column(by_column[k], mark or ".", lines, f"column {names[k] or k + 1}")
            for k in layout.numeric
            if k not in notes
        }
        if layout.clock is not None:
            parsed[layout.clock] = np.array(by_column[layout.clock], object)
        blocks.append(parsed)
    if not blocks:
        raise InputError("it has no whole row of numbers. Is it a recording?")
    return {k: np.concatenate([parsed[k] for parsed in blocks]) for k in blocks[-1]}, remarks


def shape_problem(layout: TableLayout, cells: Sequence[Cell]) -> str:
    """What is wrong with the number of a row's cells; empty if nothing is."""
    is_wrong = len(cells) <= layout.filled[-1] or any(cell != "" for cell in cells[layout.width :])
    return f"has {len(cells)} cell(s) where others have {layout.width}" if is_wrong else ""


def _is_no_data(layout: TableLayout, line: int, cells: list[Cell]) -> bool:
    """True for a remark, a run's title, and a row of the header again. Another header is refused."""
    if (layout.filled[0] > 0 and len(cells) > layout.filled[-1] and not is_text(cells[layout.filled[-1]])) or is_clock(
        cells[0]
    ):
        return False
    if is_remark(cells, layout.filled) or any(cells == above for _, above in layout.above):
        return True
    if len(layout.filled) > 1 and all(k < len(cells) and is_text(cells[k]) for k in layout.filled):
        raise InputError(f"there is text among the numbers, in row {line}. Keep one table in a file.")
    return False


def _holds_text(cells: Sequence[Cell]) -> bool:
    filled = [cell for cell in cells if not numerals.is_missing(cell)]
    return 2 * sum(map(numerals.is_number, filled)) < len(filled)
