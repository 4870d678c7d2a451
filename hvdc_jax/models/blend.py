"""Several groups of features, each under a linear layer, and a linear discriminant. Their answers are mixed."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from hvdc_jax.models import banks, summaries
from hvdc_jax.models.layers import Head
from hvdc_jax.trees import Tree

WIDE = ("shares", "excess", "peaks", "timing", "ranges", "spectra")  # Groups of many features.
SUMMARIES = ("means", "deviations", "correlations")  # These are few, and random projections make two groups of them.
PROJECTED = {"levels": ("means", "deviations"), "ratios": ("deviations", "correlations")}
UNITS = 512  # In each projected group.
_SQUASH = 1.5  # The deviations at which a feature begins to saturate.


class Blend(nn.Module):
    """`init` draws the banks from its inputs. Only the last layer has parameters, and the rest are "constants".

    Attributes:
        dilations: The banks of kernels, and those of shapelets.
        kernels: In each bank.
        positions: The most places in a record where a bank is applied.
    """

    classes: int = 0
    dilations: int = 16
    kernels: int = 48
    positions: int = 256

    @nn.compact
    def __call__(
        self, x: jax.Array, train: bool = False, features_only: bool = False, mixing: jax.Array | None = None
    ) -> jax.Array | dict[str, jax.Array]:
        """Scores; or with `features_only`, [record, feature] arrays by group. `mixing` goes to `banks.draw`."""
        kernels, shapelets = (self._pooled(name, x, mixing) for name in ("kernels", "shapelets"))
        features = kernels | {name: jnp.concatenate([kernels[name], shapelets[name]], axis=1) for name in shapelets}
        features |= {"spectra": summaries.spectra(x), **summaries.levels(x)}
        if features_only:
            return features
        table, few = joined(features), sum(features[name].shape[1] for name in SUMMARIES)
        encoder = self.variable("constants", "encoder", _blank_encoder, table.shape[1], few).value
        encoded, points = encode(table, encoder)
        scores = Head(self.classes, nn.initializers.zeros, name="head")(encoded)
        if self.classes == 1:  # It estimates a number.
            return scores
        discriminant = self.variable("constants", "discriminant", _blank_discriminant, self.classes, few).value
        return mixed(scores, class_logits(points, discriminant), discriminant["log_odds"])

    def _pooled(self, name: str, x: jax.Array, mixing: jax.Array | None) -> dict[str, jax.Array]:
        layout = banks.Layout.of(x.shape[1], self.dilations, self.positions, shapelets=name == "shapelets")
        drawn = self.variable("constants", name, banks.draw, layout, self.kernels, x, mixing).value
        if drawn["kernels"].shape[::2] != (self.dilations, self.kernels):  # Flax checks only parameters' shapes.
            raise ValueError(f"the {name} have shape {drawn['kernels'].shape}")
        return banks.pooled(layout, drawn, x)


def joined(features: dict[str, jax.Array]) -> jax.Array:
    """The groups as one [record, feature] table, with the summaries last."""
    return jnp.concatenate([features[name] for name in WIDE + SUMMARIES if features[name].shape[1]], axis=1)


def encode(table: jax.Array, encoder: Tree) -> tuple[jax.Array, jax.Array]:
    """The last layer's inputs, which are squashed so that no outlier rules a fit; and the standardised summaries."""
    wide, points = jnp.split(
        (table - encoder["centre"]) * encoder["gain"], [table.shape[1] - len(encoder["projection"])], axis=1
    )
    projected = points @ encoder["projection"] + encoder["offset"]
    return jnp.tanh(jnp.concatenate([wide / _SQUASH, projected], axis=1)), points


def class_logits(points: jax.Array, discriminant: Tree) -> jax.Array:
    """[record, class], from the distance to each class's mean in whitened features.

    Each class is a Student's t distribution. A normal one would be certain of nearly every record.
    """
    whitened = points @ discriminant["whitener"]
    distances = jnp.sum((whitened[:, None] - discriminant["means"]) ** 2, axis=2)
    freedom = points.shape[1]
    return -freedom * jnp.log1p(distances / freedom)


def mixed(first: jax.Array, second: jax.Array, log_odds: jax.Array) -> jax.Array:
    """The log-probabilities of a mixture of two classifiers' logits, with these odds on the second."""
    return jnp.logaddexp(jax.nn.log_softmax(first), jax.nn.log_softmax(second) + log_odds) - jax.nn.softplus(log_odds)


def _blank_encoder(width: int, few: int) -> Tree:
    projection = jnp.zeros((few, UNITS * len(PROJECTED)))
    return {"centre": jnp.zeros(width), "gain": jnp.ones(width), "projection": projection, "offset": projection[0]}


def _blank_discriminant(classes: int, few: int) -> Tree:
    return {"whitener": jnp.eye(few), "means": jnp.zeros((classes, few)), "log_odds": jnp.zeros(1)}
