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
        targets: [record] class indices; or, where the labels are numbers to estimate, those, standardised.
        length: The samples in an example.
        examples: Which windows of which records to learn from.
        prepared: What the method's `prepare` gave for this fit.
        facts: [record, ...] float32 by name, from the method's further targets.
        bundles: [record] ids, equal where records must be held out together. None if each is alone.
    """

    network: Network
    settings: Settings
    signals: Signals
    targets: jax.Array
    length: int
    examples: Examples
    prepared: Tree
    facts: Mapping[str, jax.Array] = dataclasses.field(default_factory=dict)
    bundles: jax.Array | None = None

    def raw(self, which: jax.Array | slice) -> jax.Array:
        """Examples before scaling: [example, time, channel]."""
        return cut(self.signals, self.examples.rows[which], self.examples.starts[which], self.length)

    def inputs(self, which: jax.Array | slice) -> jax.Array:
        """Scaled examples."""
        return self.examples.scaling(self.raw(which))

    def labels(self, which: jax.Array | slice) -> jax.Array:
        """The targets of examples."""
        return self.targets[self.examples.rows[which]]

    def wanted(self) -> jax.Array:
        """[example, output]: what a least-squares fit should give."""
        labels = self.labels(slice(None))
        return labels[:, None] if self.network.classes == 1 else jax.nn.one_hot(labels, self.network.classes)

    def bundles_of_examples(self) -> jax.Array | None:
        """[example] ids, equal where examples must be held out together, as the windows of a record must."""
        if self.bundles is None:
            return self.examples.rows if self.length < self.signals.shape[1] else None
        return self.bundles[self.examples.rows]

    def fact(self, name: str, which: jax.Array | slice) -> jax.Array:
        """A further target of examples."""
        return self.facts[name][self.examples.rows[which]]

    def weights(self, balanced: bool = False) -> jax.Array:
        """A weight per example, 0 for padding. They sum to 1; if `balanced`, each class has an equal share."""
        weights = (jnp.arange(len(self.examples.rows)) < self.examples.size).astype(jnp.float32)
        if balanced and self.network.classes > 1:
            labels = self.labels(slice(None))
            weights /= jnp.bincount(labels, weights, length=self.network.classes)[labels]
        return weights / weights.sum()


class Fit(NamedTuple):
    """The network's trained variables, and the training loss by epoch (NaN after an early stop)."""

    variables: Variables
    losses: jax.Array


class ValidatedFit(NamedTuple):
    """A `Fit`, and the network's [example, output] outputs as fits without each example's bundle would give them."""

    variables: Variables
    losses: jax.Array
    held_out: jax.Array | None


def example_losses(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """The cross-entropy of each example. A network with one output estimates a number: half the squared error."""
    return (outputs[:, 0] - targets) ** 2 / 2 if outputs.shape[1] == 1 else cross_entropy(outputs, targets)


def cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """Per example. Unlike log-softmax it resolves losses under 1e-7, which SCG's step control compares."""
    chex.assert_shape(logits, (len(labels), None))
    is_label = labels[:, None] == jnp.arange(logits.shape[-1])
    own = jnp.sum(jnp.where(is_label, logits, 0.0), axis=-1)
    return jax.nn.softplus(jax.nn.logsumexp(jnp.where(is_label, -jnp.inf, logits), axis=-1) - own)
