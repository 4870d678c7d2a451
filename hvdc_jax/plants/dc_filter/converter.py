"""The converters as EMFs: the mean values that their controls settle on, and the rectifier's ripple.

Angles are in radians. Time starts at a natural commutation instant.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.plants.dc_filter.network import Array
from hvdc_jax.plants.dc_filter.parameters import Converter


class SetPoints(NamedTuple):
    """One record's set points and converter values, in SI units."""

    voltage: float  # From the rectifier's pole to its neutral bus.
    current: float
    no_load_voltage: float  # Ud0. The tap changer is too slow to follow a fault.
    commutation_resistance: float
    fault_current_limit: float
    current_margin: float
    other_amplitudes: Array


def control_for(converter: Converter, power_pu: float, voltage_pu: float) -> SetPoints:
    """The tap changer holds the nominal firing angle as far as its range allows."""
    voltage = voltage_pu * converter.rated_voltage
    current = power_pu * converter.rated_power / voltage
    internal_voltage = voltage + converter.commutation_resistance * current
    return SetPoints(
        voltage=voltage,
        current=current,
        no_load_voltage=max(
            internal_voltage / math.cos(math.radians(converter.firing_angle_degrees)),
            converter.lowest_tap_pu * converter.rated_no_load_voltage,
        ),
        commutation_resistance=converter.commutation_resistance,
        fault_current_limit=converter.fault_current_limit_pu * converter.rated_current,
        current_margin=converter.current_margin_pu * converter.rated_current,
        other_amplitudes=np.array(converter.other_amplitudes, dtype=float),
    )


def twelve_pulse_ripple(order: Array | int, firing: Array | float, overlap: Array | float) -> jax.Array:
    """The peak phasor of a harmonic of order 12 k, as a fraction of Ud0."""

    def sideband(n: Array | int) -> jax.Array:
        return jnp.cos(n * overlap / 2) / n * jnp.exp(-1j * n * (firing + overlap / 2))

    return sideband(order + 1) - sideband(order - 1)


def angles(control: SetPoints, voltage: Array | float, current: Array | float) -> tuple[jax.Array, jax.Array]:
    """The firing angle and the overlap at which the rectifier gives this DC voltage and current."""
    drop = control.commutation_resistance * current
    firing = jnp.arccos(jnp.clip((voltage + drop) / control.no_load_voltage, -1, 1))
    return firing, jnp.arccos(jnp.clip((voltage - drop) / control.no_load_voltage, -1, 1)) - firing


def mean_emfs(control: SetPoints, healthy: Array, faulted: Array) -> jax.Array:
    """[before and after the fault, converter] DC EMFs.

    Args:
        control: The set points.
        healthy: [3, converter] DC response of `circuit.terminals` to 1 V in each converter.
        faulted: The same with the fault.
    """
    before = jnp.linalg.solve(healthy[:2], jnp.array([control.voltage, control.current]))
    _, rectifier_current, inverter_current = faulted
    # As a rule the inverter keeps its voltage, and the rectifier restores the current.
    holding = before.at[0].add((control.current - rectifier_current @ before) / rectifier_current[0])
    # A fault that takes more than the margin from the inverter makes it control current as well. The voltage
    # then collapses, which lowers the current order.
    collapses = inverter_current @ holding < control.current - control.current_margin
    order = jnp.minimum(control.current, control.fault_current_limit)
    limiting = jnp.linalg.solve(faulted[1:], jnp.array([order, jnp.maximum(order - control.current_margin, 0)]))
    return jnp.stack([before, jnp.where(collapses, limiting, holding)])


def emf_phasors(control: SetPoints, orders: Array, mean: Array, response: Array) -> jax.Array:
    """[order, converter] EMFs for `Converter.orders`, from their mean and the terminals' DC response."""
    voltage, current, _ = response @ mean
    firing, overlap = angles(control, voltage, current)
    characteristic = orders[1 : len(orders) - len(control.other_amplitudes)]
    ripple = control.no_load_voltage * jnp.concatenate(
        [
            twelve_pulse_ripple(characteristic, firing, overlap),
            control.other_amplitudes * jnp.abs(twelve_pulse_ripple(12, firing, overlap)),
        ]
    )
    return jnp.vstack([mean, jnp.outer(ripple, jnp.array([1, 0]))])
