"""What chance decides about one record of the field scenario: its station, its operating point and its events.

docs/mmc-plant.md lists the ranges. Every record makes the same draws, so no choice shifts the later ones.
"""

import math

import numpy as np

from hvdc_jax.plants.mmc.circuit import NEVER, Parts
from hvdc_jax.plants.mmc.conditions import FieldConditions
from hvdc_jax.plants.mmc.control import OperatingPoint, Tuning
from hvdc_jax.plants.mmc.events import Disturbances, Trip
from hvdc_jax.plants.mmc.frames import ARM_AXES, PHASES, TERMINALS
from hvdc_jax.plants.mmc.link import LinkCase
from hvdc_jax.plants.mmc.modulation import Scheme
from hvdc_jax.plants.mmc.recorder import draw_fault

_DISTURBANCES = ("power_step", "power_ramp", "balanced_sag", "unbalanced_sag", "dc_voltage_step")
_MOST_POWER_CHANGE, _DEEPEST_SAG, _DC_STEP = 0.5, 0.5, 0.05


def draw(
    scenario: FieldConditions, generator: np.random.Generator, outside: str = ""
) -> tuple[LinkCase, dict[str, object]]:
    """One record's case, with a fault that has no arm yet, and its row of `meta`. `outside` names an outside event."""
    circuit = scenario.circuit
    fault = draw_fault(scenario, generator)
    terminal = int(generator.integers(len(TERMINALS)))
    load = generator.uniform(scenario.least_power, scenario.most_power)
    point = OperatingPoint._make(
        [
            load * generator.choice([-1, 1]) * circuit.rated_power,
            generator.uniform(-1, 1) * scenario.most_reactive_power * circuit.rated_power,
            circuit.dc_voltage,
            circuit.frequency + generator.uniform(-1, 1) * scenario.frequency_drift,
            generator.uniform(-math.pi, math.pi),
        ]
    )
    stiff = generator.random() < 0.5 and outside != "dc_pole_fault"  # Nothing shorts an ideal source.
    parts = Parts(
        capacitance=1 + scenario.capacitor_tolerance * generator.uniform(-1, 1, (circuit.submodules, *ARM_AXES)),
        arm_inductance=1 + scenario.inductor_tolerance * generator.uniform(-1, 1, ARM_AXES),
        cable_length=_spread(generator, 0.25, 1.5),
        stiff=stiff,
    )
    tuning, (scheme, modulation, balancing) = _tuning(generator, stiff), _scheme(scenario, generator)
    disturbances, names = _disturbances(scenario, generator, float(point.power), terminal)
    trip = None
    if outside:
        disturbances, trip = _outside(scenario, generator, outside, terminal, int(fault.onset))
    start = float(disturbances.start[0])
    facts = {
        "terminal": TERMINALS[terminal],
        "load": load,
        "power_mw": point.power / 1e6,
        "reactive_power_mvar": point.reactive_power / 1e6,
        "frequency": point.frequency,
        "modulation": modulation,
        "balancing": balancing,
        "suppression": tuning.circulating > 0,
        "dc_side": "stiff" if stiff else "weak",
        "event": outside or (names[0] if len(names) == 1 else "several"),
        "event_time": start if outside or names[0] != "none" else math.nan,
    }
    return LinkCase(point, fault, parts, tuning, scheme, disturbances, trip), facts


def _spread(generator: np.random.Generator, low: float, high: float) -> float:
    """Uniform in the logarithm."""
    return math.exp(generator.uniform(math.log(low), math.log(high)))


def _sometimes(generator: np.random.Generator, chance: float, value: float) -> float:
    return value if generator.random() < chance else 0.0


def _tuning(generator: np.random.Generator, stiff: bool) -> Tuning:
    return Tuning(
        pll=_spread(generator, 0.5, 2),
        current=_spread(generator, 0.4, 3),
        circulating=_sometimes(generator, 0.5, _spread(generator, 0.3, 4)),
        power=_spread(generator, 0.5, 3),
        dc_voltage=_spread(generator, 0.4, 0.9),
        dc_damping=_spread(generator, 0.2 if stiff else 0.8, 2),  # A cable's resonance needs more.
        leg_damping=generator.uniform(4, 8),  # With none and no suppression, the legs' resonance grows unchecked.
        feedforward=_sometimes(generator, 0.5, 1.0),
        compensation=_sometimes(generator, 0.3, generator.uniform(0, 0.5)),
        third_harmonic=_sometimes(generator, 0.3, 1.0),
    )


