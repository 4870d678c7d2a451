"""Fitting `Blend` by stacked regression (Breiman, Machine Learning 24, 1996)."""

import dataclasses
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.errors import require
from hvdc_jax.methods.blend import discriminant
from hvdc_jax.models.banks import GOLDEN
from hvdc_jax.models.blend import PROJECTED, SUMMARIES, UNITS, WIDE, Blend, encode, joined, mixed
from hvdc_jax.training import ridge
from hvdc_jax.training.algebra import whitener
from hvdc_jax.training.task import Task, ValidatedFit
from hvdc_jax.trees import Tree, Variables

_INIT_EXAMPLES = 32
_AT_ONCE = 8  # Examples whose features are computed together. As many are probed with noise.
_CHANNEL_WHITENING = 0.03
_FEATURE_WHITENING = {"levels": 0.003, "ratios": 3.0}  # The variance under which a direction is not magnified.
_LEAST_DEVIATION = 1e-4  # A feature that varies less is constant but for rounding.
_PRIOR_EXAMPLES = 10.0  # The weights start from equal ones for the groups of many features, worth so many examples.
_SWEEPS = 300
_SHARPNESSES = np.geomspace(2, 32, 13, dtype=np.float32)


@dataclasses.dataclass(frozen=True)
class Stacking:
    """Settings of the fit.

    Attributes:
        balanced: Whether each class weighs the same, whatever its size.
        noise: Features are played down if white noise of this share of a channel's AC part changes them.
        penalties: Each group's candidates, relative to the mean square of its features.
    """

    balanced: bool = True
    noise: float = 0.01
    penalties: tuple[float, ...] = (0.002, 0.05, 1.0)

    def __post_init__(self) -> None:
        require(self.penalties and min(self.penalties) > 0, "penalties must be positive, and at least one.")
        require(self.noise >= 0, "noise must not be negative.")


def fit(task: Task[Blend, Stacking], key: jax.Array) -> ValidatedFit:
    """Computes the features once, fits each group of them, and weighs the fits by their held-out predictions."""
    banks = _drawn_banks(task, key)
    table, noise, widths = _features(task, banks, key)
    weights, bundles = task.weights(task.settings.balanced), task.bundles_of_examples()
    sample = ridge.Sample(task.wanted(), weights * task.examples.size, bundles, _folds(task, bundles))
    constants = {**banks["constants"], "encoder": _encoder(table, noise, weights, widths)}
    encoded, points = encode(table, constants["encoder"])
    edges = np.cumsum([widths[name] for name in WIDE] + [UNITS] * (len(PROJECTED) - 1))
    kernels, biases, held_out = ridge.solve(jnp.split(encoded, edges, 1), sample, jnp.array(task.settings.penalties))
    shares = stacking_weights(held_out, sample, (np.arange(len(held_out)) < len(WIDE)) / len(WIDE))
    outputs = jnp.tensordot(shares, held_out, 1)
    error = sample.error(outputs)
    if task.network.classes > 1:
        scatter = (noise * constants["encoder"]["gain"] ** 2)[-points.shape[1] :]
        constants["discriminant"], logits = discriminant.fit(points, scatter, sample)
        sharpness, constants["discriminant"]["log_odds"] = _mixture(outputs, jax.nn.softmax(logits), sample)
        shares, outputs = sharpness * shares, mixed(sharpness * outputs, logits, constants["discriminant"]["log_odds"])
        error = sample.error(jnp.exp(outputs))
    head = {"kernel": jnp.concatenate([shares[k] * part for k, part in enumerate(kernels)]), "bias": shares @ biases}
    return ValidatedFit({"constants": constants, "params": {"head": head}}, error[None] / task.examples.size, outputs)


def _mixture(scores: jax.Array, rival: jax.Array, sample: ridge.Sample) -> tuple[jax.Array, jax.Array]:
    """The factor that makes logits of the ridge scores, and the log-odds of the discriminant beside them.

    Each has the least squared error. Ridge scores are far flatter than probabilities, and as they are would be outvoted
    by a discriminant that is wrong more often.
    """
    candidates = jax.nn.softmax(_SHARPNESSES[:, None, None] * scores)
    best = jax.vmap(sample.error)(candidates).argmin()
    gap, missing = rival - candidates[best], sample.wanted - candidates[best]
    share = sample.weights @ jnp.sum(gap * missing, axis=1) / (sample.weights @ jnp.sum(gap**2, axis=1) + 1)
    return jnp.asarray(_SHARPNESSES)[best], jax.scipy.special.logit(jnp.clip(share, 1e-6, 0.999))[None]


