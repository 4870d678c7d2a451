"""Random dilated convolutions, pooled over time, under a linear layer: the default for users' own data.

The idea is ROCKET's (Dempster, Petitjean and Webb, Data Mining and Knowledge Discovery 34, 2020). Here each
kernel mixes a few channels with signed weights, so that sums and differences between phases are seen.
Nothing is padded and all is pooled, so the features do not depend on where on the wave a record starts.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.models.layers import Head

_TAPS = 9
_LEVELS = 3
_MOST_MIXED = 9
_GOLDEN = 0.6180339887


class Rocket(nn.Module):
    """Features of each kernel's output: its share of time above three levels, its RMS, range and crest factor.

    `init` draws the levels from its inputs. Those, the kernels and the scaling of the features are in the
    collection "constants"; only the last layer has parameters. Given a [channel, channel] `mixing`, `init`
    lets half of the kernels see the channels through it. Whitened channels show small differences between
    alike ones, which are the fault in some data and a nuisance in others.

    Attributes:
        dilations: How many, evenly spread in logarithm from 1 to nine tenths of the record.
        kernels: For each dilation.
        positions: The most places in a record where a kernel is applied.
    """

    classes: int = 0
    dilations: int = 16
    kernels: int = 128
    positions: int = 512

    @nn.compact
    def __call__(
        self, x: jax.Array, train: bool = False, features_only: bool = False, mixing: jax.Array | None = None
    ) -> jax.Array:
        taps = jnp.asarray(_tap_indices(x.shape[1], self.dilations, self.positions))
        shape = (self.dilations, _TAPS, x.shape[2], self.kernels)
        kernels = self.variable(
            "constants", "kernels", lambda: _draw_kernels(self.make_rng("params"), shape, mixing)
        ).value
        if kernels.shape != shape:  # Flax checks the shapes of parameters only.
            raise ValueError(f"the kernels have shape {kernels.shape}, not {shape}")
        thresholds = self.variable(
            "constants", "thresholds", lambda: _draw_levels(self.make_rng("params"), x, taps, kernels)
        ).value
        levels, spreads = thresholds["levels"], thresholds["spreads"]

        def of_record(record: jax.Array) -> jax.Array:
            return jax.lax.map(lambda at: _pooled(_respond(record, *at[:2]), *at[2:]), (taps, kernels, levels, spreads))

        # On a CPU, one record and dilation at a time stays in the cache.
        features = jax.lax.map(of_record, x, batch_size=None if jax.default_backend() == "cpu" else 32)
        features = features.reshape(len(x), -1)
        if features_only:
            return features
        centre = self.variable("constants", "centre", jnp.zeros, features.shape[1:]).value
        gain = self.variable("constants", "gain", jnp.ones, features.shape[1:]).value
        return Head(self.classes, nn.initializers.zeros, name="head")((features - centre) * gain)


def _tap_indices(length: int, dilations: int, positions: int) -> np.ndarray:
    """[dilation, position, tap] sample indices. Positions are jittered: even steps could lock to the wave."""
    steps = np.geomspace(1, max(0.9 * length / _TAPS, 1), dilations)
    offsets = np.minimum((steps[:, None] * np.arange(_TAPS)).round().astype(np.int32), length - 1)
    count = np.arange(min(positions, length))
    starts = (count + count * _GOLDEN % 1) / len(count) * (length - offsets[:, -1:])
    return starts.astype(np.int32)[:, :, None] + offsets[:, None]


def _draw_kernels(key: jax.Array, shape: tuple[int, int, int, int], mixing: jax.Array | None) -> jax.Array:
    """[dilation, tap, channel, kernel]. Half give all their channels one shape; three quarters block DC."""
    dilations, _, channels, kernels = shape
    keys = jax.random.split(key, 4)
    index = jnp.arange(kernels)
    weights = jax.random.normal(keys[0], shape)
    mix = jax.random.normal(keys[1], (dilations, 1, channels, kernels))
    weights = jnp.where(index % 2, weights, weights[:, :, :1] * mix)
    weights -= weights.mean(axis=1, keepdims=True) * (index % 8 >= 2)
    mixed = (min(channels, _MOST_MIXED) + 1) ** jax.random.uniform(keys[2], (dilations, 1, 1, kernels))
    ranks = jax.random.uniform(keys[3], mix.shape).argsort(axis=2)
    weights *= ranks < jnp.floor(mixed)
    return weights if mixing is None else jnp.where(index < kernels // 2, weights, mixing @ weights)


def _draw_levels(key: jax.Array, x: jax.Array, taps: jax.Array, kernels: jax.Array) -> dict[str, jax.Array]:
    """Each kernel's outputs at random places in the examples, and their spread."""
    dilations, _, channels, count = kernels.shape
    draws = 64
    keys = jax.random.split(key, 3)
    records = jax.random.randint(keys[0], (dilations, draws, 1), 0, len(x))
    places = jax.random.randint(keys[1], (dilations, draws, 1), 0, taps.shape[1])
    patches = x[records, jnp.take_along_axis(taps, places, axis=1)].reshape(dilations, draws, -1)
    outputs = patches @ kernels.reshape(dilations, _TAPS * channels, count)
    picks = jax.random.randint(keys[2], (dilations, _LEVELS, count), 0, draws)
    spreads = outputs.std(axis=1) + 1e-6
    # Off the drawn value by a hair, so that rounding does not decide whether an equal output is above it.
    return {
        "levels": jnp.take_along_axis(outputs, picks, axis=1) + 1e-3 * spreads[:, None],
        "spreads": spreads,
    }


def _respond(record: jax.Array, taps: jax.Array, kernels: jax.Array) -> jax.Array:
    return record[taps].reshape(len(taps), -1) @ kernels.reshape(-1, kernels.shape[-1])


def _pooled(y: jax.Array, levels: jax.Array, spread: jax.Array) -> jax.Array:
    """[feature, kernel] from [position, kernel] outputs."""
    floor = 0.01 * spread
    mean = y.mean(axis=0)
    variance = jnp.mean((y - mean) ** 2, axis=0) + floor**2
    log_range = jnp.log(y.max(axis=0) - y.min(axis=0) + floor)
    sizes = [jnp.log(variance + mean**2) / 2, log_range, log_range - jnp.log(variance) / 2]
    return jnp.stack([*(_share_above(y, level, spread / 4) for level in levels), *sizes])


@jax.custom_jvp
def _share_above(y: jax.Array, level: jax.Array, width: jax.Array) -> jax.Array:
    return jnp.mean(jnp.where(y > level, 1.0, 0.0), axis=0)


@_share_above.defjvp
def _smooth_share(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    """A count has no gradient, so the explanation of a verdict uses that of a step smoothed over `width`."""
    y, level, width = primals
    step = nn.sigmoid((y - level) / width)
    return _share_above(*primals), jnp.mean(step * (1 - step) / width * tangents[0], axis=0)
