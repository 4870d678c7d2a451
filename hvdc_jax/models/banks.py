"""Banks of random kernels and of shapelets, whose outputs are pooled over time.

A bank applies kernels of nine taps, at one dilation, to one view of a record: the samples, their steps, or the size of
their steps. Most banks see their view smoothed to suit the dilation, so that a few hundred positions cover a long
record. The kernels follow ROCKET (Dempster, Petitjean and Webb, 2020). The shapelets are patches of training records,
and their output is the distance to the patch, as in the dilated shapelet transform (Guillaume et al., 2022).

What does not depend on the data is one fixed pseudo-random design, made with NumPy: on a CPU, each call of
`jax.random` would add half a second of compilation.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.trees import Tree

GOLDEN = 0.6180339887  # Its multiples fill the unit interval evenly, and lock to no period.
_TAPS = 9
_MOST_MIXED = 9  # Channels in one kernel.
_SAMPLES, _STEPS, _STEP_SIZES = range(3)
# The banks of kernels take these in turn: a view, and whether it is smoothed.
_KERNEL_VIEWS = ((_SAMPLES, False), (_STEPS, True), (_SAMPLES, True), (_STEP_SIZES, True))
_MOST_HALVINGS = 5  # Smoothing averages up to 2^5 samples.
_SEGMENTS = 4
_DRAWS = 4  # Patches of each example, from which shapelets and thresholds are drawn.
_FLAT = 1e-4  # A patch of scaled signals with less energy has no shape.
_RAMP = 0.01  # An output counts as above a threshold along a ramp of this many spreads, so rounding changes no count.
# Each of a kernel's three thresholds is the largest of so many of its outputs. Few places are near a shapelet.
_KERNEL_CONTESTS, _SHAPELET_CONTESTS = (1, 1, 1), (12, 4, 1)


class Layout(NamedTuple):
    """Where a family of banks reads a record.

    Attributes:
        places: [bank, position, tap] rows of `_views`.
        views: How many of the views it needs.
        halvings: Of the bandwidth, in its smoothest view.
        shapelets: Whether its kernels are shapelets.
    """

    places: np.ndarray
    views: int
    halvings: int
    shapelets: bool

    @classmethod
    def of(cls, length: int, banks: int, positions: int, shapelets: bool) -> "Layout":
        """Dilations are evenly spread in logarithm. Positions are jittered, since even steps could lock to the wave."""
        dilations = np.geomspace(1, max(0.95 * (length - 1) / (_TAPS - 1), 1), banks)
        views, smoothed = np.resize([(_SAMPLES, True)] if shapelets else _KERNEL_VIEWS, (banks, 2)).T
        halvings = np.log2(dilations / 2).round().clip(0, _MOST_HALVINGS).astype(int) * smoothed
        offsets = (dilations[:, None] * np.arange(_TAPS)).round().astype(int)
        steps = np.arange(_SEGMENTS * -(-min(positions, length) // _SEGMENTS))
        shares = (steps + steps * GOLDEN % 1) / len(steps)
        # Every other bank of a view reaches past the record's ends, where it reads zeros.
        is_padded = (np.arange(banks) // (2 if shapelets else len(_KERNEL_VIEWS)) % 2 == 1)[:, None]
        span = offsets[:, -1:]
        starts = np.where(is_padded, shares * length - span // 2, shares * np.maximum(length - span, 0))
        times = np.floor(starts).astype(int)[:, :, None] + offsets[:, None]
        first_rows = 1 + length * (halvings * (views.max() + 1) + views)
        places = np.where((times >= 0) & (times < length), first_rows[:, None, None] + times, 0)
        return cls(places.astype(np.int32), int(views.max()) + 1, int(halvings.max()), shapelets)


def draw(layout: Layout, count: int, examples: jax.Array, mixing: jax.Array | None) -> Tree:
    """`count` kernels for each bank, with thresholds from their outputs on [example, time, channel] inputs.

    Two kernels in three see the channels through the [channel, channel] `mixing`, if there is one.
    """
    rng, (banks, positions, _) = np.random.default_rng(int(layout.shapelets)), layout.places.shape
    picks = rng.integers(positions, size=(len(examples), banks, _DRAWS, 1))

    def some_patches(at: tuple[jax.Array, jax.Array]) -> jax.Array:
        return jax.vmap(functools.partial(_patches, layout, _views(layout, at[0])))(at[1], jnp.arange(banks))

    patches = jax.lax.map(some_patches, (examples, np.take_along_axis(layout.places[None], picks, axis=2)))
    patches = patches.swapaxes(0, 1).reshape(banks, len(examples) * _DRAWS, -1)
    design = _random_kernels(rng, banks, examples.shape[2], count)
    if layout.shapelets:
        # The output is then half the shapelet's energy, less half the squared distance over its channels.
        shapes = patches[:, rng.integers(patches.shape[1], size=count)].swapaxes(1, 2)
        kernels = shapes.reshape(banks, _TAPS + 1, -1, count).at[:, _TAPS].set(-0.5) * (design[:, :1] != 0)
    else:
        kernels = jnp.where(np.arange(count) % 3 == 0, design, design if mixing is None else mixing @ design)
    kernels = kernels.reshape(banks, -1, count)
    outputs = patches @ kernels
    sizes = _SHAPELET_CONTESTS if layout.shapelets else _KERNEL_CONTESTS
    rivals = np.stack([np.resize(rng.integers(outputs.shape[1], size=(n, count)), (max(sizes), count)) for n in sizes])
    thresholds = outputs[:, rivals, np.arange(count)].max(axis=2)
    return {"kernels": kernels, "thresholds": thresholds, "spreads": outputs.std(axis=1, keepdims=True) + 1e-6}


def pooled(layout: Layout, banks: Tree, signals: jax.Array) -> dict[str, jax.Array]:
    """[record, feature] arrays by group, from [record, time, channel] signals and what `draw` gave."""

    def of_record(record: jax.Array) -> dict[str, jax.Array]:
        views = _views(layout, record)

        def of_bank(at: Tree) -> dict[str, jax.Array]:
            places, number, bank = at
            return _sums(_patches(layout, views, places, number) @ bank["kernels"], bank, layout.shapelets)

        return jax.lax.map(of_bank, (layout.places, np.arange(len(layout.places), dtype=np.int32), banks))

    # On a CPU, one record and bank at a time stays in the cache.
    sums = jax.lax.map(of_record, signals, batch_size=None if jax.default_backend() == "cpu" else 32)
    positions, spreads = layout.places.shape[1], banks["spreads"]
    by_segment = sums["above"] / (_RAMP * spreads[:, None] * positions)  # [record, bank, threshold, segment, kernel]
    shares, excess = by_segment.sum(axis=3), sums["excess"].sum(axis=2, keepdims=True)
    peaks = sums["peak"]
    if layout.shapelets:
        shapes = banks["kernels"][:, : _TAPS * signals.shape[2]]
        peaks = jnp.sqrt(jnp.maximum(jnp.sum(shapes**2, axis=1, keepdims=True) / 2 - peaks, 0) + 1e-3 * spreads)
    groups = {
        # The roots even out the variance of a share near 0 or 1.
        "shares": jnp.sqrt(shares + 1e-3) - jnp.sqrt(jnp.maximum(1 - shares, 0) + 1e-3),
        "excess": excess / (spreads * positions * (shares[:, :, 1:2] + 0.01)),
        "peaks": peaks / jnp.sqrt(spreads) if layout.shapelets else peaks / spreads,
        "timing": by_segment[:, :, 0],
    }
    if not layout.shapelets:
        groups["ranges"] = jnp.log(peaks - sums["trough"] + _RAMP * spreads)
    return {name: group.reshape(len(signals), -1) for name, group in groups.items()}


def _random_kernels(rng: np.random.Generator, banks: int, channels: int, count: int) -> np.ndarray:
    """[bank, tap, channel, kernel]. Each mixes a few channels. Half give them all one shape, and most block DC."""
    weights, index = rng.standard_normal((banks, _TAPS, channels, count), np.float32), np.arange(count)
    signs = rng.standard_normal((banks, 1, channels, count), np.float32)
    weights = np.where(index % 2, weights, weights[:, :, :1] * signs)
    weights -= weights.mean(axis=1, keepdims=True) * (index % 8 >= 2)
    mixed = (min(channels, _MOST_MIXED) + 1) ** rng.random((banks, 1, 1, count))
    return weights * (rng.random(signs.shape).argsort(axis=2) < np.floor(mixed))


def _views(layout: Layout, record: jax.Array) -> jax.Array:
    """[row, channel]: a row of zeros, and then the views one after another, for each degree of smoothing."""
    steps = record - jnp.concatenate([record[:1], record[:-1]])
    stages = [jnp.stack([record, steps, jnp.sqrt(jnp.abs(steps) + 1e-4)][: layout.views])]
    for halving in range(layout.halvings):
        before, after = 2**halving // 2, -(-(2**halving) // 2)
        edges = [jnp.repeat(stages[-1][:, :1], before, 1), stages[-1], jnp.repeat(stages[-1][:, -1:], after, 1)]
        padded = jnp.concatenate([edge for edge in edges if edge.size], axis=1)  # ONNX Runtime fails on an empty one.
        # Without the barrier, the compiler works out every earlier stage again for each sample.
        stages.append(jax.lax.optimization_barrier((padded[:, : len(record)] + padded[:, -len(record) :]) / 2))
    return jnp.concatenate([jnp.zeros_like(record[:1]), *(stage.reshape(-1, record.shape[1]) for stage in stages)])


def _patches(layout: Layout, views: jax.Array, places: jax.Array, bank: jax.Array) -> jax.Array:
    """[position, tap x channel]. For shapelets a last tap holds the energy, and even banks see only the shape."""
    if not layout.shapelets:
        return views.at[places].get(mode="promise_in_bounds").reshape(len(places), -1)
    taps = views.at[places.T].get(mode="promise_in_bounds")
    centred = taps - taps.mean(axis=0)
    taps = jnp.where(bank % 2 == 0, centred * jax.lax.rsqrt(jnp.sum(centred**2, axis=0) + _FLAT), taps)
    return jnp.concatenate([taps, jnp.sum(taps**2, axis=0, keepdims=True)]).swapaxes(0, 1).reshape(len(places), -1)


def _sums(outputs: jax.Array, bank: Tree, shapelets: bool) -> dict[str, jax.Array]:
    """[..., kernel] reductions of [position, kernel] outputs. On a CPU, a product adds up faster than a sum does."""
    in_segment = np.float32(np.arange(len(outputs)) * _SEGMENTS // len(outputs) == np.arange(_SEGMENTS)[:, None])
    excesses = [outputs - threshold for threshold in bank["thresholds"]]
    return {
        "above": jnp.stack([in_segment @ jnp.clip(excess, 0, _RAMP * bank["spreads"]) for excess in excesses]),
        "excess": in_segment @ jnp.maximum(excesses[1], 0),
        "peak": outputs.max(axis=0, keepdims=True),
    } | ({} if shapelets else {"trough": outputs.min(axis=0, keepdims=True)})