def stacking_weights(held_out: jax.Array, sample: ridge.Sample, prior: np.ndarray) -> jax.Array:
    """Weights for [fit, example, output] predictions: non-negative least squares, drawn to `prior`, with sum 1."""
    mean = sample.weights @ sample.wanted / sample.weights.sum()
    root = jnp.sqrt(sample.weights)[:, None]
    columns, wanted = (root * (held_out - mean)).reshape(len(held_out), -1), (root * (sample.wanted - mean)).ravel()
    pull = _PRIOR_EXAMPLES * jax.vmap(sample.error)(held_out).min() / sample.weights.sum() + 1e-6
    matrix, right = columns @ columns.T + pull * jnp.eye(len(prior)), columns @ wanted + pull * prior

    def descend(step: jax.Array, weights: jax.Array) -> jax.Array:
        k = step % len(prior)
        return weights.at[k].set(jnp.maximum(weights[k] + (right[k] - matrix[k] @ weights) / matrix[k, k], 0))

    weights = jax.lax.fori_loop(0, _SWEEPS * len(prior), descend, jnp.asarray(prior, jnp.float32)) + 1e-6 * prior
    return weights / weights.sum()


def _drawn_banks(task: Task[Blend, Stacking], key: jax.Array) -> Variables:
    """From examples that are spread evenly over the training rows, from a random one on."""
    count = task.examples.size
    first = (jax.random.key_data(key)[0] >> 1).astype(jnp.int32) % count
    shown = task.inputs((first + (np.arange(_INIT_EXAMPLES) * GOLDEN % 1 * count).astype(jnp.int32)) % count)
    centred = (shown - shown.mean(axis=(0, 1))).reshape(-1, shown.shape[2])
    mixing = whitener(centred.T @ centred / len(centred), _CHANNEL_WHITENING) if shown.shape[2] > 1 else None
    return dict(task.network.init(key, shown, features_only=True, mixing=mixing))


def _features(
    task: Task[Blend, Stacking], banks: Variables, key: jax.Array
) -> tuple[jax.Array, jax.Array, dict[str, int]]:
    """The [example, feature] table, the variance that noise gives each feature, and the width of each group.

    Standardising alone would magnify features that measure nothing but the noise floor, and a noisier recorder would
    then swamp the rest. So a last block holds noisy copies of some examples.
    """
    count, capacity = task.examples.size, len(task.examples.rows)
    blocks, probes = -(-count // _AT_ONCE), jnp.arange(_AT_ONCE) * count // _AT_ONCE
    noise = task.settings.noise * jax.random.normal(key, (task.length, task.signals.shape[2]))

    @jax.jit
    def describe(block: jax.Array) -> dict[str, jax.Array]:
        raw = task.raw(jnp.where(block < blocks, (block * _AT_ONCE + jnp.arange(_AT_ONCE)) % count, probes))
        raw = jax.lax.cond(block < blocks, lambda: raw, lambda: raw + raw.std(axis=1, keepdims=True) * noise)
        return cast(dict, task.network.apply(banks, task.examples.scaling(raw), features_only=True))

    widths = {name: group.shape[1] for name, group in describe.eval_shape(blocks).items()}
    empty = jnp.zeros((-(-capacity // _AT_ONCE) + 1, _AT_ONCE, sum(widths.values())))
    by_block = jax.lax.fori_loop(0, blocks + 1, lambda block, rows: rows.at[block].set(joined(describe(block))), empty)
    table = by_block.reshape(-1, by_block.shape[2])[:capacity]
    return table, jnp.mean((by_block[blocks] - table[probes]) ** 2, axis=0), widths


def _encoder(table: jax.Array, noise: jax.Array, weights: jax.Array, widths: dict[str, int]) -> Tree:
    """The constants of `encode`. Each projected group whitens its own summaries, and gives its units variance 1."""
    centre = weights @ table
    variance = weights @ (table - centre) ** 2
    gain = jnp.where(variance > _LEAST_DEVIATION**2, jax.lax.rsqrt(variance + noise), 0.0)
    kinds = np.repeat(SUMMARIES, [widths[name] for name in SUMMARIES])
    points = ((table - centre) * gain)[:, -len(kinds) :]

    def projection(group: Tree) -> jax.Array:
        is_member, floor, draws = group
        covariance = (weights * points.T) @ points * is_member * is_member[:, None]
        mixing = is_member[:, None] * whitener(covariance, floor)
        return mixing @ draws * jax.lax.rsqrt(jnp.sum(mixing * (covariance @ mixing)) + 1e-6)

    draws = np.random.default_rng(0).standard_normal((len(PROJECTED), 1 + len(kinds), UNITS), np.float32)
    members = np.array([np.isin(kinds, own) for own in PROJECTED.values()], np.float32)
    floors = np.array([_FEATURE_WHITENING[name] for name in PROJECTED], np.float32)
    projections = jax.lax.map(projection, (members, floors, draws[:, 1:]))
    return {"centre": centre, "gain": gain, "projection": jnp.hstack(list(projections)), "offset": draws[:, 0].ravel()}


def _folds(task: Task, bundles: jax.Array | None) -> jax.Array:
    """[example] fold numbers. The bundles are dealt out class by class, so no fold takes all of one."""
    examples = jnp.arange(len(task.examples.rows))
    ids = examples if bundles is None else bundles
    is_real, classes = examples < task.examples.size, task.wanted().argmax(axis=1)
    last = len(examples) + len(task.targets)  # Above every id and class.
    class_of_bundle = jnp.full(last, last).at[ids].min(jnp.where(is_real, classes, last))
    return jnp.argsort(jnp.argsort(class_of_bundle))[ids] % ridge.FOLDS
