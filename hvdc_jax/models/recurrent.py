"""The recurrent baselines of the DC filter paper."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from hvdc_jax.models.layers import Head


class Recurrent(nn.Module):
    """A tanh RNN or, if `gated`, an LSTM. Its mean state over time feeds two dense layers.

    Written out, and not with `nn.RNN`, so that the inputs of all steps go through one product.
    """

    classes: int = 0
    gated: bool = False
    hidden: int = 64
    dense: int = 128

    @nn.compact
    def __call__(self, x: jax.Array, train: bool = False) -> jax.Array:
        width = self.hidden * (4 if self.gated else 1)
        drive = nn.Dense(width, name="input")(x.swapaxes(0, 1))
        feedback = self.param("feedback", nn.initializers.orthogonal(), (self.hidden, width))

        def step(state: tuple[jax.Array, jax.Array], drive: jax.Array) -> tuple[tuple[jax.Array, jax.Array], jax.Array]:
            output, cell = state
            total = drive + output @ feedback
            if self.gated:
                enter, forget, candidate, leave = jnp.split(total, 4, axis=-1)
                cell = nn.sigmoid(forget + 1) * cell + nn.sigmoid(enter) * jnp.tanh(candidate)
                output = nn.sigmoid(leave) * jnp.tanh(cell)
            else:
                output = jnp.tanh(total)
            return (output, cell), output

        zeros = jnp.zeros((len(x), self.hidden))
        outputs = jax.lax.scan(step, (zeros, zeros), drive)[1]
        return Head(self.classes, name="head")(nn.relu(nn.Dense(self.dense, name="dense")(outputs.mean(axis=0))))
