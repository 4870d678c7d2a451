"""Scaled conjugate gradient (Moller, Neural Networks 6, 1993), for any pytree of parameters."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

Params = Any
_STALLED = 1e30  # Damping this large means that no step can lower the loss at this precision.


class Solution(NamedTuple):
    """The parameters reached, and the loss after each iteration (NaN once it has stopped)."""

    params: Params
    losses: jax.Array


class _State(NamedTuple):
    params: Params
    loss: jax.Array
    gradient: Params
    gradient_squared: jax.Array
    direction: Params
    damping: jax.Array  # Moller's lambda.
    iteration: jax.Array
    losses: jax.Array


@functools.partial(jax.jit, static_argnames=("loss", "iterations"))
def minimize(
    loss: Callable[[Params], jax.Array],
    params: Params,
    iterations: int,
    damping: float = 5e-7,
    tolerance: float = 1e-6,
) -> Solution:
    """Minimises `loss` for at most `iterations`, or until the gradient's norm is under `tolerance`.

    >>> round(float(minimize(lambda x: (x - 3.0) ** 2, 0.0, iterations=10).params), 4)
    3.0
    """
    if not iterations:
        return Solution(params, jnp.zeros(0))
    value, gradient = jax.value_and_grad(loss)(params)
    start = _State(
        params,
        value,
        gradient,
        _dot(gradient, gradient),
        jax.tree.map(jnp.negative, gradient),
        jnp.asarray(damping, value.dtype),
        jnp.int32(0),
        jnp.full(iterations, jnp.nan, value.dtype),
    )

    def unfinished(state: _State) -> jax.Array:
        return (
            (state.iteration < iterations)
            & (state.gradient_squared > tolerance**2)
            & (state.damping < _STALLED)
        )

    end = jax.lax.while_loop(unfinished, functools.partial(_step, loss), start)
    return Solution(end.params, end.losses)


def _step(loss: Callable[[Params], jax.Array], state: _State) -> _State:
    direction = state.direction
    length_squared = _dot(direction, direction)
    curvature = _second_derivative(loss, state.params, direction)
    # Where the damped curvature is not positive, raise the damping until it is.
    indefinite = curvature + state.damping * length_squared <= 0
    damping = jnp.where(indefinite, -2 * curvature / length_squared, state.damping)
    curvature += damping * length_squared

    descent = -_dot(direction, state.gradient)
    step = descent / curvature
    value, gradient = jax.value_and_grad(loss)(optax.tree.add_scale(state.params, step, direction))
    # The fall in loss, as a share of what the quadratic model promised.
    agreement = 2 * (state.loss - value) / (step * descent)
    gradient_squared = _dot(gradient, gradient)
    agreement = jnp.where(jnp.isfinite(agreement + gradient_squared), agreement, -1.0)
    accepted = agreement >= 0

    iteration = state.iteration + 1
    restart = iteration % min(optax.tree.size(direction), 2**31 - 1) == 0
    carry_over = jnp.where(restart, 0.0, (gradient_squared - _dot(gradient, state.gradient)) / descent)
    damping = jnp.where(agreement >= 0.75, damping / 4, damping)
    damping = jnp.where(agreement < 0.25, damping + curvature * (1 - agreement) / length_squared, damping)
    value = jnp.where(accepted, value, state.loss)
    return _State(
        optax.tree.add_scale(state.params, jnp.where(accepted, step, 0.0), direction),
        value,
        optax.tree.where(accepted, gradient, state.gradient),
        jnp.where(accepted, gradient_squared, state.gradient_squared),
        jax.tree.map(lambda p, g: jnp.where(accepted, carry_over * p - g, p), direction, gradient),
        damping,
        iteration,
        state.losses.at[state.iteration].set(value),
    )


def _second_derivative(loss: Callable[[Params], jax.Array], params: Params, direction: Params) -> jax.Array:
    """p'Hp, exactly. Moller's finite difference drowns in float32, and forward mode never forms Hp."""

    def slope(at: Params) -> jax.Array:
        return jax.jvp(loss, (at,), (direction,))[1]

    return jax.jvp(slope, (params,), (direction,))[1]


def _dot(a: Params, b: Params) -> jax.Array:
    return sum(jax.tree.leaves(jax.tree.map(lambda x, y: jnp.sum(x * y), a, b)))
