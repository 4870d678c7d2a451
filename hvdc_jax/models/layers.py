"""Layers that several models share. Activations are [batch, time, channel]."""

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
    spans = [slice(tap * dilation, tap * dilation + outputs) for tap in range(taps)]
    # Shift whichever side of the product is narrower.
    if filters < stride * channels:
        products = x.reshape(batch * blocks, -1) @ jnp.concatenate(list(kernel), axis=1)
        products = products.reshape(batch, blocks, taps, filters)
        return sum((products[:, span, tap] for tap, span in enumerate(spans)), jnp.zeros(()))
    patches = jnp.concatenate([x[:, span] for span in spans], axis=-1).reshape(batch * outputs, -1)
    return (patches @ kernel.reshape(-1, filters)).reshape(batch, outputs, filters)


def average_pool(x: jax.Array, size: int, padding: int = 0) -> jax.Array:
    """Means of disjoint runs of `size` samples. Padding counts as zeros, and a last partial run is dropped."""
    batch, length, channels = x.shape
    size = min(size, length + 2 * padding)
    outputs = (length + 2 * padding) // size
    x = jax.lax.pad(x, 0.0, [(0, 0, 0), (padding, outputs * size - length - padding, 0), (0, 0, 0)])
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
