"""The axes of the link's arrays, and the rotating frames of its three-phase quantities.

A capacitor's array is [submodule, side, phase, terminal, record]. Every other array drops leading axes:
an arm's is [side, phase, terminal, record], a phase's [phase, terminal, record], and so on. So all of them
broadcast against each other, and records, being last, fill the processor's vector lanes.
"""

import functools
import operator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

Array = jax.Array | np.ndarray
Value = Array | float  # A plain number stands for the same value in every record.

SIDES = ("upper", "lower")
PHASES = ("a", "b", "c")
TERMINALS = ("wind_farm", "grid")
ARM_AXES = (len(SIDES), len(PHASES), len(TERMINALS))

# The AC current flows with the upper arm's current and against the lower arm's.
SIDE_SIGN = np.array([1, -1], np.float32).reshape(2, 1, 1, 1)
AT_GRID = np.array([False, True]).reshape(2, 1)
TOWARDS_AC = np.where(AT_GRID, 1, -1).astype(np.float32)  # The way that the link's power flows at each end.
_MOST_UNROLLED = 24
_PHASE_LAG = (2 * np.pi / 3 * np.arange(3)).astype(np.float32).reshape(3, 1, 1)


def submodule_index(count: int) -> np.ndarray:
    """[submodule, 1, 1, 1, 1], from 0."""
    return np.arange(count, dtype=np.float32).reshape(-1, 1, 1, 1, 1)


def total(values: jax.Array, axes: int = 1) -> jax.Array:
    """The sum over the leading axes. XLA fuses additions with their neighbours, but not a reduction."""
    for _ in range(axes):
        if len(values) <= _MOST_UNROLLED:
            values = functools.reduce(operator.add, values)
        else:  # So many additions would take minutes to compile, and a product is faster than a reduction.
            values = jnp.tensordot(jnp.ones(len(values), values.dtype), values, 1, precision="highest")
    return values


def computed_once(values: jax.Array) -> jax.Array:
    """The same values. XLA repeats cheap work, which to it includes a cosine, for each use, but never a division."""
    return values / (0 * values + 1)


def as_ones(mask: jax.Array) -> jax.Array:
    """1 where it is true and 0 elsewhere, computed once. XLA vectorises a loop that writes floats, but not booleans."""
    return computed_once(mask.astype(jnp.float32))


class Frame(NamedTuple):
    """The cosine and sine of each phase's angle to the d axis. A dq vector's length is the phases' peak."""

    cos: jax.Array
    sin: jax.Array

    @classmethod
    def at(cls, angle: jax.Array) -> "Frame":
        """The positive-sequence frame in which phase a has this angle."""
        cos, sin = computed_once(jnp.cos(angle)), computed_once(jnp.sin(angle))
        lag_cos, lag_sin = np.cos(_PHASE_LAG), np.sin(_PHASE_LAG)
        return cls(cos * lag_cos + sin * lag_sin, sin * lag_cos - cos * lag_sin)

    def doubled(self) -> "Frame":
        """The frame of the second harmonic. Doubling each phase's angle reverses the sequence."""
        return Frame(self.cos**2 - self.sin**2, 2 * self.sin * self.cos)

    def to_dq(self, phases: jax.Array) -> tuple[jax.Array, jax.Array]:
        return 2 / 3 * total(phases * self.cos), -2 / 3 * total(phases * self.sin)

    def to_phases(self, d: jax.Array, q: jax.Array) -> jax.Array:
        return d * self.cos - q * self.sin
