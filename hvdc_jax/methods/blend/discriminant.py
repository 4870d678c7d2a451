"""Linear discriminant analysis, which finds classes that differ by small ratios between widely varying levels."""

import jax
import jax.numpy as jnp

from hvdc_jax.models.blend import class_logits
from hvdc_jax.training.algebra import eigh
from hvdc_jax.training.ridge import FOLDS, Sample
from hvdc_jax.trees import Tree

_SHRINKAGES = (1e-5, 1e-3, 0.03, 0.3)  # Added to the eigenvalues of the within-class correlation matrix.
_LEAST_VARIANCE = 1e-6  # Within a class, as a share of a feature's whole variance.
_FAR = 1e6


def fit(points: jax.Array, noise: jax.Array, sample: Sample) -> tuple[Tree, jax.Array]:
    """The discriminant at the shrinkage with the least cross-validated error, and its held-out logits.

    The [example, feature] points are standardised. `noise` is a variance for each feature, which counts as scatter.
    """

    def without(fold: jax.Array) -> tuple[Tree, jax.Array]:
        members = sample.wanted * ((sample.weights > 0) & (sample.folds != fold))[:, None]
        sizes = members.sum(axis=0)[:, None]
        means = members.T @ points / jnp.maximum(sizes, 1)
        residuals = members.sum(axis=1, keepdims=True) * points - members @ means
        scatter = residuals.T @ residuals / jnp.maximum(sizes.sum() - len(sizes), 1)
        scatter += jnp.diag(noise + _LEAST_VARIANCE)
        gain = jax.lax.rsqrt(jnp.diag(scatter))
        values, axes = eigh(scatter * gain * gain[:, None])

        def shrunk(shrinkage: jax.Array) -> tuple[Tree, jax.Array]:
            # Unlike the axes, the symmetric root does not depend on the signs that a solver gives them.
            whitener = gain[:, None] * (axes * jax.lax.rsqrt(jnp.maximum(values, 0) + shrinkage)) @ axes.T
            fitted = {"whitener": whitener, "means": jnp.where(sizes > 0, means @ whitener, _FAR)}
            return fitted, class_logits(points, fitted)

        return jax.lax.map(shrunk, jnp.array(_SHRINKAGES))

    fitted, logits = jax.lax.map(without, jnp.arange(FOLDS + 1))  # The last leaves nothing out.
    held_out = logits[sample.folds, :, jnp.arange(len(points))].swapaxes(0, 1)
    best = jax.vmap(sample.error)(jax.nn.softmax(held_out)).argmin()
    return jax.tree.map(lambda part: part[-1, best], fitted), held_out[best]
