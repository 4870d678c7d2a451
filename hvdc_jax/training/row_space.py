"""Training a wide first layer in the span of the training rows.

With n examples X of d > n features, every gradient of the layer's kernel lies in the span of X's rows.
Factor X X' = U S^2 U'. Then Q = X' U / S is an orthonormal basis of that span, and the same layer with the
n-row kernel Q' W, fed the coordinates X Q = U S, gives the same outputs. SCG does not depend on the basis,
so it takes the same path as dense training.
"""

import threading
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from hvdc_jax.training.algebra import exact_product
from hvdc_jax.training.method import Method
from hvdc_jax.training.preprocessing import Examples
from hvdc_jax.training.task import Task

_CUTOFF = 1e-11  # Eigenvalues under this share of the largest are the rounding of float32 data.
_LARGEST_GRAM = 4000  # Past this many examples, factoring costs more than training densely.
_BLOCK = 2**20  # Values converted to float64 at a time.


class Basis(NamedTuple):
    """U S and U / S, both [example, example], with zeros for padding and for dropped directions."""

    coordinates: jax.Array
    dual: jax.Array


class Design(NamedTuple):
    """A full-batch problem: the scaled examples as rows, and the basis if the rows are the shorter side."""

    matrix: jax.Array
    labels: jax.Array
    weights: jax.Array
    basis: Basis | None

    @classmethod
    def of(cls, task: Task) -> "Design":
        basis: Basis | None = task.prepared
        used = slice(None if basis is None else len(basis.dual))
        inputs = task.inputs(used)
        return cls(inputs.reshape(len(inputs), -1), task.labels(used), task.weights()[used], basis)

    @property
    def inputs(self) -> jax.Array:
        """What to feed the first layer."""
        return self.matrix if self.basis is None else self.basis.coordinates

    def reduce(self, kernel: jax.Array) -> jax.Array:
        """The part of a [feature, unit] kernel that the examples see, as a kernel for `inputs`."""
        return kernel if self.basis is None else exact_product(self.basis.dual.T, exact_product(self.matrix, kernel))

    def expand(self, kernel: jax.Array) -> jax.Array:
        """A kernel for `inputs` as a [feature, unit] kernel."""
        return kernel if self.basis is None else exact_product(exact_product(self.basis.dual, kernel).T, self.matrix).T


def prepare(method: Method, signals: np.ndarray) -> Callable[[Examples, int], Basis | None]:
    """The function that factors one fit's Gram matrix, on the host and in float64."""
    records, samples, channels = signals.shape
    length, scaling = method.preprocessing.length(samples), method.preprocessing.scaling
    # Centring commutes with the Gram product, so one matrix of all records serves every split.
    # An entry depends on its two records alone, and a split reads those of its training rows only.
    linear = scaling in ("raw", "centre") and not (method.preprocessing.knee or method.preprocessing.whitening)
    shareable = linear and length == samples and records < min(samples * channels, 2 * _LARGEST_GRAM)
    shared: dict[bytes, np.ndarray] = {}
    lock = threading.Lock()

    def gram_of(examples: Examples) -> np.ndarray:
        rows, starts = (np.asarray(part[: examples.size]) for part in (examples.rows, examples.starts))
        offset, gain = (np.broadcast_to(part, (length, channels)) for part in examples.scaling[:2])
        if not shareable:
            windows = np.lib.stride_tricks.sliding_window_view(signals, length, axis=1).swapaxes(2, 3)

            def scaled(span: slice) -> np.ndarray:
                return examples.scaling._replace(offset=offset[span], gain=gain[span])(windows[rows, starts, span])

            return _gram(scaled, len(rows), gain.shape)
        kept = gain[0] > 0
        with lock:
            if kept.tobytes() not in shared:
                shared.clear()
                shared[kept.tobytes()] = _gram(lambda span: signals[:, span] * kept, records, gain.shape)
            gram = shared[kept.tobytes()][np.ix_(rows, rows)]
        if scaling == "centre":
            gram = gram - gram.mean(0) - gram.mean(1)[:, None] + gram.mean()
        return gram * float(gain.max()) ** 2

    def basis_of(examples: Examples, capacity: int) -> Basis | None:
        if capacity >= min(length * channels, _LARGEST_GRAM):
            return None
        values, vectors = np.linalg.eigh(gram_of(examples))
        kept = values > max(_CUTOFF * values[-1], 0)
        singular = np.sqrt(np.where(kept, values, 1))
        parts = (vectors * (kept * singular), vectors * (kept / singular))
        return jax.tree.map(lambda part: np.pad(part.astype(np.float32), (0, capacity - len(part))), Basis(*parts))

    return basis_of


def _gram(block: Callable[[slice], np.ndarray], rows: int, shape: tuple[int, ...]) -> np.ndarray:
    """X X', summed over spans of time so that X is never whole in float64."""
    gram = np.zeros((rows, rows))
    step = max(_BLOCK // (rows * shape[1]), 256 // shape[1], 1)
    for start in range(0, shape[0], step):
        part = block(slice(start, start + step)).reshape(rows, -1).astype(np.float64)
        gram += part @ part.T
    return gram
