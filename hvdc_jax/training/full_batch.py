"""Training a classifier on all its examples at once, by scaled conjugate gradient."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.errors import require
from hvdc_jax.training import scg
from hvdc_jax.training.row_space import Design
from hvdc_jax.training.task import example_losses
from hvdc_jax.trees import Tree


@dataclasses.dataclass(frozen=True)
class FullBatch:
    """Settings of SCG: at most `epochs` iterations, until the gradient's norm is under `tolerance`."""

    epochs: int = 1000
    tolerance: float = 1e-6

    def __post_init__(self) -> None:
        require(self.epochs > 0, f"epochs must be positive, not {self.epochs}.")
        for field in dataclasses.fields(self):
            require(np.min(getattr(self, field.name)) >= 0, f"{field.name} must not be negative.")


def classify(network: nn.Module, params: Tree, design: Design, epochs: int, tolerance: float) -> scg.Solution:
    """Minimises the weighted loss, from these parameters on."""

    def loss(params: Tree) -> jax.Array:
        logits = jnp.asarray(network.apply({"params": params}, design.inputs))
        return jnp.sum(design.weights * example_losses(logits, design.labels))

    return scg.minimize(loss, params, epochs, tolerance=tolerance)
