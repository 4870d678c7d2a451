"""The DC filter plant as an ngspice netlist, written from the diagram and not from the library's elements.

Only the converters' EMFs and the initial state come from the library. A wrong initial state would show as a
transient in ngspice alone. Every transformer is a 0 V source, and the fault is a switch.
"""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from hvdc_jax.plants.dc_filter import circuit, network, transient
from hvdc_jax.plants.dc_filter.faults import FAULT_POINTS, FaultPoint
from hvdc_jax.plants.dc_filter.netlist import GROUND, Inductor, Netlist
from hvdc_jax.plants.dc_filter.parameters import Converter, Filter, Line, Plant
from hvdc_jax.plants.dc_filter.transient import FilterCase, OperatingState
from tests.plants import ngspice

Values = dict[str, float]

LINE_ENDS = ("A1", "A2", "B1", "B2")
# The vectors that add up to each channel, with their factors.
CHANNELS: dict[str, Values] = {
    "IZ1T11rms": {"i(vunbalance_C1)": 1},
    "IZ1T12rms": {"i(vunbalance_C2)": 1},
    "IZ1Mrms": {"i(vlow1)": 1},
    "IZ1L2rms": {"i(l_L12)": 1},
    "IZ1Rrms": {"i(vr1)": 1},
    "IZ1L1rms": {"i(vlow1)": 1, "i(vr1)": -1},
    "IZ2T21rms": {"i(vunbalance_C3)": 1},
    "IZ2Mrms": {"i(vlow2)": 1},
    "IZ2L2rms": {"i(l_L22)": 1},
    "IZ2Rrms": {"i(vr2)": 1},
    "IZ2L1rms": {"i(vlow2)": 1, "i(vr2)": -1},
    "IZrms": {"i(vhigh)": 1},
    "IZPrms": {"i(vlow1)": 1, "i(vlow2)": 1},
    "DIFrms": {"i(vhigh)": 1, "i(vlow1)": -1, "i(vlow2)": -1},
    **{f"UdCH_{end}": {f"v(line_{end})": 1e-3} for end in LINE_ENDS},
    **{f"IdLH_{end}": {f"i(v{end})": 1e-3} for end in LINE_ENDS},
}
VECTORS = sorted({vector for terms in CHANNELS.values() for vector in terms})
FAULT_NODES = {
    "F101": "entry",
    "F102": "above_l1_1",
    "F103": "above_tank_1",
    "F104": "below_tank_1",
    "F105": "above_l1_2",
    "F106": "above_tank_2",
    "F107": "below_tank_2",
}


def solve(text: str, folder: Path, names: Sequence[str], at: np.ndarray) -> np.ndarray:
    """Runs a netlist, and gives the [time, channel] instantaneous values of these channels at these times."""
    time, vectors = ngspice.run(text, folder, VECTORS)
    waves = [sum(factor * vectors[vector] for vector, factor in CHANNELS[name].items()) for name in names]
    return np.stack([np.interp(at, time, wave) for wave in waves], axis=1)


def netlist(
    plant: Plant,
    state: OperatingState,
    label: str,
    fault_resistance: float,
    fault_time: float,
    duration: float,
    step: float,
    shift: float = 0.0,
) -> str:
    """One record's netlist. An infinite `fault_resistance` leaves the plant healthy.

    `shift` moves a bank fault from the middle of its tenth, by that fraction of the string.
    """
    point = FAULT_POINTS[label]._replace(position=FAULT_POINTS[label].position + shift)
    emfs, voltages, currents = _from_library(plant, state, point, fault_resistance)
    tenth = int(label[1:]) - 108
    taps = {"C1" if tenth < 10 else "C3": (tenth % 10 + 0.5) / 10 + shift} if tenth >= 0 else {}
    lines = [
        *_converters(plant.converter, emfs, fault_time, currents),
        "vhigh pole_A entry 0",
        *_bank("C1", plant.filter1, 0.5, "above_l1_1", taps),
        *_bank("C2", plant.filter1, 0.5, "above_l1_1", taps),
        *_bank("C3", plant.filter2, 1.0, "above_l1_2", taps),
        *_tuning(1, plant.filter1, plant.converter.frequency, currents),
        *_tuning(2, plant.filter2, plant.converter.frequency, currents),
        *_lines(plant.line, state.metallic_return, currents),
    ]
    if math.isfinite(fault_resistance):
        lines += [
            f"vstrike strike 0 pwl({fault_time + 1e-8} 0 {fault_time + 2e-8} 1)",
            f"sfault {FAULT_NODES.get(label, 'tap')} 0 strike 0 fault",
            f".model fault sw(vt=0.5 ron={fault_resistance} roff=1e15)",
        ]
    used = {word for line in lines for word in line.split()[1:3]}
    lines += [f".ic v({node})={volts}" for node, volts in voltages.items() if node in used]
    # The trapezoidal rule would ring on after so stiff a fault.
    return "\n".join(["DC filter", *lines, ".options method=gear", f".tran {step} {duration} 0 {step} uic"])


@jax.jit
def _sources_and_start(case: FilterCase) -> tuple[jax.Array, jax.Array]:
    emfs = transient.source_phasors(case)
    healthy = jax.tree.map(lambda matrices: matrices[0], case.stages)
    return emfs, network.steady_state(healthy, case.angular_frequencies, emfs[0], np.zeros(1))[0]


