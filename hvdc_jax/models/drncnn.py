"""The dilated, normalised, residual CNN of the DC filter paper, with its four switches."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from hvdc_jax.models.layers import Conv, Head, average_pool


class Drncnn(nn.Module):
    """Convolution blocks that each halve the length, a mean over time, and two dense layers.

    The switches are the paper's A `residual`, B `batch_norm`, C `dilated` and D `prelu`.
    """

    classes: int = 0
    residual: bool = True
    batch_norm: bool = True
    dilated: bool = True
    prelu: bool = True
    widths: tuple[int, ...] = (32, 32, 64, 64)
    kernel_size: int = 3
    dense: int = 128

    @nn.compact
    def __call__(self, x: jax.Array, train: bool = False) -> jax.Array:
        for depth, width in enumerate(self.widths):
            reach = (self.kernel_size - 1) * self._dilation(depth)
            padding = (reach // 2, reach - reach // 2)
            y = Conv(
                width,
                self.kernel_size,
                1,
                self._dilation(depth),
                padding,
                not self.batch_norm,
                name=f"conv_{depth}",
            )(x)
            if self.batch_norm:
                y = nn.BatchNorm(not train, momentum=0.9, use_fast_variance=False, name=f"norm_{depth}")(y)
            if self.residual:
                y += x if x.shape[-1] == width else Conv(width, 1, use_bias=False, name=f"skip_{depth}")(x)
            x = average_pool(self._activate(y, f"slope_{depth}"), 2)
        self.sow("intermediates", "feature_map", x)
        x = self._activate(nn.Dense(self.dense, name="dense")(x.mean(axis=1)), "slope_dense")
        return Head(self.classes, name="head")(x)

    @property
    def receptive_field(self) -> int:
        """The input samples that one position of the last feature map depends on."""
        field = jump = 1
        for depth in range(len(self.widths)):
            field += ((self.kernel_size - 1) * self._dilation(depth) + 1) * jump  # The 1 is the pooling's.
            jump *= 2
        return field

    def _dilation(self, depth: int) -> int:
        return 2**depth if self.dilated else 1

    def _activate(self, x: jax.Array, name: str) -> jax.Array:
        if not self.prelu:
            return nn.relu(x)
        return jnp.where(x > 0, x, x * self.param(name, nn.initializers.constant(0.25), (x.shape[-1],)))
