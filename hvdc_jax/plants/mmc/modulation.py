"""From each arm's insertion index to its gates: how many sub-modules to insert, and which."""

import functools
import operator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.plants.mmc.circuit import CircuitState, is_bypassed
from hvdc_jax.plants.mmc.frames import SIDE_SIGN, Value, as_ones, computed_once, submodule_index, total
from hvdc_jax.plants.mmc.parameters import Circuit

_MOST_COMPARED = 24  # With more sub-modules, comparing each with every other costs more than a search.
_GRADE_BITS = 12
_MOST_IN_ONE_PASS = 64  # A count is unrolled so that it is one pass, but a longer one is no longer vectorised.


class Scheme(NamedTuple):
    """Each record's modulation and balancing. Each field is [record]."""

    carrier_frequency: jax.Array  # Hz, of each sub-module's carrier in phase-shifted PWM. 0 is nearest-level.
    lower_shift: jax.Array  # Of the lower arms' carriers, in periods: 0.5 gives N + 1 levels, and 0 gives 2 N + 1.
    carrier_gain: jax.Array  # If above 0, each sub-module follows its own carrier and is balanced with this gain.
    band: jax.Array  # Reduced switching: two swap only once they are this share of their rating apart. 0 sorts fully.
    hold: jax.Array  # The control periods for which each insertion index is held.


def nearest_level_gates(insertion_index: jax.Array, capacitor_voltage: jax.Array, arm_current: jax.Array) -> jax.Array:
    """True for each sub-module to insert: the emptiest while the arm charges, and otherwise the fullest."""
    level = jnp.round(len(capacitor_voltage) * insertion_index)
    return first_in_order(jnp.where(arm_current > 0, capacitor_voltage, -capacitor_voltage), level)


def scheme_gates(
    circuit: Circuit, scheme: Scheme, insertion_index: jax.Array, measured: CircuitState, last: jax.Array, time: Value
) -> jax.Array:
    """The gates, 1 or 0, under each record's scheme, given the `last` ones. A bypassed sub-module is passed over."""
    count, voltage = circuit.submodules, measured.capacitor_voltage
    # Triangular carriers from 0 to 1, evenly spread over a period. The first is `phase` of a period past its trough.
    phase = computed_once((scheme.carrier_frequency * time + (SIDE_SIGN < 0) * scheme.lower_shift) % 1)
    place = submodule_index(count) / count
    carriers = 1 - jnp.abs(2 * jnp.abs(phase + place - 1) - 1)
    # Those under the index lie within half of it from their trough, so they can be counted without looking at each.
    insertion_index = computed_once(insertion_index)
    reach = jnp.clip(insertion_index, 0, 1) / 2
    crossed = jnp.floor(count * (reach - phase)) - jnp.floor(count * (-reach - phase))
    crossed = jnp.where(insertion_index >= 1, count, crossed)
    level = jnp.where(scheme.carrier_frequency > 0, crossed, jnp.round(count * insertion_index))
    bypassed = is_bypassed(circuit, voltage)
    in_service = jnp.where(bypassed, 0, jnp.ones_like(voltage))
    mean = computed_once(total(in_service * voltage) / jnp.maximum(total(in_service), 1))
    # How much the arm's current, were it let in, would take each capacitor further from the others.
    harm = (voltage - mean) * (jnp.where(measured.arm_current > 0, 1, -1) / circuit.submodule_voltage)
    by_rank = first_in_order(jnp.where(bypassed, 1.0, harm - scheme.band * last), level)
    by_carrier = insertion_index - scheme.carrier_gain * harm > carriers
    return as_ones(jnp.where(scheme.carrier_gain > 0, by_carrier, by_rank) & ~bypassed)


def first_in_order(order: jax.Array, level: jax.Array) -> jax.Array:
    """True for the `level` lowest along the leading axis, as a stable sort would pick them.

    Both ways vectorise over records, which a sort does not.
    """
    return (_by_comparing if len(order) <= _MOST_COMPARED else _by_halving)(order, level)


def _by_comparing(order: jax.Array, level: jax.Array) -> jax.Array:
    own_index = np.arange(len(order), dtype=np.int32).reshape(-1, 1, 1, 1, 1)

    def give_way(index: jax.Array, places_left: jax.Array) -> jax.Array:
        other = order[index]
        is_ahead = jnp.where(index < own_index, other <= order, other < order)
        # The level enters inside the loop, or XLA would repeat the whole controller for each capacitor.
        return jnp.where(index == 0, level, places_left) - is_ahead

    return jax.lax.fori_loop(0, len(order), give_way, jnp.zeros_like(order)) > 0


def _by_halving(order: jax.Array, level: jax.Array) -> jax.Array:
    """Finds, bit by bit, the cut that `level` lie under. Values closer than 1/4096 of their spread count as equal."""
    index_bits = (len(order) - 1).bit_length()
    low, high = order.min(axis=0), order.max(axis=0)
    grade = jnp.floor((order - low) * ((2**_GRADE_BITS - 1) / jnp.maximum(high - low, 1e-20)))
    # Whole numbers that all differ. They are floats, since the conversion to integers is slow.
    key = grade * 2**index_bits + submodule_index(len(order))
    groups = -(-len(key) // _MOST_IN_ONE_PASS)
    *starts, last_start = range(0, len(key), groups)
    padding = [(0, -len(key) % groups)] + [(0, 0)] * level.ndim
    last_part = jnp.pad(key[last_start:], padding, constant_values=np.inf)

    def halve(cut: jax.Array, bit: jax.Array) -> tuple[jax.Array, None]:
        parts = [*(key[start : start + groups] for start in starts), last_part]
        counts = functools.reduce(operator.add, ((part < cut + bit).astype(jnp.float32) for part in parts))
        under = counts[0] if groups == 1 else total(computed_once(counts))
        return jnp.where(under <= level, cut + bit, cut), None

    bits = 2 ** np.arange(_GRADE_BITS + index_bits, -1, -1, dtype=np.float32)
    return key < jax.lax.scan(halve, jnp.zeros(level.shape, jnp.float32), jnp.asarray(bits))[0]
