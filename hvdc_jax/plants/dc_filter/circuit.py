"""The circuit, element by element. docs/dc-filter-plant.md has the diagram.

Station A is the rectifier, with the filters; B is the inverter. Filter currents are positive from the pole
towards the neutral bus, and line currents from A towards B. Every wiring and fault point gives the same
number of unknowns, so that all records share one compiled program.
"""

import itertools
import math

import numpy as np

from hvdc_jax.plants.dc_filter.faults import FaultPoint, in_bank
from hvdc_jax.plants.dc_filter.netlist import GROUND, Ammeter, Capacitor, Element, Inductor, Netlist, Resistor
from hvdc_jax.plants.dc_filter.parameters import Filter, Line, Plant

SOURCES = ("rectifier", "inverter")
BANKS = {1: ("C1", "C2"), 2: ("C3",)}


def healthy_elements(plant: Plant, metallic_return: bool, point: FaultPoint) -> list[Element]:
    """The whole pole, with a node ready at the fault point."""
    converter, line = plant.converter, plant.line
    inductance = converter.smoothing_inductance + converter.commutation_inductance
    resistance = converter.commutation_resistance + converter.control_resistance
    # A spare node in a string changes nothing, and keeps the number of unknowns fixed.
    tap = in_bank("C1", 0.25) if math.isnan(point.position) else point
    return [
        Inductor("rectifier", "neutral_A", "pole_A", inductance, resistance),
        Ammeter("high_side", "pole_A", "entry"),
        *filter_elements(plant.filter1, 1, converter.frequency, tap),
        *filter_elements(plant.filter2, 2, converter.frequency, tap),
        *_conductor(line, 1, "pole_A", "pole_B"),
        Inductor("inverter", "pole_B", "neutral_B", inductance, resistance),
        *_return_path(line, metallic_return),
    ]


def filter_elements(values: Filter, number: int, frequency: float, tap: FaultPoint) -> list[Element]:
    """One filter, from the node "entry" to the neutral bus."""
    above_l1, above_tank, below_tank = f"above_l1_{number}", f"above_tank_{number}", f"below_tank_{number}"
    ohms_per_henry = 12 * 2 * math.pi * frequency / values.reactor_quality
    l1, l2 = values.l1_inductance, values.l2_inductance
    capacitance = values.bank_capacitance / len(BANKS[number])
    return [
        *(part for bank in BANKS[number] for part in _bridge(values, bank, capacitance, above_l1, tap)),
        Inductor(f"L{number}1", above_l1, above_tank, l1, l1 * ohms_per_henry),
        Inductor(f"L{number}2", above_tank, below_tank, l2, l2 * ohms_per_henry),
        Capacitor(above_tank, below_tank, values.tuning_capacitance),
        Resistor(f"R{number}", above_l1, below_tank, values.resistance),
        Ammeter(f"low_side_{number}", below_tank, "neutral_A"),
    ]


def _bridge(values: Filter, bank: str, capacitance: float, bottom: str, tap: FaultPoint) -> list[Element]:
    """An H-bridge. Two arms in series and two strings in parallel give each arm the bank's capacitance."""
    left, right = f"{bank}_left", f"{bank}_right"
    string = {0.0: "entry", 0.5: left, 1.0: bottom} | ({tap.position: tap.node} if tap.section == bank else {})
    pieces = [
        *((string[a], string[b], capacitance * 0.5 / (b - a)) for a, b in itertools.pairwise(sorted(string))),
        ("entry", right, capacitance * (1 + values.arm_mismatch)),
        (right, bottom, capacitance),
    ]
    return [
        *(Capacitor(start, end, farads, farads / values.discharge_time) for start, end, farads in pieces),
        Ammeter(f"unbalance_{bank}", left, right),
    ]


def _conductor(line: Line, pole: int, start: str, end: str) -> list[Element]:
    """A pole's conductor as pi sections, with an ammeter at each station."""
    km = line.length_km / line.sections
    nodes = [f"line_A{pole}", *(f"line_{pole}_{k}" for k in range(1, line.sections)), f"line_B{pole}"]
    elements: list[Element] = [Ammeter(nodes[0], start, nodes[0]), Ammeter(nodes[-1], nodes[-1], end)]
    for near, far in itertools.pairwise(nodes):
        elements += [
            Capacitor(near, GROUND, line.capacitance_per_km * km / 2),
            Inductor(f"{near}_to_{far}", near, far, line.inductance_per_km * km, line.resistance_per_km * km),
            Capacitor(far, GROUND, line.capacitance_per_km * km / 2),
        ]
    return elements


def _return_path(line: Line, metallic: bool) -> list[Element]:
    """Pole 2's conductor and the electrode lines. Whichever is out of service is earthed at both ends."""
    inductance = line.inductance_per_km * line.electrode_line_km
    resistance = line.resistance_per_km * line.electrode_line_km + line.electrode_resistance
    return [
        Capacitor("neutral_A", GROUND, line.neutral_capacitance),
        Capacitor("neutral_B", GROUND, line.neutral_capacitance),
        Inductor("electrode_A", GROUND if metallic else "neutral_A", GROUND, inductance, resistance),
        Inductor("electrode_B", "neutral_B", GROUND, inductance, resistance),
        *(_conductor(line, 2, "neutral_A", "neutral_B") if metallic else _conductor(line, 2, GROUND, GROUND)),
    ]


def probes(netlist: Netlist) -> dict[str, np.ndarray]:
    """What each analog channel measures, in its own unit."""
    current, voltage = netlist.current, netlist.voltage
    low_sides = current("low_side_1") + current("low_side_2")
    line_ends = ("A1", "A2", "B1", "B2")
    return {
        "IZ1T11rms": current("unbalance_C1"),
        "IZ1T12rms": current("unbalance_C2"),
        "IZ1Mrms": current("low_side_1"),
        "IZ1L2rms": current("L12"),
        "IZ1Rrms": current("R1"),
        "IZ1L1rms": current("low_side_1") - current("R1"),  # L11 has no transformer of its own.
        "IZ2T21rms": current("unbalance_C3"),
        "IZ2Mrms": current("low_side_2"),
        "IZ2L2rms": current("L22"),
        "IZ2Rrms": current("R2"),
        "IZ2L1rms": current("low_side_2") - current("R2"),
        "IZrms": current("high_side"),
        "IZPrms": low_sides,
        "DIFrms": current("high_side") - low_sides,
        **{f"UdCH_{end}": voltage(f"line_{end}") / 1e3 for end in line_ends},
        **{f"IdLH_{end}": current(f"line_{end}") / 1e3 for end in line_ends},
    }


def terminals(netlist: Netlist) -> np.ndarray:
    """What the converters control: the rectifier's voltage and current, and the inverter's current."""
    return np.array([netlist.voltage("pole_A", "neutral_A"), *map(netlist.current, SOURCES)])
