"""What chance decides about one record in the field: its parts, its operating point and its events.

docs/mmc-plant.md lists the ranges. Every record makes the same draws, so no choice shifts the later ones.
Seconds and ohms are written for the reference circuit, and scaled to the record's own.
"""

import math

import numpy as np

from hvdc_jax.plants.chance import log_uniform
from hvdc_jax.plants.mmc.circuit import Parts
from hvdc_jax.plants.mmc.conditions import FieldConditions
from hvdc_jax.plants.mmc.control import OperatingPoint
from hvdc_jax.plants.mmc.controllers import draw_control, draw_scheme, draw_tuning
from hvdc_jax.plants.mmc.events import Disturbances, Trip
from hvdc_jax.plants.mmc.fault_plan import draw_fault, draw_further, made_older, with_kind
from hvdc_jax.plants.mmc.frames import ARM_AXES, PHASES, TERMINALS
from hvdc_jax.plants.mmc.link import LinkCase
from hvdc_jax.plants.mmc.open_switch import NEVER
from hvdc_jax.plants.mmc.parameters import Design

_DISTURBANCES = ("power_step", "power_ramp", "balanced_sag", "unbalanced_sag", "dc_voltage_step")
_MOST_POWER_CHANGE, _DEEPEST_SAG, _DC_STEP = 0.5, 0.5, 0.05
_TRIP_DELAYS = (1.0, 1.5), (4.0, 3.0)  # The least and the most cycles from a fault to blocking, and on to the opening.


def draw(
    scenario: FieldConditions, generator: np.random.Generator, outside: str = "", design: Design | None = None
) -> tuple[LinkCase, dict[str, object]]:
    """One record's case, with faults that have no arm yet, and its row of `meta`. `outside` names an outside event."""
    circuit = scenario.circuit.with_design(design)
    # What a scenario may leave out draws from streams of its own, so that it shifts no other draw.
    for_faults, for_control = generator.spawn(2)
    fault = draw_fault(scenario, generator)
    faults = [made_older(scenario, fault, scenario.older_fault_share, for_faults)]
    while len(faults) < scenario.faults:
        faults.append(draw_further(scenario, faults, scenario.multiple_fault_share, for_faults))
    faults = [with_kind(fault, scenario.fault_kinds, for_faults) for fault in faults]
    terminal = int(generator.integers(len(TERMINALS)))
    load = generator.uniform(scenario.least_power, scenario.most_power)
    point = OperatingPoint._make(
        [
            load * generator.choice([-1, 1]) * circuit.rated_power,
            generator.uniform(-1, 1) * scenario.most_reactive_power * circuit.rated_power,
            float(circuit.dc_voltage),
            circuit.frequency + generator.uniform(-1, 1) * scenario.frequency_drift,
            generator.uniform(-math.pi, math.pi),
        ]
    )
    stiff = generator.random() < 0.5 and outside != "dc_pole_fault"  # Nothing shorts an ideal source.
    capacitors = circuit.submodules, *ARM_AXES
    loss = (for_faults.random(capacitors) < scenario.aged_share) * for_faults.uniform(
        0, scenario.most_ageing, capacitors
    )
    parts = Parts(
        capacitance=(1 + scenario.capacitor_tolerance * generator.uniform(-1, 1, capacitors)) * (1 - loss),
        arm_inductance=1 + scenario.inductor_tolerance * generator.uniform(-1, 1, ARM_AXES),
        cable_length=log_uniform(generator, 0.25, 1.5),
        stiff=stiff,
    )
    tuning, control = draw_control(scenario, circuit, draw_tuning(circuit, stiff, generator), stiff, for_control)
    scheme, modulation, balancing = draw_scheme(scenario, circuit, generator)
    disturbances, names = _disturbances(scenario, generator, float(point.power), terminal)
    trip = None
    if outside:
        disturbances, trip = _outside(scenario, generator, outside, terminal, int(fault.onset))
        if scenario.unearthed_share:
            is_unearthed = np.count_nonzero(disturbances.sag) == 2 and for_control.random() < scenario.unearthed_share
            disturbances = disturbances._replace(unearthed=np.array([float(is_unearthed)]))
    elif scenario.trip_share:
        trip = _protection(scenario, for_control, terminal, int(fault.onset))
    start = float(disturbances.start[0])
    facts = {
        "terminal": TERMINALS[terminal],
        "load": load,
        "power_mw": point.power / 1e6,
        "reactive_power_mvar": point.reactive_power / 1e6,
        "submodules": circuit.submodules,
        "nominal_frequency": circuit.frequency,
        "frequency": point.frequency,
        "control": control,
        "modulation": modulation,
        "balancing": balancing,
        "suppression": tuning.circulating > 0,
        "dc_side": "stiff" if stiff else "weak",
        "event": outside or (names[0] if len(names) == 1 else "several"),
        "event_time": start if outside or names[0] != "none" else math.nan,
        **_event_facts(scenario, disturbances, trip, terminal),
    }
    return LinkCase(point, tuple(faults), parts, tuning, scheme, disturbances, trip, design), facts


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
        latest = min(0.9 * interval, scenario.duration - slot * interval)
        start = slot * interval + generator.uniform(-0.03 * circuit.time_scale, latest)
        most, reach = scenario.most_power * circuit.rated_power, _MOST_POWER_CHANGE * circuit.rated_power
        change = (generator.uniform(max(power - reach, -most), min(power + reach, most)) - power) * ("power" in name)
        direction = generator.choice([-1, 1])
        dc_change = (-dc_offset or direction * _DC_STEP * circuit.dc_voltage) * (name == "dc_voltage_step")
        spans = generator.uniform(0.02, 0.2), log_uniform(generator, 1e-4, 5e-3), generator.uniform(0.04, 0.15)
        ramp, edge, length = (span * circuit.time_scale for span in spans)
        at = terminal if generator.random() < 0.75 else 1 - terminal
        sag = _sag(generator, generator.uniform(0.1, _DEEPEST_SAG), name == "balanced_sag", at) * ("sag" in name)
        rise, end = ramp if name == "power_ramp" else edge, start + length if "sag" in name else math.inf
        events.append((start, rise, end, change, dc_change, sag))
        names.append(name)
        power, dc_offset = power + change, dc_offset + dc_change
    return Disturbances._make([*map(np.array, zip(*events, strict=True)), None]), names