def _from_library(
    plant: Plant, state: OperatingState, point: FaultPoint, fault_resistance: float
) -> tuple[np.ndarray, Values, Values]:
    """The [stage, order, converter] EMFs, and the node voltages and inductor currents at 0 s."""
    case = transient.build_case(plant, state, point, fault_resistance)
    with jax.enable_x64(True):
        emfs, start = map(np.asarray, _sources_and_start(case))
    elements = circuit.healthy_elements(plant, state.metallic_return, point)
    rows = Netlist(elements)
    nodes = {node for part in elements for node in (part.start, part.end)} - {GROUND}
    inductors = [part.name for part in elements if isinstance(part, Inductor)]
    voltages = {node: start[rows.voltage(node).argmax()] for node in sorted(nodes)}
    return emfs, voltages, {name: start[rows.current(name).argmax()] for name in inductors}


def _reactor(name: str, start: str, end: str, henries: float, ohms: float, currents: Values) -> list[str]:
    return [f"l_{name} {start} x_{name} {henries} ic={currents[name]}", f"r_{name} x_{name} {end} {ohms}"]


def _converters(converter: Converter, emfs: np.ndarray, fault_time: float, currents: Values) -> list[str]:
    def emf(index: int) -> str:
        before, after = (
            "+".join(
                f"{abs(phasor)}*cos({2 * math.pi * converter.frequency * order}*time+({np.angle(phasor)}))"
                for order, phasor in zip(converter.orders, stage[:, index], strict=True)
                if phasor
            )
            for stage in emfs
        )
        return f"v = time <= {fault_time + 1e-8} ? {before} : {after}"

    henries = converter.smoothing_inductance + converter.commutation_inductance
    ohms = converter.commutation_resistance + converter.control_resistance
    return [
        f"brectifier valves_A neutral_A {emf(0)}",
        *_reactor("rectifier", "valves_A", "pole_A", henries, ohms, currents),
        *_reactor("inverter", "pole_B", "valves_B", henries, ohms, currents),
        f"binverter neutral_B valves_B {emf(1)}",
    ]


def _bank(bank: str, values: Filter, share: float, bottom: str, taps: Values) -> list[str]:
    arm, left, right = values.bank_capacitance * share, f"{bank}_left", f"{bank}_right"
    upper, lower = [("entry", left, arm)], [(left, bottom, arm)]
    if bank in taps:
        depth = 2 * taps[bank]  # In arms.
        if depth < 1:
            upper = [("entry", "tap", arm / depth), ("tap", left, arm / (1 - depth))]
        else:
            lower = [(left, "tap", arm / (depth - 1)), ("tap", bottom, arm / (2 - depth))]
    lines = [f"vunbalance_{bank} {left} {right} 0"]
    others = [("entry", right, arm * (1 + values.arm_mismatch)), (right, bottom, arm)]
    for index, (start, end, farads) in enumerate(upper + lower + others):
        lines += [
            f"c_{bank}_{index} {start} {end} {farads}",
            f"r_{bank}_{index} {start} {end} {values.discharge_time / farads}",
        ]
    return lines


def _tuning(n: int, values: Filter, frequency: float, currents: Values) -> list[str]:
    top, middle, low = f"above_l1_{n}", f"above_tank_{n}", f"below_tank_{n}"
    loss = 2 * math.pi * 12 * frequency / values.reactor_quality
    return [
        *_reactor(f"L{n}1", top, middle, values.l1_inductance, values.l1_inductance * loss, currents),
        *_reactor(f"L{n}2", middle, low, values.l2_inductance, values.l2_inductance * loss, currents),
        f"ctuning{n} {middle} {low} {values.tuning_capacitance}",
        f"rdamping{n} {top} damping{n} {values.resistance}",
        f"vr{n} damping{n} {low} 0",
        f"vlow{n} {low} neutral_A 0",
    ]


def _lines(line: Line, metallic: bool, currents: Values) -> list[str]:
    km = line.length_km / line.sections
    ends = {1: ("pole_A", "pole_B"), 2: ("neutral_A", "neutral_B") if metallic else ("0", "0")}
    lines = []
    for pole, (start, end) in ends.items():
        nodes = [f"line_A{pole}", *(f"line_{pole}_{k}" for k in range(1, line.sections)), f"line_B{pole}"]
        lines += [f"vA{pole} {start} {nodes[0]} 0", f"vB{pole} {nodes[-1]} {end} 0"]
        for node in nodes:
            share = 0.5 if node in (nodes[0], nodes[-1]) else 1
            lines += [f"c_{node} {node} 0 {line.capacitance_per_km * km * share}"]
        for near, far in itertools.pairwise(nodes):
            henries, ohms = line.inductance_per_km * km, line.resistance_per_km * km
            lines += _reactor(f"{near}_to_{far}", near, far, henries, ohms, currents)
    henries = line.inductance_per_km * line.electrode_line_km
    ohms = line.resistance_per_km * line.electrode_line_km + line.electrode_resistance
    for station in "B" if metallic else "AB":
        lines += _reactor(f"electrode_{station}", f"neutral_{station}", "0", henries, ohms, currents)
    return lines + [f"cneutral_{station} neutral_{station} 0 {line.neutral_capacitance}" for station in "AB"]
