"""What stands between raw signals and a network: windows, channel filters and scaling.

All of it is fitted on one split's training rows, with static shapes, so that it runs under `vmap`.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.errors import require, unknown_name

SCALINGS = ("standard", "raw", "centre", "channel_range", "sample_range")


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """Settings that every method has. Channels that are constant in training are always masked.

    Attributes:
        scaling: "standard" gives each channel mean 0 and variance 1. "raw" only multiplies all by one power
            of ten, which leaves kA as they are, and "centre" first subtracts the mean record.
            "channel_range" maps each channel to [0, 1], and "sample_range" each sample of each channel.
        max_correlation: A channel is masked if its |Pearson r| with an earlier kept one exceeds this.
        window: The samples in a window. 0, or more than a record has, takes the whole record.
        windows_per_record: How many random windows each training record gives.
    """

    scaling: str = "standard"
    max_correlation: float = 1.0
    window: int = 0
    windows_per_record: int = 5

    def __post_init__(self) -> None:
        if self.scaling not in SCALINGS:
            raise unknown_name("scaling", self.scaling, SCALINGS)
        require(0 < self.max_correlation <= 1, "max_correlation must be above 0 and at most 1.")
        require(
            self.window >= 0 and self.windows_per_record > 0,
            "window and windows_per_record must be positive.",
        )

    def length(self, samples: int) -> int:
        """The length of a network's input, for records of `samples`."""
        return min(self.window or samples, samples)

    def copies(self, samples: int) -> int:
        """The examples that each training record gives."""
        return self.windows_per_record if self.length(samples) < samples else 1


class Scaling(NamedTuple):
    """An affine map, by channel or by sample and channel. A gain of 0 masks."""

    offset: jax.Array
    gain: jax.Array

    def __call__(self, signals: Any) -> Any:
        return (signals - self.offset) * self.gain


class Examples(NamedTuple):
    """One fit's training examples, as indices into the data set. Entries past `count` repeat the first rows."""

    rows: jax.Array
    starts: jax.Array
    count: jax.Array
    scaling: Scaling


def cut(signals: jax.Array, rows: jax.Array, starts: jax.Array, length: int) -> jax.Array:
    """Gathers raw windows: [example, length, channel]."""
    # On a CPU a loop copies each window whole, while a gather is fused into its users and indexed by element.
    at_once = None if jax.default_backend() == "cpu" else len(rows)
    return jax.lax.map(lambda at: _window(signals, at[0], at[1], length), (rows, starts), batch_size=at_once)


def fit(
    settings: Preprocessing, key: jax.Array, signals: jax.Array, rows: jax.Array, count: jax.Array
) -> Examples:
    """Draws windows from the first `count` of the padded training `rows`, and fits the scaling to them."""
    samples = signals.shape[1]
    length, copies = settings.length(samples), settings.copies(samples)
    rows, count = jnp.repeat(rows, copies), count * copies
    starts = jax.random.randint(key, rows.shape, 0, samples - length + 1)

    def fold(update: Callable[[Any, jax.Array], Any], initial: Any) -> Any:
        # One example at a time: no copy of the data, and no test row is ever read.
        return jax.lax.fori_loop(
            0, count, lambda i, total: update(total, _window(signals, rows[i], starts[i], length)), initial
        )

    first = _window(signals, rows[0], starts[0], length)
    # Summing differences from one example keeps the precision of a small ripple on a large level.
    low, high, total = fold(
        lambda so_far, x: (jnp.minimum(so_far[0], x), jnp.maximum(so_far[1], x), so_far[2] + (x - first)),
        (first, first, jnp.zeros_like(first)),
    )
    mean = first + total / count
    span = high.max(0) - low.min(0)
    keep = span > 0

    def correlate(pairs: bool) -> jax.Array:
        def add(total: jax.Array, x: jax.Array) -> jax.Array:
            x = (x - mean.mean(0)) * _reciprocal(span)
            return total + (jnp.matmul(x.T, x, precision="highest") if pairs else jnp.sum(x * x, 0))

        return fold(add, jnp.zeros(span.shape * (1 + pairs))) / count / length

    if settings.max_correlation < 1:
        keep = drop_correlated(correlation(correlate(pairs=True)), keep, settings.max_correlation)
    if settings.scaling == "standard":
        offset, gain = mean.mean(0), _reciprocal(span * jnp.sqrt(correlate(pairs=False)))
    elif settings.scaling in ("raw", "centre"):
        offset, gain = (
            mean if settings.scaling == "centre" else jnp.zeros_like(span),
            _decade_gain(low, high, keep),
        )
    elif settings.scaling == "channel_range":
        offset, gain = low.min(0), _reciprocal(span)
    else:
        offset, gain = low, _reciprocal(high - low)
    return Examples(rows, starts, count, Scaling(offset, gain * keep))


def correlation(covariance: jax.Array) -> jax.Array:
    """Pearson's r; 0 for a constant channel."""
    scale = _reciprocal(jnp.sqrt(jnp.diag(covariance)))
    return covariance * scale * scale[:, None]


def drop_correlated(r: jax.Array, keep: jax.Array, limit: float) -> jax.Array:
    """Goes through the channels in order, and unsets `keep` for each one too like an earlier kept one."""
    alike = jnp.tril(jnp.abs(r) > limit, -1)
    return jax.lax.fori_loop(
        0, len(keep), lambda k, keep: keep.at[k].set(keep[k] & ~(alike[k] & keep).any()), keep
    )


def covering_starts(samples: int, length: int) -> np.ndarray:
    """The starts of the fewest evenly spaced windows that cover a record."""
    return np.linspace(0, samples - length, -(-samples // length)).round().astype(int)


def _window(signals: jax.Array, row: jax.Array, start: jax.Array, length: int) -> jax.Array:
    return jax.lax.dynamic_slice(signals, (row, start, 0), (1, length, signals.shape[2]))[0]


def _decade_gain(low: jax.Array, high: jax.Array, keep: jax.Array) -> jax.Array:
    """The power of ten that brings the signals' size nearest 1, so that A and kA train alike."""
    size = jnp.sum(jnp.maximum(-low, high).mean(0) * keep) / keep.sum()
    return jnp.where(size > 0, 10.0 ** -jnp.round(jnp.log10(size)), 1.0)


def _reciprocal(x: jax.Array) -> jax.Array:
    return jnp.where(x > 0, 1 / x, 0.0)
