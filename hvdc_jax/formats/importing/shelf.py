"""Putting large objects aside, so that only one at a time is in memory."""

import contextlib
import functools
import os
import pickle
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, TypeVar, cast

IN_MEMORY_BYTES = 16 * 2**20

Item = TypeVar("Item")


class Shelf:
    """Objects in a private temporary file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._fetch = functools.lru_cache(maxsize=1)(self._load)

    def put(self, item: Item) -> Callable[[], Item]:
        """Stores an object, and returns the function that fetches it."""
        offset = self._file.seek(0, os.SEEK_END)
        try:
            pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        except OSError as error:
            with contextlib.suppress(OSError):  # Closing tries to write the rest, and fails again.
                self._file.close()
            remedy = "Make room there, or set TMPDIR to another folder."
            raise OSError(f"{tempfile.gettempdir()} cannot take a temporary file: {error}. {remedy}") from None
        return lambda: cast(Item, self._fetch(offset))

    def _load(self, offset: int) -> object:
        self._file.seek(offset)
        return pickle.load(self._file)


@contextlib.contextmanager
def temporary_shelf() -> Iterator[Shelf]:
    """A shelf that lasts as long as the context."""
    with tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES) as file:
        yield Shelf(file)
