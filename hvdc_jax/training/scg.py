"""Scaled conjugate gradient (Moller, Neural Networks 6, 1993), for any pytree of parameters."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from hvdc_jax.trees import Tree

Loss = Callable[[Tree], jax.Array]
_STALLED = 1e30  # Damping this large means that no step can lower the loss at this precision.


class Solution(NamedTuple):
    """The parameters reached, and the loss after each iteration (NaN once it has stopped)."""

    params: Tree
    losses: jax.Array


class _State(NamedTuple):
    """The best point so far, and the step from it that is to be tried next."""

    params: Tree
    loss: jax.Array
    gradient: Tree
    gradient_squared: jax.Array
    direction: Tree
    curvature: jax.Array  # Along the direction, undamped.
    damping: jax.Array  # Moller's lambda.
    descent: jax.Array  # Moller's mu: minus the slope along the direction.
    length_squared: jax.Array
    step: jax.Array
    iteration: jax.Array
    losses: jax.Array


@functools.partial(jax.jit, static_argnames=("loss", "iterations", "reverse_loss"))
def minimize(
    loss: Loss,
    params: Tree,
    iterations: int,
    tolerance: float = 1e-6,
    damping: float = 5e-7,
    reverse_loss: Loss | None = None,
) -> Solution:
    """Minimises `loss` for at most `iterations`, or until the gradient's norm is under `tolerance`.

    Gradients are taken of `reverse_loss` if it is given: the same function, but free to use `custom_vjp`.

    >>> round(float(minimize(lambda x: (x - 3.0) ** 2, 0.0, iterations=10).params), 4)
    3.0
    """
    dtype = jnp.result_type(*jax.tree.leaves(params))
    zeros = optax.tree.zeros_like(params)
    zero, one, infinite, damped = (jnp.asarray(value, dtype) for value in (0, 1, jnp.inf, damping))
    # Iteration 0 is a step of length 0, which evaluates the start with the loop's own code.
    losses = jnp.full(iterations + 1, jnp.nan, dtype)
    state = _State(params, infinite, zeros, infinite, zeros, one, damped, one, one, zero, jnp.int32(0), losses)

    def moving(state: _State) -> jax.Array:
        return (state.gradient_squared > tolerance**2) & (state.damping < _STALLED)

    state = jax.lax.while_loop(
        lambda state: (state.iteration < iterations) & moving(state),
        functools.partial(_iterate, loss, reverse_loss or loss),
        state,
    )
    # The last step needs no derivatives, only the verdict on it.
    trial = optax.tree.add_scale(state.params, state.step, state.direction)
    value = jnp.where(moving(state), loss(trial), jnp.nan)
    losses = state.losses.at[-1].set(jnp.where(moving(state), jnp.fmin(value, state.loss), jnp.nan))
    return Solution(optax.tree.where(value <= state.loss, trial, state.params), losses[1:])


def _iterate(loss: Loss, reverse_loss: Loss, state: _State) -> _State:
    """Tries the pending step and plans the next. Both use one point, so XLA shares their forward pass."""
    trial = optax.tree.add_scale(state.params, state.step, state.direction)
    value, gradient = jax.value_and_grad(reverse_loss)(trial)
    gradient_squared = optax.tree.vdot(gradient, gradient)
    first = state.iteration == 0

    # The fall in loss, as a share of what the quadratic model promised.
    agreement = 2 * (state.loss - value) / (state.step * state.descent)
    agreement = jnp.where(jnp.isfinite(agreement + gradient_squared), agreement, -1.0)
    accepted = first | (agreement >= 0)
    raised = state.damping + (state.curvature / state.length_squared + state.damping) * (1 - agreement)
    damping = jnp.select(
        [first, agreement >= 0.75, agreement < 0.25],
        [state.damping, state.damping / 4, raised],
        state.damping,
    )

    restart = state.iteration % min(optax.tree.size(gradient), 2**31 - 1) == 0
    carry_over = (gradient_squared - optax.tree.vdot(gradient, state.gradient)) / state.descent
    carry_over = jnp.where(restart, 0.0, carry_over)
    direction = jax.tree.map(lambda p, g: jnp.where(accepted, carry_over * p - g, p), state.direction, gradient)
    curvature = jnp.where(accepted, _second_derivative(loss, trial, direction), state.curvature)
    descent = jnp.where(accepted, -optax.tree.vdot(direction, gradient), state.descent)
    length_squared = optax.tree.vdot(direction, direction)
    # Where the damped curvature is not positive, raise the damping until it is.
    damping = jnp.where(curvature + damping * length_squared < 0, -2 * curvature / length_squared, damping)
    value = jnp.where(accepted, value, state.loss)
    return _State(
        params=optax.tree.where(accepted, trial, state.params),
        loss=value,
        gradient=optax.tree.where(accepted, gradient, state.gradient),
        gradient_squared=jnp.where(accepted, gradient_squared, state.gradient_squared),
        direction=direction,
        curvature=curvature,
        damping=damping,
        descent=descent,
        length_squared=length_squared,
        step=descent / (curvature + damping * length_squared),
        iteration=state.iteration + 1,
        losses=state.losses.at[state.iteration].set(value),
    )


def _second_derivative(loss: Loss, params: Tree, direction: Tree) -> jax.Array:
    """p'Hp, exactly. Moller's finite difference drowns in float32, and forward mode never forms Hp."""

    def directional_derivative(at: Tree) -> jax.Array:
        return jax.jvp(loss, (at,), (direction,))[1]

    return jax.jvp(directional_derivative, (params,), (direction,))[1]
