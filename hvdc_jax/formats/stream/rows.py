"""From a stream's lines to pieces of recording. What is no row of data is told, and reading goes on."""

import collections
import re
from collections.abc import Callable, Iterator

import numpy as np

from hvdc_jax.data import units
from hvdc_jax.data.names import fold
from hvdc_jax.data.recording import Recording
from hvdc_jax.errors import InputError
from hvdc_jax.formats.stream import dialects
from hvdc_jax.formats.stream.dialects import Dialect
from hvdc_jax.formats.stream.events import Flaw
from hvdc_jax.formats.text import body, numerals, sheets
from hvdc_jax.formats.text.layout import MAX_PREAMBLE_ROWS, TableLayout

FIRST_ROWS = 200  # So many are waited for below a header, so that what is learned never depends on timing.
NEW_FILE = Flaw("new file", "the file was rotated or truncated, and the new one is followed")
_DATA_ROW = re.compile(r"^[^\w\n#%]*\d.*\n", re.MULTILINE)  # With # or %, a remark begins.
_WORD = re.compile(r"[^\W\d]\w*")


class RowReader:
    """Reads lines in the dialect of the last header among them.

    Args:
        learn: Finds the dialect of a header with the first rows below it.
        learns_each_file: Whether a new file needs that even without a header.
    """

    def __init__(self, learn: Callable[[str], Dialect], learns_each_file: bool = False) -> None:
        self._learn, self._learns_each_file = learn, learns_each_file
        self._dialect: Dialect | None = None
        self._header: list[str] = []  # The dialect's own lines.
        self._line = 0  # How many of this file's have been read.
        self._head = ""  # Gathered for the next dialect.
        self._texts: list[str] = []  # The lines without data since the last with.

    def read(self, texts: Iterator[str | None]) -> Iterator[Recording | Flaw]:
        """Takes runs of whole lines, and None where a new file begins."""
        has_begun = False
        for text in texts:
            if text is None:
                if len(_DATA_ROW.findall(self._head)) > 1:
                    yield from self._begin()
                yield NEW_FILE
                self._line, self._head, self._texts = 0, "", []
                self._dialect = None if self._learns_each_file else self._dialect
                continue
            yield from self._take(text)
            has_begun = has_begun or self._dialect is not None
        while self._dialect is None and (not has_begun or len(_DATA_ROW.findall(self._head)) > 1):
            has_begun = True
            yield from self._begin()

    def _take(self, text: str) -> Iterator[Recording | Flaw]:
        """Halves the text until its parts are clean, which pandas reads, or small."""
        pending = [text]
        while pending:
            text = pending.pop()
            if self._dialect is None:
                pending += self._gather(text)
                if (
                    len(_DATA_ROW.findall(self._head)) >= FIRST_ROWS
                    or self._head.count("\n") > MAX_PREAMBLE_ROWS + FIRST_ROWS
                ):
                    yield from self._begin()
            elif (piece := self._quickly(self._dialect, text)) is not None:
                yield piece
            elif len(text) > body.PANDAS_FROM_BYTES and (middle := text.find("\n", len(text) // 2, -1) + 1):
                pending += [text[middle:], text[:middle]]
            else:
                yield from self._carefully(self._dialect, text)
                if self._dialect is None:  # It met another header, and left the rest in the head.
                    pending.append(self._head)
                    self._head = ""

    def _gather(self, text: str) -> list[str]:
        """Adds lines to the head up to `FIRST_ROWS`, and returns what is left over."""
        self._head += text
        for count, row in enumerate(_DATA_ROW.finditer(self._head), 1):
            if count == FIRST_ROWS:
                self._head, rest = self._head[: row.end()], self._head[row.end() :]
                return [rest]
        return []

    def _begin(self) -> Iterator[Recording | Flaw]:
        head, self._head, self._texts = self._head, "", []
        dialect = self._dialect = self._learn(head)
        *header, rows = head.split("\n", dialect.layout.sample[0][0] - 1)
        self._header, self._line = header, self._line + len(header)
        yield from self._carefully(dialect, rows)

    def _quickly(self, dialect: Dialect, text: str) -> Recording | None:
        if len(text) < body.PANDAS_FROM_BYTES or self._texts:
            return None
        data = text.encode(errors="replace")
        parsed = body.parse_quickly(dialect.layout, sheets.TextSource(data), 0, dialect.mark or ".")
        if parsed is None:
            return None
        self._line += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))  # Quicker than `count`.
        return dialect.recording(parsed)

    def _carefully(self, dialect: Dialect, text: str) -> Iterator[Recording | Flaw]:
        """Line by line. At another header it forgets the dialect, and leaves all from there on in the head."""
        table, lines = dialect.layout, collections.deque(text.split("\n")[:-1])
        rows: list[list[numerals.Cell]] = []
        while lines:
            line = lines.popleft()
            cells = _cells(line, table.sheet.separator)
            row = dialects.parse_row(table, dialect.mark, cells) if any(cells) else None
            is_data = row or _DATA_ROW.match(line + "\n")
            if rows and (not row or self._texts):
                yield dialect.recording(dialects.as_parsed(table, rows))
                rows = []
            if not is_data:
                self._texts.append(line)
                self._line += 1
                if len(self._texts) > MAX_PREAMBLE_ROWS:
                    yield from self._skipped_texts()
                continue
            if self._texts and (header := self._other_header(table)):
                if self._line > len(self._texts):
                    yield Flaw("header", f"row {self._line} is another header, which is used from there on")
                self._line -= len(header)
                self._dialect, self._head = None, "\n".join([*header, line, *lines, ""])
                return
            yield from self._skipped_texts()
            self._line += 1
            if not row:
                problem = body.shape_problem(table, cells) or "has a cell that is not a number"
                yield Flaw("torn row", f"row {self._line} {problem}, and is skipped")
                row = [np.nan] * len(table.numeric) + [""] * (table.clock is not None)
                if table.clock is not None:
                    continue
            rows.append(row)
        if rows:
            yield dialect.recording(dialects.as_parsed(table, rows))

    def _other_header(self, table: TableLayout) -> list[str]:
        """The rows of a header among the last lines of text, unless it is the known one or a torn piece of that."""
        separator, starts_file = table.sheet.separator, self._line == len(self._texts)
        names = {fold(word) for name in table.header.names for word in _WORD.findall(name)}

        def is_header_row(line: str) -> bool:
            cells = [cell for cell in _cells(line, separator) if cell]
            has_names = 2 * len(names & set(map(fold, _WORD.findall(line)))) > len(names) > 0
            is_full = len(cells) >= len(table.filled) - 1 and not any(map(numerals.is_number, cells))
            has_units = is_full and 2 * sum(units.is_known(str(cell).strip("()[]")) for cell in cells) > len(cells)
            # Between spaces, any remark has many cells.
            has_other_names = is_full and len(cells) == table.width and separator != sheets.WHITESPACE
            return (has_names or is_full) if starts_file else (has_names and is_full) or has_units or has_other_names

        rows = [line for line in self._texts if is_header_row(line)]
        if all(any(line.lstrip("\ufeff") in known for known in self._header) for line in rows):
            return []
        return self._texts if starts_file else rows

    def _skipped_texts(self) -> Iterator[Flaw]:
        texts, self._texts = self._texts, []
        lines = [(number, line) for number, line in enumerate(texts, self._line - len(texts) + 1) if _WORD.search(line)]
        if lines and self._line > len(texts):  # A new file's own header is no flaw.
            number, line = lines[0]
            if line.lstrip("\ufeff") in self._header:
                yield Flaw("header", f"row {number} repeats the header, and is skipped")
            else:
                yield Flaw("remark", f"row {number} is text, and is skipped: {line.strip()[:60]!r}")


def _cells(line: str, separator: str) -> list[numerals.Cell]:
    try:
        return [cell for _, cells in sheets.split_lines([line], separator) for cell in cells]
    except InputError:  # Such as a cell past the parser's limit.
        return [line]
