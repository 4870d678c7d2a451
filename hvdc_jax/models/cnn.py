"""The 1-D CNN of the MMC paper."""

import flax.linen as nn
import jax

from hvdc_jax.models.layers import Conv, Head, average_pool


class Cnn(nn.Module):
    """Convolution, leaky ReLU, average pooling and a dense layer: 5001 samples -> 554 -> 94."""

    classes: int = 0
    filters: int = 6
    kernel_size: int = 30
    stride: int = 9
    padding: int = 3
    leak: float = 0.01
    pool: int = 6

    @nn.compact
    def __call__(self, x: jax.Array, train: bool = False) -> jax.Array:
        padding = (self.padding, self.padding)
        x = Conv(self.filters, self.kernel_size, self.stride, padding=padding, name="conv")(x)
        x = nn.leaky_relu(x, self.leak)
        x = average_pool(x, self.pool, padding=self.pool - 1)  # The paper's 94 outputs need this padding.
        return Head(self.classes, name="head")(x)
