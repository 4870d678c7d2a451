"""Layers that several models share. Activations are [batch, time, channel]."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp


def convolve(
    x: jax.Array, kernel: jax.Array, stride: int = 1, dilation: int = 1, padding: tuple[int, int] = (0, 0)
) -> jax.Array:
    """A 1-D convolution by a [tap, channel, filter] kernel, as matrix products.

    On a CPU this is several times faster than `lax.conv`, above all under `vmap`.
    """
    if stride > 1 and dilation > 1:
        kernel, dilation = jax.lax.pad(kernel, 0.0, [(0, 0, dilation - 1), (0, 0, 0), (0, 0, 0)]), 1
    batch, length, channels = x.shape
    size, _, filters = kernel.shape
    outputs = (length + sum(padding) - (size - 1) * dilation - 1) // stride + 1
    # Folding each `stride` samples into the channel axis leaves a convolution of stride 1 with few taps.
    taps = -(-size // stride)
    blocks = outputs + (taps - 1) * dilation
    x = jax.lax.pad(x, 0.0, [(0, 0, 0), (padding[0], blocks * stride - length - padding[0], 0), (0, 0, 0)])
    x = x.reshape(batch, blocks, stride * channels)
    kernel = jnp.pad(kernel, [(0, taps * stride - size), (0, 0), (0, 0)]).reshape(taps, -1, filters)
    # Shift whichever side of the product is narrower.
    if filters < stride * channels:
        products = x.reshape(batch * blocks, -1) @ jnp.concatenate(list(kernel), axis=1)
        return _add_shifted(products.reshape(batch, blocks, taps * filters), taps, dilation)
    patches = jnp.concatenate([x[:, tap * dilation : tap * dilation + outputs] for tap in range(taps)], axis=-1)
    return (patches.reshape(batch * outputs, -1) @ kernel.reshape(-1, filters)).reshape(batch, outputs, filters)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def _add_shifted(products: jax.Array, taps: int, dilation: int) -> jax.Array:
    """Adds the taps of [batch, time, tap x filter] products, each from its own later time."""
    outputs = products.shape[1] - (taps - 1) * dilation
    by_tap = products.reshape(*products.shape[:2], taps, -1)
    return functools.reduce(jnp.add, (by_tap[:, tap * dilation : tap * dilation + outputs, tap] for tap in range(taps)))


def _spread_back(taps: int, dilation: int, _: None, cotangent: jax.Array) -> tuple[jax.Array]:
    """Pads once and copies. Autodiff would pad for each tap and add, with a bounds check per element."""
    reach = (taps - 1) * dilation
    padded = jax.lax.optimization_barrier(jnp.pad(cotangent, [(0, 0), (reach, reach), (0, 0)]))
    starts = [reach - tap * dilation for tap in range(taps)]
    return (jnp.concatenate([padded[:, start : start + cotangent.shape[1] + reach] for start in starts], axis=-1),)


_add_shifted.defvjp(lambda *arguments: (_add_shifted(*arguments), None), _spread_back)


def average_pool(x: jax.Array, size: int, padding: int = 0) -> jax.Array:
    """Means of disjoint runs of `size` samples. Padding counts as zeros, and a last partial run is dropped."""
    batch, length, channels = x.shape
    size = min(size, length + 2 * padding)
    outputs = (length + 2 * padding) // size
    x = jax.lax.pad(x, 0.0, [(0, 0, 0), (padding, outputs * size - length - padding, 0), (0, 0, 0)])
    if channels < 8:  # Too few for a CPU's vector units, which a product fills.
        means = x.reshape(-1, size * channels) @ jnp.tile(jnp.eye(channels) / size, (size, 1))
        return means.reshape(batch, outputs, channels)
    return x.reshape(batch, outputs, size, channels).mean(axis=2)


class Conv(nn.Module):
    """`convolve` with a learned kernel and bias. Short inputs are padded until the kernel fits."""

    filters: int
    size: int
    stride: int = 1
    dilation: int = 1
    padding: tuple[int, int] = (0, 0)
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.param("kernel", nn.initializers.glorot_uniform(), (self.size, x.shape[-1], self.filters))
        before, after = self.padding
        after = max(after, (self.size - 1) * self.dilation + 1 - x.shape[1] - before)
        y = convolve(x, kernel, self.stride, self.dilation, (before, after))
        return y + self.param("bias", nn.initializers.zeros, (self.filters,)) if self.use_bias else y


class Head(nn.Module):
    """The last layer. It sows its input as "features", for plots of what a model has learned."""

    classes: int
    kernel_init: nn.initializers.Initializer = nn.initializers.glorot_uniform()

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = x.reshape(len(x), -1)
        self.sow("intermediates", "features", x)
        kernel = self.param("kernel", self.kernel_init, (x.shape[-1], self.classes))
        return x @ kernel + self.param("bias", nn.initializers.zeros, (self.classes,))
