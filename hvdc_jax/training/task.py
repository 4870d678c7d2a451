"""What goes into a fit and what comes out."""

import dataclasses
from collections.abc import Mapping
from typing import Generic, NamedTuple, TypeVar

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp

from hvdc_jax.training.pieces import Signals
from hvdc_jax.training.preprocessing import Examples, cut
from hvdc_jax.trees import Tree, Variables

Network = TypeVar("Network", bound=nn.Module)
Settings = TypeVar("Settings")


@dataclasses.dataclass(frozen=True)
class Task(Generic[Network, Settings]):
    """One fit's view of the data. `signals` and `targets` are the whole data set, shared by all fits.

    Attributes:
        network: The module to train.
        settings: The method's `training` settings.
        signals: [record, time, channel], raw. Of data too big for the device, only `shape` and `cut` work.
        targets: [record] class indices.
        length: The samples in an example.
        examples: Which windows of which records to learn from.
        prepared: What the method's `prepare` gave for this fit.
        facts: [record, ...] float32 by name, from the method's further targets.
    """

    network: Network
    settings: Settings
    signals: Signals
    targets: jax.Array
    length: int
    examples: Examples
    prepared: Tree
    facts: Mapping[str, jax.Array] = dataclasses.field(default_factory=dict)

    def raw(self, which: jax.Array | slice) -> jax.Array:
        """Examples before scaling: [example, time, channel]."""
        return cut(self.signals, self.examples.rows[which], self.examples.starts[which], self.length)

    def inputs(self, which: jax.Array | slice) -> jax.Array:
        """Scaled examples."""
        return self.examples.scaling(self.raw(which))

    def labels(self, which: jax.Array | slice) -> jax.Array:
        """The class indices of examples."""
        return self.targets[self.examples.rows[which]]

    def fact(self, name: str, which: jax.Array | slice) -> jax.Array:
        """A further target of examples."""
        return self.facts[name][self.examples.rows[which]]

    def weights(self, balanced: bool = False) -> jax.Array:
        """A weight per example, 0 for padding. They sum to 1; if `balanced`, each class has an equal share."""
        weights = (jnp.arange(len(self.examples.rows)) < self.examples.size).astype(jnp.float32)
        if balanced:
            labels = self.labels(slice(None))
            weights /= jnp.bincount(labels, weights, length=self.network.classes)[labels]
        return weights / weights.sum()


class Fit(NamedTuple):
    """The network's trained variables, and the training loss by epoch (NaN after an early stop)."""

    variables: Variables
    losses: jax.Array


def cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """Per example. Unlike log-softmax it resolves losses under 1e-7, which SCG's step control compares."""
    chex.assert_shape(logits, (len(labels), None))
    is_label = labels[:, None] == jnp.arange(logits.shape[-1])
    own = jnp.sum(jnp.where(is_label, logits, 0.0), axis=-1)
    return jax.nn.softplus(jax.nn.logsumexp(jnp.where(is_label, -jnp.inf, logits), axis=-1) - own)
