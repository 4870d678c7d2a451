"""Finds a fault's section from steady readings, and its position if that section is a capacitor bank."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.models.layers import Head

UNBOUNDED = 1e3  # Beyond any position, in % of the bank.
_LEAST_SCALE = 0.02  # In % of the bank. It keeps the likelihood finite where training positions repeat.
_LEAST_SPREAD = 0.1  # Of a scaled channel over time. Less is noise.


class Mixture(NamedTuple):
    """A distribution of the position in % of the bank: logistic components along the last axis.

    One would not do: a bridge's unbalance is alike for faults equally far above and below its middle.
    """

    log_weight: jax.Array
    centre: jax.Array
    scale: jax.Array

    def at(self, places: jax.Array) -> "Mixture":
        """From [record, place] distributions, each record's own."""
        own = places[:, None, None] == jnp.arange(self.centre.shape[1])[:, None]
        return Mixture(*(jnp.sum(part * own, axis=1) for part in self))

    def log_density(self, position: jax.Array) -> jax.Array:
        distance = jnp.abs(self._standard(position))
        return self._total(-distance - 2 * jax.nn.softplus(-distance) - jnp.log(self.scale))

    def log_chance(self, low: jax.Array, high: jax.Array) -> jax.Array:
        """Of a position between these two."""
        low, high = self._standard(low), self._standard(high)
        # log(sigmoid(high) - sigmoid(low)), in a form that keeps its precision in the tails.
        return self._total(
            jax.nn.log_sigmoid(high) + jax.nn.log_sigmoid(-low) + jnp.log(1.000001 - jnp.exp(low - high))
        )

    def quantiles(self, shares: jax.Array) -> jax.Array:
        """[share, record] positions that have these chances of a lower one, by bisection."""

        def halve(step: jax.Array, guess: jax.Array) -> jax.Array:
            below = jnp.sum(jnp.exp(self.log_weight) * jax.nn.sigmoid(self._standard(guess)), axis=-1)
            return guess + jnp.where(below < shares[:, None], UNBOUNDED, -UNBOUNDED) * 0.5 ** (step + 1)

        return jax.lax.fori_loop(0, 24, halve, jnp.zeros((len(shares), len(self.centre))))

    def _standard(self, position: jax.Array) -> jax.Array:
        return (position[..., None] - self.centre) / self.scale

    def _total(self, logs: jax.Array) -> jax.Array:
        return jax.nn.logsumexp(self.log_weight + logs, axis=-1)


class Locator(nn.Module):
    """A dense network on each channel's mean and spread over time.

    It chooses among places. A place is a whole bank, or a class outside the banks. The classes of one bank are
    stretches of it, and each gets the chance that the position lies there. So they all learn from each other,
    and the label agrees with the position.

    Attributes:
        hidden: The widths of the layers.
        components: Of the position's distribution.
        labels: The classes as text. This and the next two follow from the data set.
        sections: Each class's section, or "".
        banks: The sections that have positions.
    """

    classes: int = 0
    hidden: tuple[int, ...] = (128, 128, 128)
    components: int = 3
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
        def by_class(by_place: jax.Array) -> jax.Array:
            return jnp.stack([by_place[:, place] for place in self.places.tolist()], axis=1)

        logits, positions = jax.tree.map(by_class, self.estimate(x))
        if not self.in_bank.any():
            return logits
        # Fixed after training. Until then every stretch is the whole bank.
        edges = self.variables.get("fixed", {}).get("edges", np.array([[-UNBOUNDED], [UNBOUNDED]]))
        return logits + positions.log_chance(edges[0], edges[1]) * self.in_bank

    @nn.compact
    def estimate(self, x: jax.Array) -> tuple[jax.Array, Mixture]:
        """[record, place] logits, and the position's distribution at each place."""
        mean = x.mean(axis=1)
        variance = jnp.square(x - mean[:, None]).mean(axis=1)
        x = jnp.concatenate([mean, jnp.log(1 + variance / _LEAST_SPREAD**2) / 4], axis=-1)
        for depth, width in enumerate(self.hidden):
            x = nn.silu(nn.Dense(width, name=f"dense_{depth}")(x))
        count = int(self.places.max()) + 1
        weight, centre, scale = (
            nn.Dense(count * self.components, kernel_init=nn.initializers.zeros, name=name)(x).reshape(
                len(x), count, -1
            )
            for name in ("weight", "centre", "scale")
        )
        spaced = 100 * (np.arange(self.components, dtype=np.float32) + 0.5) / self.components
        positions = Mixture(jax.nn.log_softmax(weight), 25 * centre + spaced, _LEAST_SCALE + 10 * nn.softplus(scale))
        return Head(count, name="head")(x), positions
