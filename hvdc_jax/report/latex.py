"""Tables for LaTeX, with booktabs' rules, at the width of a two-column page. Users' text stays text."""

import re
import textwrap

import pandas as pd

from hvdc_jax.report import tables

# In points, a little under IEEEtran's column and page.
_COLUMN, _PAGE = 245, 500
_SIZE, _GAP = 8.0, 2.5  # Of \footnotesize in a 10 pt document, and of the least space on either side of a cell.
_USUAL_GAP = 6.0
_LONGEST_TEXT = 24  # A longer cell or heading is broken into lines.
# The widths of letters in Computer Modern, in ems. Times is narrower.
_WIDTHS = {
    **dict.fromkeys("ijl.,:;'!", 0.3),
    " ": 0.36,
    **dict.fromkeys("frst()-/", 0.42),
    **dict.fromkeys("mw%±@<>&#+=", 0.9),
}
_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
}

_Column = list[list[str]]  # The lines of its heading, and then of each cell.


def tabular(table: pd.DataFrame) -> str:
    """What goes inside a `table`, or a `table*` if the first line says so. It needs the package booktabs alone.

    A table that is wider than the page goes on below, with its leading columns of text again.
    """
    header, rows = tables.headings(table), tables.cells(table)
    header = ["test share" if name == "test proportion" else name for name in header]  # It saves a tenth of a column.
    columns = [_broken(name, [row[k] for row in rows]) for k, name in enumerate(header)]
    is_number = [dtype.kind in "iuf" for name, dtype in table.dtypes.items() if not tables.is_deviation(table, name)]
    widths = [2 * _GAP + max(_width(line) for cell in column for line in cell) for column in columns]
    keys = list(range(min([*is_number, True].index(True), 2)))
    blocks = [list(keys)]
    for k in range(len(keys), len(columns)):
        if len(blocks[-1]) > len(keys) and sum(widths[j] for j in (*blocks[-1], k)) - 2 * _GAP > _PAGE:
            blocks.append(list(keys))
        blocks[-1].append(k)
    fits_column = sum(widths) - 2 * _GAP <= _COLUMN
    spare = (_COLUMN if fits_column else _PAGE) - (sum(widths) - 2 * _GAP)
    gap = min(_GAP + max(spare, 0) // max(len(columns) - 1, 1) / 2, _USUAL_GAP)
    parts = (_block([columns[k] for k in block], [is_number[k] for k in block]) for block in blocks)
    return (
        f"% For a {'table' if fits_column else 'table*'} environment, with \\usepackage{{booktabs}}.\n"
        f"{{\\footnotesize\\setlength{{\\tabcolsep}}{{{gap:g}pt}}%\n" + "\\par\\medskip\n".join(parts) + "}\n"
    )


def _broken(name: str, cells: list[str]) -> _Column:
    """A heading is broken to the length of the cells below it, but not within a word of ordinary length."""
    length = min(max(7, *map(len, [*cells, *name.split()])), _LONGEST_TEXT)
    narrow = max(length - 2 * any(" ± " in cell for cell in cells), *map(len, name.split()), 1)
    texts = [(name, min(narrow, length)), *((cell, length) for cell in cells)]
    return [textwrap.wrap(text, most, break_on_hyphens=False) or [""] for text, most in texts]


def _width(text: str) -> float:
    text = text.replace(" ± ", "± ")  # It is set between two thin spaces.
    return _SIZE * sum(
        _WIDTHS.get(letter, 0.8 if letter.isupper() else 0.54 if letter.isascii() else 1) for letter in text
    )


def _block(columns: list[_Column], is_number: list[bool]) -> str:
    sides = ["r" if flag else "l" for flag in is_number]
    header, *body = (" & ".join(map(_cell, row, sides)) + r" \\" for row in zip(*columns, strict=True))
    opening = rf"\begin{{tabular}}{{@{{}}{''.join(sides)}@{{}}}}"
    return "\n".join([opening, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"])


def _cell(lines: list[str], side: str) -> str:
    escaped = [line.translate(str.maketrans(_ESCAPES)).replace(r" $\pm$ ", r"\,$\pm$\,") for line in lines]
    if len(escaped) == 1:
        # A minus is no hyphen, and booktabs would take an opening bracket after a rule for its own.
        return re.sub(r"^\(", "{(}", re.sub(r"^-(?=\d)", "$-$", escaped[0]) if side == "r" else escaped[0])
    return rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}" + r"\\".join(escaped) + r"\end{tabular}"
