"""Linear algebra that is safe inside a batch of fits, on every back end."""

import jax
import jax.numpy as jnp


def exact_product(a: jax.Array, b: jax.Array) -> jax.Array:
    """A matrix product in full float32, for ill-conditioned work. A GPU's default keeps only 10 bits."""
    return jnp.matmul(a, b, precision="highest")


@jax.custom_batching.sequential_vmap
def eigh(matrix: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Eigenvalues and vectors of a symmetric matrix, one matrix at a time even under `vmap`.

    jaxlib hands a batch to the CPU's thread pool and waits, which deadlocks when every thread of that pool
    is itself running a device.
    """
    values, vectors = jnp.linalg.eigh(matrix)
    return values, vectors


def whitener(covariance: jax.Array, noise: float) -> jax.Array:
    """The symmetric matrix that decorrelates channels. Directions with a variance under `noise` stay small."""
    variances, axes = eigh(covariance)
    return exact_product(axes / jnp.sqrt(jnp.maximum(variances, 0) + noise), axes.T)
