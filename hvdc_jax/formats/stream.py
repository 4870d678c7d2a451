"""Reading a recording piece by piece as it arrives, in constant memory."""

import codecs
import dataclasses
import io
import itertools
import queue
import re
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from hvdc_jax.data.recording import Recording
from hvdc_jax.errors import InputError, require
from hvdc_jax.formats.read import read_recording
from hvdc_jax.formats.text import sheets
from hvdc_jax.formats.text.layout import MAX_PREAMBLE_ROWS

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".asc", ".prn")
FIRST_ROWS = 200  # The first piece always has so many, so that what is learned from it never depends on timing.
_OVERLAP = 12  # Rows that are parsed again with the next piece, which is thus always long enough to be understood.
_READ_BYTES, _READS_AHEAD, _MOST_AT_ONCE = 2**18, 32, 2**22
_POLL_SECONDS = 0.005
_ROW = re.compile(r"^.*\d.*\n", re.MULTILINE)


def text_pieces(
    file: io.RawIOBase, name: str, sample_rate: float | None = None, encoding: str | None = None, wait: bool = False
) -> Iterator[Recording]:
    """Delimited text as consecutive recordings on one time axis. With `wait`, the end of the file is not the end.

    The file is unbuffered, so that a read returns what has come, and holds no lock while it waits.
    Each piece goes through `read_recording` under the file's own header, so a stream may be spelt in every way
    that a file may.
    """
    texts = _whole_lines(_arrivals(file, wait), name, encoding)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder, "piece.csv")

        def parsed(text: str, skipped_lines: int = 0) -> Recording:
            scratch.write_bytes(text.encode())
            try:
                return dataclasses.replace(read_recording(scratch, sample_rate, "utf-8"), source=name)
            except InputError as error:
                message = re.sub(r"(?<=row )\d+", lambda row: str(int(row[0]) + skipped_lines), str(error))
                raise InputError(message.replace(str(scratch), name)) from None

        head, rest = _head(texts)
        piece = parsed(head)
        header = head[: [row.start() for row in _ROW.finditer(head)][-len(piece.time)]]
        body, skipped = head[len(header) :], 0
        yield piece
        for text in filter(_ROW.search, itertools.chain([rest], texts)):
            overlap = _last_rows(body)
            skipped += body.count("\n") - "".join(overlap).count("\n")
            body, end = "".join([*overlap, text]), piece.time[-1]
            whole = parsed(header + body, skipped)
            # Times that the file leaves to a sample rate, or gives by the clock, start again in each piece.
            whole = dataclasses.replace(whole, time=whole.time + (end - whole.time[len(overlap) - 1]))
            piece = whole.select(slice(len(overlap), None))
            yield piece


def _last_rows(text: str) -> list[str]:
    size = 2**12
    while len(rows := _ROW.findall(text[-size:])) <= _OVERLAP and size < len(text):
        size *= 8
    return rows[-_OVERLAP:]


def _head(texts: Iterator[str]) -> tuple[str, str]:
    """The text down to `FIRST_ROWS` rows that start with a number, and what came with it."""
    text = ""
    for more in texts:
        text += more
        for count, row in enumerate(re.finditer(r"^[^\w\n]*\d.*\n", text, re.MULTILINE), 1):
            if count == FIRST_ROWS:
                return text[: row.end()], text[row.end() :]
        if text.count("\n") > MAX_PREAMBLE_ROWS + FIRST_ROWS:
            break
    return text, ""


def _whole_lines(arrivals: Iterator[bytes], name: str, encoding: str | None) -> Iterator[str]:
    decoder, rest = None, ""
    for data in arrivals:
        if decoder is None:
            kind = codecs.getincrementaldecoder(sheets.find_encoding(data[: 2**16], Path(name), encoding))
            decoder = io.IncrementalNewlineDecoder(kind("replace"), translate=True)
        lines, end, rest = (rest + decoder.decode(data)).rpartition("\n")
        require(len(rest) < _MOST_AT_ONCE, f"{name}: it has no line ends. A stream must be text with a row a sample.")
        if end:
            yield lines + end
    if rest.strip():
        yield rest + "\n"


def _arrivals(file: io.RawIOBase, wait: bool) -> Iterator[bytes]:
    """All that has come since the last time: a row or two from a live source, and megabytes from a backlog."""
    arrived: queue.Queue[bytes | OSError] = queue.Queue(_READS_AHEAD)
    stop = threading.Event()

    def read() -> None:
        while not stop.is_set():
            try:
                data: bytes | OSError = file.read(_READ_BYTES) or b""
            except (OSError, ValueError) as error:  # The second is for a file that was closed.
                data = OSError(error)
            if data == b"" and wait:
                time.sleep(_POLL_SECONDS)
                continue
            arrived.put(data)
            if isinstance(data, OSError) or not data:
                return

    threading.Thread(target=read, daemon=True).start()
    try:
        parts: list[bytes] = []
        while part := arrived.get():
            if isinstance(part, OSError):
                raise part
            parts.append(part)
            if arrived.empty() or sum(map(len, parts)) >= _MOST_AT_ONCE:
                yield b"".join(parts)
                parts = []
        if parts:
            yield b"".join(parts)
    finally:
        stop.set()
        while not arrived.empty():  # Frees a reader that waits for room.
            arrived.get()
