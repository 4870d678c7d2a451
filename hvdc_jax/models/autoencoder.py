"""The stacked autoencoder of the MMC paper."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from hvdc_jax.models.layers import Head


def satlin(x: jax.Array) -> jax.Array:
    """MATLAB's saturating linear function: x, held between 0 and 1."""
    return jnp.where(x <= 0, 0.0, jnp.where(x >= 1, 1.0, x))


def small_uniform(key: jax.Array, shape: tuple[int, ...], dtype: jnp.dtype = jnp.float32) -> jax.Array:
    """Weights uniform in +-0.01."""
    return jax.random.uniform(key, shape, dtype, -0.01, 0.01)


def _affine(x: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
    return x @ kernel + bias


def _wide_gradients(inputs: tuple[jax.Array, ...], cotangent: jax.Array) -> tuple[jax.Array, ...]:
    """XLA's fast CPU product takes no transposed left side, so the small one is transposed beforehand."""
    x, kernel, _ = inputs
    return cotangent @ kernel.T, jax.lax.optimization_barrier(x.T) @ cotangent, jnp.ones(len(x)) @ cotangent


_wide_affine = jax.custom_vjp(_affine)
_wide_affine.defvjp(lambda *inputs: (_affine(*inputs), inputs), _wide_gradients)


class Autoencoder(nn.Module):
    """One layer in pretraining. It returns the code and the reconstruction.

    With `reverse_only`, gradients are faster and forward-mode derivatives are not defined.
    """

    hidden: int
    outputs: int

    @nn.compact
    def __call__(self, x: jax.Array, reverse_only: bool = False) -> tuple[jax.Array, jax.Array]:
        code = satlin(nn.Dense(self.hidden, kernel_init=small_uniform, name="encoder")(x))
        kernel = self.param("decoder_kernel", small_uniform, (self.hidden, self.outputs))
        bias = self.param("decoder_bias", nn.initializers.zeros, (self.outputs,))
        return code, nn.sigmoid((_wide_affine if reverse_only else _affine)(code, kernel, bias))


class StackedAutoencoder(nn.Module):
    """The encoders, stacked under a softmax layer."""

    classes: int = 0
    hidden: tuple[int, ...] = (250,)

    @nn.compact
    def __call__(self, x: jax.Array, train: bool = False) -> jax.Array:
        x = x.reshape(len(x), -1)
        for depth, width in enumerate(self.hidden):
            x = satlin(nn.Dense(width, kernel_init=small_uniform, name=f"encoder_{depth}")(x))
        return Head(self.classes, nn.initializers.zeros, name="head")(x)
