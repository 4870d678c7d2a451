"""The fully connected baseline of the DC filter paper."""

import flax.linen as nn
import jax

from hvdc_jax.models.layers import Head


class FullyConnected(nn.Module):
    """ReLU layers on all of a window's samples."""

    classes: int = 0
    hidden: tuple[int, ...] = (128, 128)

    @nn.compact
    def __call__(self, x: jax.Array, train: bool = False) -> jax.Array:
        x = x.reshape(len(x), -1)
        for depth, width in enumerate(self.hidden):
            x = nn.relu(nn.Dense(width, name=f"dense_{depth}")(x))
        return Head(self.classes, name="head")(x)
