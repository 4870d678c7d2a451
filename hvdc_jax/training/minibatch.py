"""The minibatch fit that most methods share."""

import dataclasses
from collections.abc import Callable
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from hvdc_jax.errors import require, unknown_name
from hvdc_jax.settings import tidy_searchable
from hvdc_jax.training.task import Fit, Network, Task, example_losses
from hvdc_jax.trees import Tree, Variables

_OPTIMIZERS = ("adam", "sgd")
_SETTLED_STEPS = 300  # After so many, batch statistics have forgotten their start.
_WARM_UP = 5  # Per cent of the steps.
_HARDNESS_RANGE = (1e-3, 1.0)  # Of the losses that steer `focus`. A few mislabelled examples must not take over.


@dataclasses.dataclass(frozen=True)
class Minibatch:
    """Settings of minibatch training. Those in `SEARCHABLE` may list several values; a fit then sees one, traced.

    Attributes:
        epochs: Passes over the training examples.
        batch_size: Examples in a step. An epoch's last batch is filled up from its first.
        optimizer: "adam", whose rate warms up and then decays along a cosine, or "sgd" at a constant rate.
        learning_rate: The peak rate.
        momentum: SGD's momentum, or Adam's first-moment decay.
        l2: The factor of the penalty 1/2 sum W^2 on kernels.
        balanced: Whether each class weighs the same, whatever its size.
    """

    SEARCHABLE: ClassVar[tuple[str, ...]] = ("learning_rate", "l2")

    epochs: int = 30
    batch_size: int = 32
    optimizer: str = "adam"
    learning_rate: float = 3e-3
    momentum: float = 0.9
    l2: float = 0.0
    balanced: bool = False

    def __post_init__(self) -> None:
        tidy_searchable(self)
        if self.optimizer not in _OPTIMIZERS:
            raise unknown_name("optimizer", self.optimizer, _OPTIMIZERS)
        for name in ("epochs", "batch_size", "learning_rate"):
            require(np.min(getattr(self, name)) > 0, f"{name} must be positive, not {getattr(self, name)}.")
        require(0 <= self.momentum < 1 and np.min(self.l2) >= 0, "momentum must lie in [0, 1), and l2 not be negative.")


# (task, the network with its variables bound, a batch of example indices, key) -> a loss per example
Objective = Callable[[Task, Network, jax.Array, jax.Array], jax.Array]


def classification(task: Task, network: nn.Module, batch: jax.Array, key: jax.Array) -> jax.Array:
    """The cross-entropy of the labels, or the squared error of numbers."""
    return example_losses(network(task.inputs(batch), train=True), task.labels(batch))


def fit(
    task: Task,
    key: jax.Array,
    objective: Objective[Network] = classification,
    steps: jax.Array | None = None,
    focus: float = 0.0,
) -> Fit:
    """Trains `task.network`. The count of steps is traced, so one program serves every test proportion.

    An epoch has `steps` batches, by default as many as cover the examples once. The share `focus`
    of its examples is drawn by their recent losses, which spends the time on the hard ones.
    """
    settings: Minibatch = task.settings
    count, capacity = task.examples.size, len(task.examples.rows)
    steps = -(-count // settings.batch_size) if steps is None else steps
    init_key, order_key, dropout_key = jax.random.split(key, 3)
    # Not batched: an initialiser may call LAPACK, as the orthogonal one does. See `algebra.eigh`.
    initialise = jax.custom_batching.sequential_vmap(lambda key, x: task.network.init(key, x, train=False))
    state = dict(initialise(init_key, task.inputs(slice(1))))
    params = state.pop("params")
    optimizer = _optimizer(settings, steps * settings.epochs)
    weights = task.weights(settings.balanced) * count / settings.batch_size
    is_real = jnp.arange(capacity) < count

    def loss(params: Tree, state: Variables, batch: jax.Array, key: jax.Array) -> tuple[jax.Array, Tree]:
        network = task.network.bind({"params": params, **state}, mutable=list(state), rngs={"dropout": key})
        losses = objective(task, network, batch, jax.random.fold_in(key, 1))
        return jnp.sum(weights[batch] * losses), ({name: network.variables[name] for name in state}, losses)

    def epoch(carry: Tree, index: jax.Array) -> tuple[Tree, jax.Array]:
        epoch_key = jax.random.fold_in(order_key, index)
        order = jnp.argsort(jnp.where(is_real, jax.random.uniform(epoch_key, (capacity,)), jnp.inf))
        if focus:
            hard = jax.random.choice(jax.random.fold_in(epoch_key, 1), capacity, (capacity,), p=carry[-1] * is_real)
            order = jnp.where(jax.random.bernoulli(jax.random.fold_in(epoch_key, 2), focus, (capacity,)), hard, order)

        def step(number: jax.Array, so_far: Tree) -> Tree:
            (params, state, moments, hardness), total = so_far
            batch = order[(number * settings.batch_size + jnp.arange(settings.batch_size)) % count]
            key = jax.random.fold_in(dropout_key, index * steps + number)
            (value, (state, losses)), gradients = jax.value_and_grad(loss, has_aux=True)(params, state, batch, key)
            updates, moments = optimizer.update(gradients, moments, params)
            if focus:
                newer = (hardness[batch] + jnp.clip(losses, *_HARDNESS_RANGE) ** 2) / 2
                # An example may be in the batch twice, and on an accelerator `set` has no fixed winner.
                hardness = hardness.at[batch].set(0).at[batch].max(newer)
            return (optax.apply_updates(params, updates), state, moments, hardness), total + value

        carry, total = jax.lax.fori_loop(0, steps, step, (carry, jnp.zeros(())))
        return carry, total / steps

    start: Tree = (params, state, optimizer.init(params), jnp.ones(capacity) if focus else None)
    (params, state, *_), losses = jax.lax.scan(epoch, start, jnp.arange(settings.epochs))
    if state and settings.epochs * capacity < _SETTLED_STEPS * settings.batch_size:
        # So few steps leave batch statistics part way from their start, and behind the weights.
        def settle(number: jax.Array, state: Variables) -> Variables:
            key = jax.random.fold_in(order_key, settings.epochs + number)
            return loss(params, state, jax.random.randint(key, (settings.batch_size,), 0, count), key)[1][0]

        state = jax.lax.fori_loop(0, _SETTLED_STEPS // 3, settle, state)
    return Fit({"params": params, **state}, losses)


def _optimizer(settings: Minibatch, steps: jax.Array) -> optax.GradientTransformation:
    penalty = optax.add_decayed_weights(settings.l2, mask=lambda params: jax.tree.map(lambda p: p.ndim > 1, params))
    if settings.optimizer == "sgd":
        return optax.chain(penalty, optax.sgd(settings.learning_rate, settings.momentum))
    # Spelt out, since `warmup_cosine_decay_schedule` takes no traced peak.
    peak = settings.learning_rate
    phases = optax.linear_schedule(0.0, peak, _WARM_UP), optax.cosine_decay_schedule(peak, 100 - _WARM_UP)
    shape = optax.join_schedules(phases, [_WARM_UP])
    adam = optax.adam(lambda step: shape(100 * (step + 0.5) / steps), settings.momentum)
    return optax.chain(optax.clip_by_global_norm(1.0), penalty, adam)
