"""Finds a fault's section from steady readings, and its position if that section is a capacitor bank."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.models.layers import Head

UNBOUNDED = 1e3  # The outer edge of a bank's first and last stretch, in % of the bank.
_LEAST_SCALE = 0.02  # In % of the bank. It keeps the likelihood finite where training positions repeat.
_LEAST_SPREAD = 0.1  # Of a scaled channel over time. Less is noise.


class Estimate(NamedTuple):
    """[record, place] logits, and the logistic distribution of the position at each place, in % of the bank."""

    logits: jax.Array
    position: jax.Array
    scale: jax.Array


class Locator(nn.Module):
    """A dense network on each channel's mean and spread over time.

    It chooses among places. A place is a whole bank, or a class outside the banks. The classes of one bank are
    stretches of it, and each gets the chance that the position lies there. So they all learn from each other,
    and the label agrees with the position.

    Attributes:
        hidden: The widths of the layers.
        labels: The classes as text. This and the next two follow from the data set.
        sections: Each class's section, or "".
        banks: The sections that have positions.
    """

    classes: int = 0
    hidden: tuple[int, ...] = (128, 128, 128)
    labels: tuple[str, ...] = ("",)
    sections: tuple[str, ...] = ("",)
    banks: tuple[str, ...] = ("",)

    @property
    def in_bank(self) -> np.ndarray:
        """[class] flags."""
        return np.resize([bool(section) and section in self.banks for section in self.sections], self.classes)

    @property
    def places(self) -> np.ndarray:
        """[class] indices of their places."""
        firsts = [self.sections.index(self.sections[k]) if inside else k for k, inside in enumerate(self.in_bank)]
        return np.unique(firsts, return_inverse=True)[1]

    def __call__(self, x: jax.Array, train: bool = False) -> jax.Array:
        by_class = np.eye(self.places.max() + 1, dtype=np.float32)[:, self.places]
        logits, position, scale = (jnp.matmul(part, by_class, precision="highest") for part in self.estimate(x))
        if not self.in_bank.any():
            return logits
        # Fixed after training. Until then every stretch is the whole bank.
        edges = self.variables.get("fixed", {}).get("edges", (-UNBOUNDED, UNBOUNDED))
        low, high = ((edge - position) / scale for edge in edges)
        # log(sigmoid(high) - sigmoid(low)), in a form that keeps its precision in the tails.
        share = jax.nn.log_sigmoid(high) + jax.nn.log_sigmoid(-low) + jnp.log(1 - jnp.exp(low - high) + 1e-12)
        return logits + share * self.in_bank

    @nn.compact
    def estimate(self, x: jax.Array) -> Estimate:
        mean = x.mean(axis=1)
        variance = jnp.square(x - mean[:, None]).mean(axis=1)
        x = jnp.concatenate([mean, jnp.log(1 + variance / _LEAST_SPREAD**2) / 4], axis=-1)
        for depth, width in enumerate(self.hidden):
            x = nn.silu(nn.Dense(width, name=f"dense_{depth}")(x))
        count = int(self.places.max()) + 1
        position, scale = (nn.Dense(count, kernel_init=nn.initializers.zeros, name=n)(x) for n in ("position", "scale"))
        return Estimate(Head(count, name="head")(x), 50 + 25 * position, _LEAST_SCALE + 10 * jax.nn.softplus(scale))
