"""From each arm's insertion index to its gates: nearest-level modulation, balanced by sorting."""

import jax
import jax.numpy as jnp
import numpy as np


def nearest_level_gates(insertion_index: jax.Array, capacitor_voltage: jax.Array, arm_current: jax.Array) -> jax.Array:
    """True for each sub-module to insert: the emptiest while the arm charges, and otherwise the fullest.

    A sub-module's rank comes from comparing it with every other, which vectorises over records as a sort
    does not. Of equal voltages, the earlier sub-module goes first.
    """
    submodules = len(capacitor_voltage)
    level = jnp.round(submodules * insertion_index)
    order = jnp.where(arm_current > 0, capacitor_voltage, -capacitor_voltage)
    own_index = np.arange(submodules, dtype=np.int32).reshape(-1, 1, 1, 1, 1)

    def give_way(index: jax.Array, places_left: jax.Array) -> jax.Array:
        other = order[index]
        is_ahead = jnp.where(index < own_index, other <= order, other < order)
        # The level enters inside the loop, or XLA would repeat the whole controller for each capacitor.
        return jnp.where(index == 0, level, places_left) - is_ahead

    return jax.lax.fori_loop(0, submodules, give_way, jnp.zeros_like(order)) > 0
