"""Putting large objects aside, so that only one at a time is in memory."""

import contextlib
import functools
import os
import pickle
import tempfile
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

IN_MEMORY_BYTES = 16 * 2**20

Shelve: TypeAlias = Callable[[Any], Callable[[], Any]]


@contextlib.contextmanager
def shelf() -> Iterator[Shelve]:
    """Yields a function that stores an object in a private temporary file, and returns one that fetches it."""
    with tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES) as file:

        @functools.lru_cache(maxsize=1)
        def fetch(offset: int) -> Any:
            file.seek(offset)
            return pickle.load(file)

        def shelve(item: Any) -> Callable[[], Any]:
            offset = file.seek(0, os.SEEK_END)
            try:
                pickle.dump(item, file, pickle.HIGHEST_PROTOCOL)
                file.flush()
            except OSError as error:
                with contextlib.suppress(OSError):  # Closing tries to write the rest, and fails again.
                    file.close()
                remedy = "Make room there, or set TMPDIR to another folder."
                raise OSError(f"{tempfile.gettempdir()} cannot take a temporary file: {error}. {remedy}") from None
            return functools.partial(fetch, offset)

        yield shelve
