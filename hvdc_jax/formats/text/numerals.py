"""Numbers as spreadsheets and instruments write them, with a decimal point or a decimal comma."""

import datetime
import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from hvdc_jax.errors import InputError

Cell: TypeAlias = str | float | datetime.date | datetime.time | datetime.timedelta  # Text files hold only text.

MISSING = frozenset(["", "-", "na", "n/a", "nan", "-nan", "null", "none", "#n/a", "#div/0!", "#value!"])
# An instrument's words for overload, and what Microsoft's C library prints for no number.
MISSING |= {
    sign + word for sign in ("", "+", "-") for word in ("ovld", "overload", "over", "ovf", "overflow", "ol", "∞")
}
MISSING |= {"1.#inf", "-1.#inf", "1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan", "nan(ind)", "-nan(ind)"}
_WORDS = {"inf": np.inf, "+inf": np.inf, "-inf": -np.inf, "infinity": np.inf, "-infinity": -np.inf}
_WORDS |= {"true": 1.0, "false": 0.0}
# No-break spaces and apostrophes only ever group thousands.
_TYPOGRAPHY = str.maketrans({"\u2212": "-", "\u00a0": "", "\u202f": "", "\u2009": "", "'": ""})
_PLAIN = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")  # Most cells, and quick to check.
_GROUPING = {".": ",", ",": "."}
_SYNTAX = {
    mark: re.compile(
        rf"([+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+))"
        # Fortran writes 1.0D+00, and drops the letter from 0.1E-100.
        r"(?:[ed]([+-]?\d+)|([+-]\d{3}))?",
        re.ASCII,
    )
    for mark, group in _GROUPING.items()
}


def parse(cell: Cell, mark: str) -> float | None:
    """A cell's value under one decimal mark: NaN if it is marked as missing, None if it is no number."""
    if not isinstance(cell, str):
        return float(cell) if isinstance(cell, int | float) else None
    if mark == "." and _PLAIN.fullmatch(cell):
        return float(cell)
    text = (cell if cell.isascii() else unicodedata.normalize("NFKC", cell.translate(_TYPOGRAPHY))).lower()
    if text in MISSING:
        return np.nan
    match = _SYNTAX[mark].fullmatch(text.replace("'", ""))
    if not match or (match[3] and mark not in text):
        return _WORDS.get(text)
    return float(f"{match[1].replace(_GROUPING[mark], '').replace(mark, '.')}e{match[2] or match[3] or 0}")


def is_missing(cell: Cell) -> bool:
    """Whether a cell is empty, or says that it has no value."""
    return isinstance(cell, str) and cell.lower() in MISSING


@functools.lru_cache(maxsize=256)  # Finding a table's layout asks about each of its first cells many times.
def is_number(cell: Cell) -> bool:
    """Whether a cell is a number under either decimal mark."""
    if isinstance(cell, str) and _PLAIN.fullmatch(cell):
        return True
    return not is_missing(cell) and (parse(cell, ".") is not None or parse(cell, ",") is not None)


def decimal_mark(cells: Iterable[Cell], separator: str) -> str:
    """The decimal mark of a table, from the first cell that only one of the two can explain. Empty if none shows it."""
    texts = [cell for cell in cells if isinstance(cell, str)]
    joined = "".join(texts)
    if "," not in joined or not (with_comma := next((t for t in texts if "," in t and is_number(t)), "")):
        return "." if "." in joined else ""
    for text in texts:
        marks = [mark for mark in ".," if parse(text, mark) is not None]
        if len(marks) == 1:
            return marks[0]
    if separator == ";" and not any("." in text and is_number(text) for text in texts):
        return ","  # Spreadsheets separate by semicolons just where the comma is the decimal mark.
    raise InputError(
        f"in {with_comma!r} the comma could mark decimals or thousands."
        " Save the numbers with a decimal point and no thousands separator."
    )


def parse_column(cells: Sequence[Cell], mark: str, lines: Sequence[int], name: str) -> np.ndarray:
    """Cells as float64. `lines` and `name` say where one is not a number."""
    if mark == "." or not any(isinstance(cell, str) for cell in cells):
        try:
            return np.array(cells, np.float64)
        except (TypeError, ValueError):
            pass
    values = [parse(cell, mark) for cell in cells]
    if None in values:
        row = values.index(None)
        cause = "has another decimal mark than the rest" if is_number(cells[row]) else "is not a number"
        raise InputError(f"row {lines[row]}, {name}: {str(cells[row])[:40]!r} {cause}. Correct or remove it.")
    return np.array(values, np.float64)