def _sag(generator: np.random.Generator, depth: float, balanced: bool, terminal: int) -> np.ndarray:
    """[phase, terminal]. An unbalanced sag takes one phase or two."""
    hit = generator.permutation(len(PHASES)) < generator.integers(1, 3)
    return depth * (hit | balanced)[:, None] * (np.arange(len(TERMINALS)) == terminal)


def _outside(
    scenario: FieldConditions, generator: np.random.Generator, name: str, terminal: int, tick: int
) -> tuple[Disturbances, Trip]:
    """An event that is no arm's fault. It starts when the fault would have."""
    start, circuit = tick * scenario.control.period, scenario.circuit
    sag = _sag(generator, generator.uniform(0.6, 1), generator.random() < 0.25, terminal) * (name == "ac_ground_fault")
    event = start, 1e-4 * circuit.time_scale, start + generator.uniform(0.03, 0.12) * circuit.time_scale, 0.0, 0.0, sag
    blocks = np.arange(len(TERMINALS)) == (terminal if generator.random() < 0.75 else 1 - terminal)
    joins_poles = generator.random() < 0.5
    values = [
        np.where(blocks & (name == "blocking"), tick, NEVER),
        tick if name == "dc_pole_fault" and joins_poles else NEVER,
        generator.integers(circuit.cable_sections + 1),
        log_uniform(generator, 0.1, 100) * circuit.impedance_scale,
        tick if name == "dc_pole_fault" and not joins_poles else NEVER,
        None,
    ]
    return Disturbances._make([*(np.array([value]) for value in event), None]), Trip._make(values)


def _protection(scenario: FieldConditions, generator: np.random.Generator, terminal: int, tick: int) -> Trip:
    """With the chance `trip_share`, the terminal blocks some cycles after `tick`, and its breaker opens after that."""
    cycle = 1 / (scenario.circuit.frequency * scenario.control.period)
    trips = (np.arange(len(TERMINALS)) == terminal) & (generator.random() < scenario.trip_share)
    times = tick + np.cumsum(cycle * generator.uniform(*_TRIP_DELAYS)).round().astype(int)
    block, opening = (np.where(trips, time, NEVER) for time in times)
    return Trip._make([block, NEVER, 0, 1.0, NEVER, opening])


def _event_facts(
    scenario: FieldConditions, disturbances: Disturbances, trip: Trip | None, terminal: int
) -> dict[str, object]:
    """The first disturbance's sag at the recorded terminal, the kind of DC fault, and the breaker's opening."""
    sag = np.asarray(disturbances.sag)[0, :, terminal]
    retained = 1 - sag.max()
    if disturbances.unearthed is not None and disturbances.unearthed[0]:
        retained = math.hypot(1 / 2, retained * math.sqrt(3) / 2)
    opening = NEVER if trip is None or trip.opening is None else int(trip.opening[terminal])
    is_short, is_earthed = (trip is not None and getattr(trip, name) != NEVER for name in ("short", "earth"))
    return {
        "sag_phases": "".join(np.compress(sag > 0, list("abc"))) or "none",
        "sag_retained": retained,
        "sag_end": float(disturbances.end[0]) if sag.any() else math.nan,
        "dc_fault": "pole_to_pole" if is_short else "pole_to_earth" if is_earthed else "none",
        "opening_time": math.nan if opening == NEVER else opening * scenario.control.period,
    }
