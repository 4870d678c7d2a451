"""The stand-alone softmax classifier of the MMC paper."""

import flax.linen as nn
import jax

from hvdc_jax.models.layers import Head


class Softmax(nn.Module):
    """One linear layer on all of a record's samples, started at zero."""

    classes: int = 0

    @nn.compact
    def __call__(self, x: jax.Array, train: bool = False) -> jax.Array:
        return Head(self.classes, nn.initializers.zeros, name="head")(x)
