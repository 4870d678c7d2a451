"""Signals that stay on the host, or in their file, while a compiled fit asks for one batch of them at a time.

The fit sees the values that it would see on the device, so the size of the memory changes no result.
"""

import dataclasses
import functools
import weakref

import jax
import numpy as np

from hvdc_jax.data import blocks


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, eq=False)
class Pieces:
    """Stands in for the decimated [record, time, channel] signals of `Task.signals`."""

    source: weakref.ref[np.ndarray]  # Weak, since caches of compiled programs outlive the data set.
    shape: tuple[int, ...]
    decimation: int

    def cut(self, rows: jax.Array, starts: jax.Array, length: int) -> jax.Array:
        """Windows: [*rows.shape, length, channel]."""
        result = jax.ShapeDtypeStruct((*rows.shape, length, self.shape[2]), np.float32)
        return jax.pure_callback(
            functools.partial(self._read, length), result, rows, starts, vmap_method="broadcast_all"
        )

    def __len__(self) -> int:
        return self.shape[0]

    def _read(self, length: int, rows: jax.Array, starts: jax.Array) -> np.ndarray:
        signals, step = self.source(), self.decimation
        assert signals is not None
        windows = np.empty((*rows.shape, length, self.shape[2]), np.float32)
        firsts = step * np.asarray(starts).clip(0, self.shape[1] - length)  # As `dynamic_slice` does.
        for window, row, first in zip(
            windows.reshape(-1, *windows.shape[-2:]), np.asarray(rows).flat, firsts.flat, strict=True
        ):
            samples = signals[row, first : first + step * length]
            window[:] = samples if step == 1 else samples.reshape(length, step, -1).mean(axis=1)
            blocks.release(signals)  # Each time, since the system may map megabytes around what is read.
        return windows


Signals = jax.Array | Pieces
