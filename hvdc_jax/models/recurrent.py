"""The recurrent baselines of the DC filter paper."""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from hvdc_jax.models.layers import Head

Pair = tuple[jax.Array, jax.Array]
Cell = Callable[[jax.Array, jax.Array], Pair]  # (summed input, memory) -> (output, memory)


class Recurrent(nn.Module):
    """A tanh RNN or, if `gated`, an LSTM. Its mean output over time feeds two dense layers."""

    classes: int = 0
    gated: bool = False
    hidden: int = 64
    dense: int = 128

    @nn.compact
    def __call__(self, x: jax.Array, train: bool = False) -> jax.Array:
        width = self.hidden * (4 if self.gated else 1)
        steps = jnp.concatenate([x.swapaxes(0, 1), jnp.ones((x.shape[1], len(x), 1))], axis=-1)
        kernel = self.param("input_kernel", nn.initializers.lecun_normal(), (x.shape[-1], width))
        bias = self.param("input_bias", nn.initializers.zeros, (width,))
        feedback = self.param("feedback", nn.initializers.orthogonal(), (self.hidden, width))
        weights = jnp.concatenate([feedback, kernel, bias[None]])
        mean = mean_output(lstm_cell if self.gated else tanh_cell, steps, weights)
        return Head(self.classes, name="head")(nn.relu(nn.Dense(self.dense, name="dense")(mean)))


def tanh_cell(total: jax.Array, memory: jax.Array) -> Pair:
    return jnp.tanh(total), memory


def lstm_cell(total: jax.Array, memory: jax.Array) -> Pair:
    enter, forget, candidate, leave = jnp.split(total, 4, axis=-1)
    memory = _sigmoid(forget + 1) * memory + _sigmoid(enter) * jnp.tanh(candidate)
    return _sigmoid(leave) * jnp.tanh(memory), memory


def _sigmoid(x: jax.Array) -> jax.Array:
    return 0.5 * jnp.tanh(0.5 * x) + 0.5


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def mean_output(cell: Cell, steps: jax.Array, weights: jax.Array) -> jax.Array:
    """Runs a cell over [time, batch, input] steps. `weights` act on the last output, then on the step.

    Its gradient is written out because autodiff would store every gate of every step, which takes longer
    than working them out again.
    """
    return _forward(cell, steps, weights)[0]


def _forward(cell: Cell, steps: jax.Array, weights: jax.Array) -> tuple[jax.Array, tuple]:
    def forward_step(state: tuple, step: jax.Array) -> tuple[tuple, tuple]:
        output, memory, total = state
        inputs = jnp.concatenate([output, step], axis=-1)
        summed = inputs @ weights
        output, new_memory = cell(summed, memory)
        return (output, new_memory, total + output), (inputs, summed, memory)

    zeros = jnp.zeros((steps.shape[1], len(weights) - steps.shape[2]))
    (_, _, total), history = jax.lax.scan(forward_step, (zeros, zeros, zeros), steps)
    return total / len(steps), (history, weights)


def _backward(cell: Cell, saved: tuple, cotangent: jax.Array) -> Pair:
    history, weights = saved
    hidden, share = cotangent.shape[-1], cotangent / len(history[0])
    feedback = weights[:hidden].T

    def backward_step(gradients: tuple, at: tuple) -> tuple[tuple, jax.Array]:
        (of_output, of_memory, of_weights), (inputs, summed, memory) = gradients, at
        of_summed, of_memory = jax.vjp(cell, summed, memory)[1]((of_output + share, of_memory))
        # Summed here, while the step is in the cache. XLA's fast product takes no transposed left side.
        of_weights += jax.lax.optimization_barrier(inputs.T) @ of_summed
        return (of_summed @ feedback, of_memory, of_weights), of_summed @ weights[hidden:].T

    zeros = jnp.zeros_like(cotangent)
    (_, _, of_weights), of_steps = jax.lax.scan(
        backward_step, (zeros, zeros, jnp.zeros_like(weights)), history, reverse=True
    )
    return of_steps, of_weights


mean_output.defvjp(_forward, _backward)
