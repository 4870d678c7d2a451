"""Going through [record, time, channel] signals a block at a time, so that they may lie in a file too big to load."""

import math
import mmap
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from hvdc_jax import runtime
from hvdc_jax.files import PathLike

_BLOCK_BYTES = 2**23
_ALIGNMENT = 64  # JAX's CPU devices share an array that starts at such an address, and otherwise copy it each.


class _FileMap(mmap.mmap):
    """Marks our read-only maps. Dropping the pages of another could lose its owner's changes."""


def mapped(path: PathLike, offset: int, shape: tuple[int, ...]) -> np.ndarray:
    """A read-only float32 array whose values stay in the file until they are used."""
    with Path(path).open("rb") as file:
        return np.ndarray(shape, np.float32, _FileMap(file.fileno(), 0, access=mmap.ACCESS_READ), offset)


def release(signals: np.ndarray) -> None:
    """Hands back what has been read of mapped signals. Where that call is lacking, the system does it when short."""
    owner: object = signals
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, _FileMap) and hasattr(mmap, "MADV_DONTNEED"):
        owner.madvise(mmap.MADV_DONTNEED)


def each(signals: np.ndarray, rows: np.ndarray | None = None) -> Iterator[tuple[slice, np.ndarray]]:
    """Yields all records, or those at `rows`, in blocks, each with its place among them."""
    count = len(signals if rows is None else rows)
    size = 1 << max(_BLOCK_BYTES // max(signals[:1].nbytes, 1), 1).bit_length() - 1  # `Model` pads to a power of two.
    for first in range(0, max(count, 1), size):
        span = slice(first, min(first + size, count))
        yield span, signals[span if rows is None else rows[span]]
        release(signals)


def gather(
    signals: np.ndarray, rows: np.ndarray | None = None, change: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> np.ndarray:
    """A float32 copy in memory of all records, or those at `rows`, with `change` applied block by block."""
    shape = (len(signals if rows is None else rows), *change(signals[:1]).shape[1:])
    size = 4 * math.prod(shape)
    runtime.require_memory(size, f"Holding {shape[0]} records", "Use fewer or shorter ones.")
    room = np.empty(size + _ALIGNMENT, np.uint8)
    result = room[-room.ctypes.data % _ALIGNMENT :][:size].view(np.float32).reshape(shape)
    for span, block in each(signals, rows):
        result[span] = change(block)
    return result
