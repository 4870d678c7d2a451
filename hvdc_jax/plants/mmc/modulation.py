"""From each arm's voltage reference to its gates: nearest-level modulation, balanced by sorting."""

import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.plants.mmc.parameters import Circuit

# Up to this many sub-modules, comparing every pair is faster than a sort, because it vectorises over records.
_MOST_TO_COMPARE = 64


def nearest_level_gates(
    circuit: Circuit, reference: jax.Array, capacitor_voltage: jax.Array, arm_current: jax.Array
) -> jax.Array:
    """True for each sub-module to insert: the emptiest while the arm charges, and otherwise the fullest."""
    level = jnp.round(reference / circuit.submodule_voltage)
    return rank(jnp.where(arm_current > 0, capacitor_voltage, -capacitor_voltage)) < level


def rank(values: jax.Array) -> jax.Array:
    """Each value's place in rising order along the first axis. Of equal values, the earlier comes first."""
    if len(values) > _MOST_TO_COMPARE:
        return jnp.argsort(jnp.argsort(values, axis=0), axis=0)
    own_index = np.arange(len(values)).reshape(-1, *[1] * (values.ndim - 1))
    place = jnp.zeros(values.shape, jnp.int32)
    for index, other in enumerate(values):
        place += jnp.where(index < own_index, other <= values, other < values)
    return place
