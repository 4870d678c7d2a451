"""Bytes as they arrive in a file or a pipe, and the whole lines of text in them."""

import codecs
import io
import itertools
import os
import queue
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from hvdc_jax.errors import require
from hvdc_jax.formats.text import sheets

MOST_AT_ONCE = 2**22  # Bytes.
_PIPE_BYTES, _READS_AHEAD = 2**18, 32
_KNOWN_BYTES = 2**12  # The last that were read. Where they are no longer in their place, the file is another.
_POLL_SECONDS = 0.005
_WAIT_SECONDS = 0.2  # On Windows, Ctrl-C does not end a wait that has no time limit.


def from_file(path: Path, wait: bool) -> Iterator[bytes | None]:
    """All that has come since the last time. With `wait` it never ends, and None says that a new file begins."""
    position, known = 0, b""
    for attempt in itertools.count():
        try:
            file = path.open("rb", buffering=0)
        except (FileNotFoundError, PermissionError):  # For a moment, while it is rotated.
            if not attempt:
                raise
            time.sleep(_POLL_SECONDS)
            continue
        with file:
            while True:
                is_replaced = wait and _is_replaced(path, file)  # Asked first, so that the old file is read to its end.
                file.seek(position - len(known))
                data = file.read(len(known) + MOST_AT_ONCE)
                if not data.startswith(known):
                    position, known = 0, b""
                    yield None
                elif new := data[len(known) :]:
                    position, known = position + len(new), data[-_KNOWN_BYTES:]
                    yield new
                elif not wait:
                    return
                elif is_replaced or os.name == "nt":  # Windows cannot rotate a file that is held open.
                    break
                else:
                    time.sleep(_POLL_SECONDS)
        time.sleep(_POLL_SECONDS)


def from_pipe(pipe: BinaryIO) -> Iterator[bytes]:
    """All that has come since the last time. The pipe is unbuffered, so that a read returns what there is."""
    arrived: queue.Queue[bytes | OSError] = queue.Queue(_READS_AHEAD)
    stop = threading.Event()

    def read() -> None:
        while not stop.is_set():
            try:
                data: bytes | OSError = pipe.read(_PIPE_BYTES) or b""
            except (OSError, ValueError) as error:  # The second is for a file that was closed.
                data = OSError(error)
            arrived.put(data)
            if isinstance(data, OSError) or not data:
                return

    threading.Thread(target=read, daemon=True).start()
    parts: list[bytes] = []
    try:
        while True:
            try:
                part = arrived.get(timeout=_WAIT_SECONDS)
            except queue.Empty:
                continue
            if isinstance(part, OSError):
                raise part
            parts.append(part)
            if not part or arrived.empty() or sum(map(len, parts)) >= MOST_AT_ONCE:
                yield b"".join(parts)
                parts = []
            if not part:
                return
    finally:
        stop.set()
        while not arrived.empty():  # Frees a reader that waits for room.
            arrived.get_nowait()


def whole_lines(arrivals: Iterator[bytes | None], encoding: str | None) -> Iterator[str | None]:
    """Text that ends with a line. None passes through, and the unfinished line before it is dropped."""
    decoder, rest = None, ""
    for data in arrivals:
        if data is None:
            decoder, rest = None, ""
            yield None
            continue
        if decoder is None:
            kind = codecs.getincrementaldecoder(sheets.find_encoding(data[: 2**16], encoding))
            decoder = io.IncrementalNewlineDecoder(kind("replace"), translate=True)
        # A writer that goes on at its old place in a truncated file leaves NULs before it.
        lines, end, rest = (rest + decoder.decode(data).replace("\0", "")).rpartition("\n")
        require(len(rest) < MOST_AT_ONCE, "it has no line ends. A stream must be text with a row a sample.")
        if end:
            yield lines + end
    if rest.strip():
        yield rest + "\n"


def _is_replaced(path: Path, file: BinaryIO) -> bool:
    """Whether the name is now another file's. The writer may go on with the old one until the new one has begun."""
    try:
        named = path.stat()
    except OSError:
        return False
    return named.st_size > 0 and not os.path.samestat(named, os.fstat(file.fileno()))
