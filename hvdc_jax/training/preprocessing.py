"""What stands between raw signals and a network: averaging, windows, channel filters and scaling.

All that is fitted is fitted on one split's training rows, with static shapes, so that it runs under `vmap`.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.errors import require, unknown_name
from hvdc_jax.training.algebra import exact_product, whitener
from hvdc_jax.training.pieces import Pieces, Signals
from hvdc_jax.trees import Array

SCALINGS = ("standard", "raw", "centre", "channel_range", "sample_range")


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """Settings that every method has. Channels that are constant in training are always masked.

    Attributes:
        scaling: "standard" gives each channel mean 0 and variance 1. "raw" multiplies all channels by one
            power of ten, which leaves kA as they are, and "centre" first subtracts the mean record.
            "channel_range" maps each channel to [0, 1], and "sample_range" each sample of each channel.
        max_correlation: Of two channels whose |Pearson r| exceeds this, one is masked.
        window: The samples in a window. 0, or more than a record has, takes the whole record.
        windows_per_record: How many random windows each training record gives.
        decimation: Each run of this many samples is replaced by its mean. It suits smooth signals only.
        knee: If not 0, channels that are never negative in training, as RMS values are, are compressed
            before scaling: linearly up to this share of their largest value, logarithmically above. That
            turns ratios between them into differences.
        whitening: If not 0, the scaled channels are then decorrelated, which magnifies small differences
            between alike ones. This is the variance under which a difference is taken for noise.
    """

    scaling: str = "standard"
    max_correlation: float = 1.0
    window: int = 0
    windows_per_record: int = 5
    decimation: int = 1
    knee: float = 0.0
    whitening: float = 0.0

    def __post_init__(self) -> None:
        if self.scaling not in SCALINGS:
            raise unknown_name("scaling", self.scaling, SCALINGS)
        require(0 < self.max_correlation <= 1, "max_correlation must be above 0 and at most 1.")
        require(
            min(self.window, self.knee, self.whitening) >= 0,
            "window, knee and whitening must not be negative.",
        )
        require(
            min(self.windows_per_record, self.decimation) > 0,
            "windows_per_record and decimation must be positive.",
        )

    def decimate(self, signals: Array) -> Array:
        """Averages NumPy or JAX [record, time, channel] signals. Nothing is fitted, so all splits share the result."""
        records, samples, channels = signals.shape
        require(
            self.decimation <= samples,
            f"decimation is {self.decimation}, but records have {samples} samples.",
        )
        if self.decimation == 1:
            return signals
        runs = signals[:, : samples - samples % self.decimation].reshape(records, -1, self.decimation, channels)
        return runs.mean(axis=2)

    def length(self, samples: int) -> int:
        """The length of a network's input, for records that have `samples` once decimated."""
        return min(max(self.window // self.decimation, 1), samples) if self.window else samples

    def copies(self, samples: int) -> int:
        """The examples that each training record gives, if it has `samples` once decimated."""
        return self.windows_per_record if self.length(samples) < samples else 1


class Scaling(NamedTuple):
    """Compression by channel, an affine map by channel or by sample, and whitening. A gain of 0 masks."""

    offset: jax.Array | np.ndarray
    gain: jax.Array | np.ndarray
    knee: jax.Array | None = None
    mixing: jax.Array | None = None

    def __call__(self, signals: Array) -> Array:
        scaled = (_compress(signals, self.knee) - self.offset) * self.gain
        return cast(Array, scaled if self.mixing is None else scaled @ self.mixing)


class Examples(NamedTuple):
    """One fit's training examples, as indices into the data set. Entries past `size` repeat the first rows."""

    rows: jax.Array
    starts: jax.Array
    size: jax.Array
    scaling: Scaling


def cut(signals: Signals, rows: jax.Array, starts: jax.Array, length: int) -> jax.Array:
    """Gathers windows: [example, length, channel]."""
    if isinstance(signals, Pieces):
        return signals.cut(rows, starts, length)
    # On a CPU a loop copies each window whole, while a gather is fused into its users and indexed by element.
    at_once = None if jax.default_backend() == "cpu" else len(rows)
    return jax.lax.map(lambda at: _window(signals, at[0], at[1], length), (rows, starts), batch_size=at_once)


def fit(settings: Preprocessing, key: jax.Array, signals: Signals, rows: jax.Array, count: jax.Array) -> Examples:
    """Draws windows from the first `count` of the padded training `rows`, and fits the scaling to them."""
    samples = signals.shape[1]
    length, copies = settings.length(samples), settings.copies(samples)
    rows, count = jnp.repeat(rows, copies), count * copies
    starts = jax.random.randint(key, rows.shape, 0, samples - length + 1)
    raw = _Statistics.of(lambda index: _window(signals, rows[index], starts[index], length), count)
    keep = raw.span > 0
    knee = settings.knee * raw.high.max(0) * (raw.low.min(0) >= 0) if settings.knee else None
    seen = raw if knee is None else _Statistics.of(lambda index: _compress(raw.example(index), knee), count)
    if settings.max_correlation < 1:
        keep = drop_correlated(correlation(raw.moments(pairs=True)), keep, settings.max_correlation)
    if settings.scaling == "standard":
        offset, gain = seen.mean.mean(0), _reciprocal(seen.span * jnp.sqrt(seen.moments(pairs=False)))
    elif settings.scaling == "channel_range":
        offset, gain = seen.low.min(0), _reciprocal(seen.span)
    elif settings.scaling == "sample_range":
        offset, gain = seen.low, _reciprocal(seen.high - seen.low)
    else:
        # The power of ten that brings the signals' size nearest 1, so that A and kA train alike.
        size = jnp.sum(seen.peaks.mean(0) * keep) / keep.sum()
        gain = jnp.where(size > 0, 10.0 ** -jnp.round(jnp.log10(size)), 1.0)
        offset = seen.mean if settings.scaling == "centre" else jnp.zeros_like(seen.span)
    scaling = Scaling(offset, gain * keep, knee)
    if settings.whitening:
        scaled = _Statistics.of(lambda index: scaling(raw.example(index)), count)
        mixing = whitener(scaled.moments(pairs=True) * scaled.span * scaled.span[:, None], settings.whitening)
        scaling = Scaling(offset + scaled.mean.mean(0) * _reciprocal(scaling.gain), scaling.gain, knee, mixing)
    return Examples(rows, starts, count, scaling)


def correlation(covariance: jax.Array) -> jax.Array:
    """Pearson's r; 0 for a constant channel."""
    scale = _reciprocal(jnp.sqrt(jnp.diag(covariance)))
    return covariance * scale * scale[:, None]


def drop_correlated(r: jax.Array, keep: jax.Array, limit: float) -> jax.Array:
    """Unsets `keep` for one channel of each pair that is too alike.

    Channels with few such partners are kept first, which leaves the most; of equals, the earlier one.
    """
    keep = jnp.asarray(keep)
    alike = (jnp.abs(r) > limit) & ~jnp.eye(len(r), dtype=bool)

    def consider(kept: jax.Array, channel: jax.Array) -> tuple[jax.Array, None]:
        return kept.at[channel].set(keep[channel] & ~(alike[channel] & kept).any()), None

    return jax.lax.scan(consider, jnp.zeros_like(keep), jnp.argsort(alike.sum(1), stable=True))[0]


def kept_channels(gain: np.ndarray) -> np.ndarray:
    """[channel] flags from a scaling's gain: false where a channel is masked."""
    return np.count_nonzero(np.atleast_2d(gain), axis=0) > 0


def covering_starts(samples: int, length: int) -> np.ndarray:
    """The starts of the fewest evenly spaced windows that cover a record."""
    return np.linspace(0, samples - length, -(-samples // length)).round().astype(int)


class _Statistics(NamedTuple):
    """[time, channel] extremes and mean of the examples. They are read one at a time, so nothing is copied."""

    example: Callable[[jax.Array], jax.Array]
    examples: jax.Array
    low: jax.Array
    high: jax.Array
    mean: jax.Array

    @classmethod
    def of(cls, example: Callable[[jax.Array], jax.Array], count: jax.Array) -> "_Statistics":
        first = example(jnp.int32(0))

        def add(index: jax.Array, so_far: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
            x = example(index)
            # Summing differences from one example keeps the precision of a small ripple on a large level.
            return jnp.minimum(so_far[0], x), jnp.maximum(so_far[1], x), so_far[2] + (x - first)

        low, high, total = jax.lax.fori_loop(0, count, add, (first, first, jnp.zeros_like(first)))
        return cls(example, count, low, high, first + total / count)

    @property
    def span(self) -> jax.Array:
        return self.high.max(0) - self.low.min(0)

    @property
    def peaks(self) -> jax.Array:
        return jnp.maximum(-self.low, self.high)

    def moments(self, pairs: bool) -> jax.Array:
        """The channels' covariances, or only their variances, in units of `span`."""
        centre, scale = self.mean.mean(0), _reciprocal(self.span)

        def add(index: jax.Array, total: jax.Array) -> jax.Array:
            x = (self.example(index) - centre) * scale
            return total + (exact_product(x.T, x) if pairs else jnp.sum(x * x, 0))

        total = jax.lax.fori_loop(0, self.examples, add, jnp.zeros(scale.shape * (1 + pairs)))
        return total / self.examples / len(self.mean)


def _window(signals: Signals, row: jax.Array, start: jax.Array, length: int) -> jax.Array:
    if isinstance(signals, Pieces):
        return signals.cut(row, start, length)
    return jax.lax.dynamic_slice(signals, (row, start, 0), (1, length, signals.shape[2]))[0]


def _compress(signals: Array, knee: jax.Array | None) -> Array:
    """For NumPy or JAX arrays. A channel whose `knee` is 0 stays as it is."""
    if knee is None:
        return signals
    numerics = np if isinstance(signals, np.ndarray) else jnp
    compressed = numerics.log(1 + abs(signals) / numerics.where(knee > 0, knee, 1))
    return numerics.where(knee > 0, numerics.copysign(compressed, signals), signals)


def _reciprocal(x: jax.Array | np.ndarray) -> jax.Array:
    return jnp.where(x > 0, 1 / x, 0.0)
