"""A small recurrent network that judges one sub-module, or one arm, a cycle at a time.

Every sub-module goes through the same weights, so it serves a valve of any size. It reads each frame of a cycle by
itself and pools them, so the point on the wave at which a cycle starts does not matter.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

CLASSES = ("sound", "T1", "T2", "bypass")
_SPANS = (1.0, 2.5, 5.0, 10.0)  # Cycles, of the moving averages that it remembers.


class Memory(NamedTuple):
    cycles: jax.Array  # [...]: seen so far.
    averages: jax.Array  # [..., span, width]


class ValveNet(nn.Module):
    frame_width: int = 24
    width: int = 32
    head_width: int = 64

    def start(self, shape: tuple[int, ...]) -> Memory:
        """Before the first cycle."""
        return Memory(jnp.zeros(shape), jnp.zeros((*shape, len(_SPANS), self.width)))

    @nn.compact
    def __call__(self, memory: Memory, features: jax.Array) -> tuple[Memory, jax.Array]:
        """The memory after a cycle's [frame, ..., feature] values, and the [..., class] logits."""
        x = nn.relu(nn.Dense(self.frame_width, name="frame_1")(features))
        x = nn.relu(nn.Dense(self.frame_width, name="frame_2")(x))
        pooled = jnp.concatenate([x.mean(axis=0), x.max(axis=0)], axis=-1)
        cycle = nn.tanh(nn.Dense(self.width, name="cycle")(pooled))
        cycles = memory.cycles + 1
        rates = 1 / jnp.minimum(cycles[..., None], jnp.array(_SPANS))
        averages = memory.averages + rates[..., None] * (cycle[..., None, :] - memory.averages)
        x = jnp.concatenate([averages.reshape(*cycles.shape, -1), rates[..., -1:]], axis=-1)
        x = nn.relu(nn.Dense(self.head_width, name="head")(x))
        return Memory(cycles, averages), nn.Dense(len(CLASSES), name="logits")(x)