def _scheme(scenario: FieldConditions, generator: np.random.Generator) -> tuple[Scheme, str, str]:
    modulation = scenario.modulations[int(generator.random() * len(scenario.modulations))]
    has_carriers = modulation == "phase_shifted"
    balancing = ("full_sorting", "reduced_switching", "own_carrier")[int(generator.random() * (2 + has_carriers))]
    values = [
        generator.uniform(160, 500) * has_carriers,
        generator.choice([0.0, 0.5]),
        generator.uniform(1, 4) * (balancing == "own_carrier"),
        _spread(generator, 0.005, 0.1) * (balancing == "reduced_switching"),
        generator.choice([1, 1, 2, 5]),
    ]
    return Scheme._make(values), modulation, balancing


def _disturbances(
    scenario: FieldConditions, generator: np.random.Generator, power: float, terminal: int
) -> tuple[Disturbances, list[str]]:
    """One chance of a disturbance in each interval. Each starts from the set points that the last left."""
    circuit, interval = scenario.circuit, min(scenario.disturbance_interval, scenario.duration)
    events, names, dc_offset = [], [], 0.0
    for slot in range(math.ceil(round(scenario.duration / interval, 9))):
        name = str(generator.choice(_DISTURBANCES))
        name = name if generator.random() < scenario.disturbed_share else "none"
        # Some begin before the record does, so that records also hold a disturbance's end.
        start = slot * interval + generator.uniform(-0.03, min(0.9 * interval, scenario.duration - slot * interval))
        most, reach = scenario.most_power * circuit.rated_power, _MOST_POWER_CHANGE * circuit.rated_power
        change = (generator.uniform(max(power - reach, -most), min(power + reach, most)) - power) * ("power" in name)
        direction = generator.choice([-1, 1])
        dc_change = (-dc_offset or direction * _DC_STEP * circuit.dc_voltage) * (name == "dc_voltage_step")
        ramp, edge, length = generator.uniform(0.02, 0.2), _spread(generator, 1e-4, 5e-3), generator.uniform(0.04, 0.15)
        at = terminal if generator.random() < 0.75 else 1 - terminal
        sag = _sag(generator, generator.uniform(0.1, _DEEPEST_SAG), name == "balanced_sag", at) * ("sag" in name)
        rise, end = ramp if name == "power_ramp" else edge, start + length if "sag" in name else math.inf
        events.append((start, rise, end, change, dc_change, sag))
        names.append(name)
        power, dc_offset = power + change, dc_offset + dc_change
    return Disturbances._make(map(np.array, zip(*events, strict=True))), names


def _sag(generator: np.random.Generator, depth: float, balanced: bool, terminal: int) -> np.ndarray:
    """[phase, terminal]. An unbalanced sag takes one phase or two."""
    hit = generator.permutation(len(PHASES)) < generator.integers(1, 3)
    return depth * (hit | balanced)[:, None] * (np.arange(len(TERMINALS)) == terminal)


def _outside(
    scenario: FieldConditions, generator: np.random.Generator, name: str, terminal: int, tick: int
) -> tuple[Disturbances, Trip]:
    """An event that is no arm's fault. It starts when the fault would have."""
    start = tick * scenario.control.period
    sag = _sag(generator, generator.uniform(0.6, 1), generator.random() < 0.25, terminal) * (name == "ac_ground_fault")
    event = start, 1e-4, start + generator.uniform(0.03, 0.12), 0.0, 0.0, sag
    blocks = np.arange(len(TERMINALS)) == (terminal if generator.random() < 0.75 else 1 - terminal)
    joins_poles = generator.random() < 0.5
    values = [
        np.where(blocks & (name == "blocking"), tick, NEVER),
        tick if name == "dc_pole_fault" and joins_poles else NEVER,
        generator.integers(scenario.circuit.cable_sections + 1),
        _spread(generator, 0.1, 100),
        tick if name == "dc_pole_fault" and not joins_poles else NEVER,
    ]
    return Disturbances._make(np.array([value]) for value in event), Trip._make(values)
