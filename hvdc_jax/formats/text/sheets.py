"""Delimited text and workbooks as rows of cells. Recordings, manifests and channel maps all start here."""

import codecs
import contextlib
import csv
import dataclasses
import functools
import io
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TextIO

from hvdc_jax.errors import InputError, require
from hvdc_jax.formats import limits
from hvdc_jax.formats.isolation import parse_apart, parsing
from hvdc_jax.formats.notes import note
from hvdc_jax.formats.text import workbooks
from hvdc_jax.formats.text.numerals import Cell

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
WHITESPACE = " "

_SEPARATORS = ("\t", ";", ",", "|", WHITESPACE)
_WINDOWS_ENCODINGS = ("cp1250", "cp1251", "cp1252", "gb18030", "cp932", "cp949")
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", *_WINDOWS_ENCODINGS)

Row = tuple[int, list[Cell]]  # Its number, as an editor or a spreadsheet shows it, and its cells.


@dataclasses.dataclass(frozen=True)
class TextSource:
    """Text in a file or in memory, which can be read any number of times."""

    content: Path | bytes
    encoding: str = "utf-8"

    def text(self) -> TextIO:
        """Opens it from the start, decoded."""
        file = io.BytesIO(self.content) if isinstance(self.content, bytes) else self.content.open("rb")
        return io.TextIOWrapper(file, self.encoding, "replace")


@dataclasses.dataclass(frozen=True)
class Sheet:
    """A worksheet, or a text file as one of the separators splits it.

    Attributes:
        rows: Iterates over the rows that are not empty. A workbook's numbers and dates are not text.
        name: Of a worksheet.
        separator: Of text.
        source: Of text.
        failed_formula: The first cell of a worksheet that holds an error. Such cells count as empty.
    """

    rows: Callable[[], Iterator[Row]]
    name: str = ""
    separator: str = ""
    source: TextSource | None = None
    failed_formula: str = ""


def read_sheets(path: Path, encoding: str | None = None, head_bytes: int = 2**16) -> list[Sheet]:
    """The readings of a file that may hold its table, for the caller to choose from."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _worksheets(path)
    with path.open("rb") as file:
        head = file.read(head_bytes)
    source = TextSource(path, find_encoding(head, encoding))
    return text_sheets(source, head.decode(source.encoding, "replace"))


def text_sheets(source: TextSource, head: str) -> list[Sheet]:
    """A reading for each separator that the beginning of the text holds."""
    return [
        Sheet(functools.partial(_text_rows, source, separator), "", separator, source)
        for separator in [separator for separator in _SEPARATORS if separator in head] or [","]
    ]


def split_lines(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """The rows that are not empty."""
    lines = (line.replace("\x1a", "") for line in lines)  # DOS programs mark the end of a file so.
    if separator == WHITESPACE:
        lines = (" ".join(line.split()) for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    with parsing("a text table"):
        for cells in reader:
            stripped: list[Cell] = [cell.strip() for cell in cells]
            if any(stripped):
                yield reader.line_num, stripped


def guess_encoding(data: bytes) -> str:
    """The likeliest of Unicode and the code pages that Windows saves in."""
    import chardet

    guess = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)["encoding"]
    return "utf-8" if guess in (None, "ascii") else str(guess).lower()


def find_encoding(data: bytes, encoding: str | None) -> str:
    """The encoding that was given, or else the likeliest one."""
    if encoding is None:
        encoding = guess_encoding(data)
        if not encoding.startswith("utf-8"):
            note("read as %s. If names look wrong, pass --encoding.", encoding)
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"{encoding!r} is not a text encoding. Try utf-8, gbk or cp1252.") from None
    return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Checks that a file is there and within the limit, and turns what the system raises into an InputError."""
    try:
        require(not path.is_dir(), "it is a folder. Give the name of a file.")
        require(path.is_file(), "no such file.")
        require(path.stat().st_size, "the file is empty. Export it again.")
        limits.check_bytes(path.stat().st_size)
        yield
    except OSError as error:
        raise InputError(f"it cannot be read: {error.strerror or error}.") from None


def _text_rows(source: TextSource, separator: str) -> Iterator[Row]:
    with source.text() as file:
        yield from split_lines(file, separator)


def _worksheets(path: Path) -> list[Sheet]:
    grids = parse_apart(workbooks.load_grids, path, "a workbook")
    return [
        Sheet(functools.partial(_worksheet_rows, grid), name, failed_formula=failed)
        for name, (grid, failed) in grids.items()
    ]


def _worksheet_rows(grid: list[list[Cell]]) -> Iterator[Row]:
    for number, cells in enumerate(grid, 1):
        stripped = [cell.strip() if isinstance(cell, str) else cell for cell in cells]
        if stripped.count("") < len(stripped):
            yield number, stripped
