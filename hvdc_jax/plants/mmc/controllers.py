"""What chance decides about one record's controller and modulation. docs/mmc-plant.md lists the ranges.

Resistances and frequencies are written for the reference circuit, and scaled to the record's own.
"""

import math

import numpy as np

from hvdc_jax.plants.chance import log_uniform
from hvdc_jax.plants.mmc.conditions import VECTOR_CONTROL, FieldConditions
from hvdc_jax.plants.mmc.control import Tuning
from hvdc_jax.plants.mmc.modulation import Scheme
from hvdc_jax.plants.mmc.parameters import Circuit

_LONGEST_HOLD = 150e-6  # s, of an insertion index.
_LEAST_REACTANCE_FOR_LONGEST_HOLD = 0.12  # pu. A smaller arm reactor rings with the cable under that delay.
_SLOW_CARRIER_MARGIN = 3.0  # With less than this many times the resonant inductance, own carriers must be faster.
_RESONANCE_MARGIN = 2.0  # With less than this many times the resonant inductance, a leg needs suppression.
_MOST_PLAIN_MODULATION = 0.95  # A higher modulation index needs third-harmonic injection.
_LEAST_OPEN_LOOP_REACTANCE = 0.12  # pu. With less, a small error of voltage makes a large one of current.


def _sometimes(generator: np.random.Generator, chance: float, value: float) -> float:
    return value if generator.random() < chance else 0.0


def draw_tuning(circuit: Circuit, stiff: bool, generator: np.random.Generator) -> Tuning:
    """Vector control, with what a designer could not leave out of this circuit."""
    near_resonance = circuit.arm_inductance < _RESONANCE_MARGIN * circuit.resonant_arm_inductance
    return Tuning(
        pll=log_uniform(generator, 0.5, 2),
        current=log_uniform(generator, 0.4, 3),
        circulating=_sometimes(generator, 1 if near_resonance else 0.5, log_uniform(generator, 0.3, 4)),
        power=log_uniform(generator, 0.5, 3),
        dc_voltage=log_uniform(generator, 0.4, 0.9),
        dc_damping=log_uniform(generator, 0.2 if stiff else 0.8, 2),  # A cable's resonance needs more.
        # With none and no suppression, the legs' resonance grows unchecked.
        leg_damping=generator.uniform(4, 8) * circuit.impedance_scale,
        feedforward=_sometimes(generator, 0.5, 1.0),
        compensation=_sometimes(generator, 0.3, generator.uniform(0, 0.5)),
        third_harmonic=_sometimes(generator, 1 if circuit.modulation_index > _MOST_PLAIN_MODULATION else 0.3, 1.0),
    )


def draw_control(
    conditions: FieldConditions, circuit: Circuit, tuning: Tuning, stiff: bool, generator: np.random.Generator
) -> tuple[Tuning, str]:
    """The tuning for one of the scenario's kinds of control, and the name of that kind."""
    if set(conditions.controls) == {VECTOR_CONTROL}:
        return tuning, VECTOR_CONTROL
    name = conditions.controls[generator.integers(len(conditions.controls))]
    tuning = tuning._replace(energy_bandwidth=0.0, open_loop=0.0)
    if name == "energy":
        resistance = log_uniform(generator, 300, 1500) * circuit.arm_inductance / circuit.time_scale
        return tuning._replace(
            energy_bandwidth=generator.uniform(10, 25) / circuit.time_scale,
            leg_damping=float(tuning.leg_damping) + resistance,
        ), name
    net_reactance = (circuit.ac_reactance - circuit.ripple_reactance) / circuit.ac_impedance
    # On a cable one end must hold the DC voltage, which takes a current loop.
    if name == "open_loop" and stiff and net_reactance > _LEAST_OPEN_LOOP_REACTANCE:
        return tuning._replace(
            open_loop=1.0, current=log_uniform(generator, 0.01, 0.1), power=0.05, feedforward=1.0, compensation=0.0
        ), name
    return tuning, VECTOR_CONTROL


def draw_scheme(
    conditions: FieldConditions, circuit: Circuit, generator: np.random.Generator
) -> tuple[Scheme, str, str]:
    """With the names of its modulation and of its balancing."""
    modulation = conditions.modulations[int(generator.random() * len(conditions.modulations))]
    has_carriers = modulation == "phase_shifted"
    balancing = ("full_sorting", "reduced_switching", "own_carrier")[int(generator.random() * (2 + has_carriers))]
    slowest, fastest = (ratio * circuit.frequency for ratio in conditions.carrier_ratio_range)
    margin = circuit.arm_inductance / circuit.resonant_arm_inductance
    haste = math.sqrt(max(1, _SLOW_CARRIER_MARGIN / margin)) if balancing == "own_carrier" else 1
    longest_hold = (
        _LONGEST_HOLD * circuit.time_scale * min(1, circuit.arm_reactance / _LEAST_REACTANCE_FOR_LONGEST_HOLD)
    )
    values = [
        generator.uniform(slowest, fastest) * haste * has_carriers,
        generator.choice([0.0, 0.5]),
        generator.uniform(1, 4) * (balancing == "own_carrier"),
        log_uniform(generator, 0.005, 0.1) * (balancing == "reduced_switching"),
        min(generator.choice([1, 1, 2, 5]), max(1, int(round(longest_hold / conditions.control.period, 6)))),
    ]
    return Scheme._make(values), modulation, balancing
