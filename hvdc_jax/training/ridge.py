"""Ridge regression that also predicts each example from the others.

With A the inverse of the penalised Gram matrix and a = A y, the residuals of a bundle B under a fit that leaves it out
are (A_BB)^-1 a_B. So one factorisation gives the leave-one-out predictions of every example, or bundle of examples.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy import linalg

FOLDS = 10
_LARGEST_GRAM = 2048  # With more examples, the features are the shorter side, and whole folds are left out.
_ROWS_AT_ONCE = 256


class Sample(NamedTuple):
    """What is known of the examples.

    Attributes:
        wanted: [example, output].
        weights: [example], with a mean of 1 over the real ones, and 0 for padding.
        bundles: [example] ids, equal where examples must be left out together. None if each is alone.
        folds: [example] numbers under `FOLDS`, equal within a bundle.
    """

    wanted: jax.Array
    weights: jax.Array
    bundles: jax.Array | None
    folds: jax.Array

    def error(self, predictions: jax.Array) -> jax.Array:
        """The weighted sum of squares; infinite if a factorisation failed."""
        total = self.weights @ jnp.sum((predictions - self.wanted) ** 2, axis=1)
        return jnp.where(jnp.isnan(total), jnp.inf, total)


class Solutions(NamedTuple):
    """A fit for each group of features.

    Attributes:
        kernels: [feature, output] for each.
        biases: [group, output].
        held_out: [group, example, output] predictions by fits that left the example's bundle out.
    """

    kernels: list[jax.Array]
    biases: jax.Array
    held_out: jax.Array


@jax.custom_batching.sequential_vmap  # See `algebra.eigh`.
def solve(groups: list[jax.Array], sample: Sample, penalties: jax.Array) -> Solutions:
    """Fits each group of [example, feature] values, at the penalty with the least held-out error.

    Penalties are relative to the mean squared length of an example. The bias is the coefficient of one more feature, 1.
    """
    root = jnp.sqrt(sample.weights)[:, None]
    mean = sample.weights @ sample.wanted / sample.weights.sum()
    y = root * (sample.wanted - mean)

    def best(solutions: jax.Array, residuals: jax.Array) -> tuple[jax.Array, jax.Array]:
        held_out = sample.wanted - jnp.where(root > 0, residuals / root, 0)
        chosen = jax.vmap(sample.error)(held_out).argmin()
        return solutions[chosen], held_out[chosen]

    if len(y) <= _LARGEST_GRAM:
        grams = jnp.stack([x @ x.T for x in groups])
        scales = 1 / jnp.maximum(jnp.diagonal(grams, 0, 1, 2) @ sample.weights / sample.weights.sum(), 1)
        grams = (scales[:, None, None] * grams + 1) * root * root.T
        duals, held_out = jax.lax.map(lambda gram: best(*_dual(gram, y, sample, penalties)), grams)
        kernels = [scales[k] * ((root * duals[k]).T @ x).T for k, x in enumerate(groups)]
        return Solutions(kernels, mean + root[:, 0] @ duals, held_out)

    fits = []
    for features in groups:
        step = -(-features.shape[1] // _LARGEST_GRAM)  # A share of the features keeps the cost linear.
        x = root * features[:, ::step]
        scale = jax.lax.rsqrt(jnp.maximum(jnp.sum(x**2) / sample.weights.sum(), 1))
        coefficients, held_out = best(*_primal(jnp.concatenate([scale * x, root], axis=1), y, sample, penalties))
        kernel = jnp.zeros((features.shape[1], y.shape[1])).at[::step].set(scale * coefficients[:-1])
        fits.append((kernel, mean + coefficients[-1], held_out))
    kernels, biases, held_outs = map(list, zip(*fits, strict=True))
    return Solutions(kernels, jnp.stack(biases), jnp.stack(held_outs))


def _dual(gram: jax.Array, y: jax.Array, sample: Sample, penalties: jax.Array) -> tuple[jax.Array, jax.Array]:
    """For each penalty, the dual coefficients and the leave-one-out residuals."""
    identity = jnp.eye(len(gram))

    def at(penalty: jax.Array) -> tuple[jax.Array, jax.Array]:
        root = linalg.solve_triangular(linalg.cholesky(gram + penalty * identity, lower=True), identity, lower=True)
        dual = root.T @ (root @ y)
        if sample.bundles is None:
            return dual, dual / jnp.sum(root**2, axis=0)[:, None]
        return dual, _solved(jnp.where(sample.bundles[:, None] == sample.bundles, root.T @ root, 0), dual)

    return jax.lax.map(at, penalties)


def _primal(x: jax.Array, y: jax.Array, sample: Sample, penalties: jax.Array) -> tuple[jax.Array, jax.Array]:
    """For each penalty, the coefficients and the residuals of cross-validation."""
    folds = jnp.where(sample.weights > 0, sample.folds, -1)

    def moments_of(fold: jax.Array) -> jax.Array:
        rows = jnp.nonzero(folds == fold, size=len(x) + _ROWS_AT_ONCE, fill_value=len(x))[0]

        def add(block: jax.Array, total: jax.Array) -> jax.Array:
            some = jax.lax.dynamic_slice_in_dim(rows, block * _ROWS_AT_ONCE, _ROWS_AT_ONCE)
            inputs, outputs = (jnp.take(part, some, axis=0, fill_value=0) for part in (x, y))
            return total + inputs.T @ jnp.concatenate([inputs, outputs], axis=1)

        blocks = -(-jnp.sum(folds == fold) // _ROWS_AT_ONCE)
        return jax.lax.fori_loop(0, blocks, add, jnp.zeros((x.shape[1], x.shape[1] + y.shape[1])))

    by_fold = jax.lax.map(moments_of, jnp.arange(FOLDS))
    total = by_fold.sum(axis=0)

    def at(penalty: jax.Array) -> tuple[jax.Array, jax.Array]:
        def fitted(moments: jax.Array) -> jax.Array:
            covariance, products = jnp.split(moments, [x.shape[1]], axis=1)
            return _solved(covariance + penalty * jnp.eye(len(covariance)), products)

        predictions = jnp.einsum("ef,kfo->eko", x, jax.lax.map(lambda own: fitted(total - own), by_fold))
        return fitted(total), y - predictions[jnp.arange(len(x)), sample.folds]

    return jax.lax.map(at, penalties)


def _solved(matrix: jax.Array, right: jax.Array) -> jax.Array:
    return linalg.cho_solve(linalg.cho_factor(matrix, lower=True), right)
