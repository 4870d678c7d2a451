"""The whole link for ngspice, with a switch and a diode for every IGBT, and recorded gates replayed.

It is written from the circuit diagram and shares no equation with the simulator.
"""

import itertools
import math

import numpy as np

from hvdc_jax.plants.mmc.circuit import Parts
from hvdc_jax.plants.mmc.frames import ARM_AXES
from tests.plants import ngspice

ARMS = list(np.ndindex(ARM_AXES))
GATE_EDGE = 1e-6
ON_RESISTANCE = 1e-3  # Of each switch and diode. The arm's resistance includes it.


def replay(link, case, start, gates, folder, off_resistance=1e8):
    """Runs one record in ngspice from t = 0, with no record axis on any argument.

    `start` is a CircuitState and `gates` is [period, submodule, side, phase, terminal].
    Returns the arm currents and capacitor voltages at the end of each period.
    """
    circuit, period = link.circuit.with_design(case.design), link.control.period
    point, parts = case.point, case.parts or Parts()
    farads = np.broadcast_to(circuit.capacitance * parts.capacitance, gates.shape[1:])
    henries = np.broadcast_to(circuit.arm_inductance * (parts.arm_inductance if case.parts else 1), ARM_AXES)
    cells = list(np.ndindex(gates.shape[1:]))
    lines = [
        "MMC link",
        f".model igbt sw(vt=0.5 vh=0.1 ron={ON_RESISTANCE} roff={off_resistance})",
        f".model diode d(is=1e-6 n=2 rs={ON_RESISTANCE})",
        *_gate_drivers(case.faults, gates, period, folder),
        *_cable(circuit, start, parts.cable_length),
        *itertools.chain(*(_ac_side(circuit, point, start, terminal) for terminal in range(2))),
        *itertools.chain(*(_arm(circuit, start, arm, farads, henries) for arm in ARMS)),
        ".options method=gear",
        f".tran {link.step} {len(gates) * period} 0 {link.step} uic",
    ]
    currents = [f"i(l{_name(arm)})" for arm in ARMS]
    plates = [(f"v(c{_name(cell)})", f"v({_chain(cell[1:], cell[0] + 1)})") for cell in cells]
    time, waves = ngspice.run("\n".join(lines), folder, [*currents, *itertools.chain(*plates)])
    ends = period * np.arange(1, len(gates) + 1)
    current = np.stack([np.interp(ends, time, waves[name]) for name in currents], -1)
    voltage = np.stack([np.interp(ends, time, waves[plus] - waves[minus]) for plus, minus in plates], -1)
    return current.reshape(-1, *ARM_AXES), voltage.reshape(gates.shape)


def _name(index):
    return "_".join(map(str, index))


def _chain(arm, position):
    """The node below so many of the arm's sub-modules."""
    return f"n{_name(arm)}_{position}"


def _gate_drivers(faults, gates, period, folder):
    """One digital source for all gates; ngspice is far slower with a piecewise-linear source for each."""
    t1, t2 = gates.copy(), ~gates
    for fault in faults:
        (t1 if fault.t1_open else t2)[max(fault.onset, 0) :, fault.submodule, *ARMS[fault.arm]] = False
    rows = np.where(np.stack([t1, t2], 1).reshape(len(gates), -1), "1s", "0s")
    # A switch changes state 60 % of the way along its gate's edge.
    times = np.maximum(period * np.arange(len(gates)) - 0.6 * GATE_EDGE, 0)
    table = (f"{time:.9e} {' '.join(row)}\n" for time, row in zip(times, rows, strict=True))
    (folder / "gates.txt").write_text("".join(table))
    names = [f"t{switch}_{_name(cell)}" for switch in (1, 2) for cell in np.ndindex(gates.shape[1:])]
    return [
        f"agates [{' '.join(f'd{name}' for name in names)}] recorded",
        '.model recorded d_source(input_file="gates.txt")',
        # One bridge for each gate: ngspice 39 runs out of memory on a single wide one.
        *(f"a{name} [d{name}] [g{name}] driver" for name in names),
        f".model driver dac_bridge(out_low=0 out_high=1 t_rise={GATE_EDGE} t_fall={GATE_EDGE})",
    ]


def _cable(circuit, start, length):
    """Each pole on its own, with its capacitance to earth."""
    sections = circuit.cable_sections
    km = length * circuit.cable_km / sections
    for pole, sign in (("pos", 1), ("neg", -1)):
        for node, voltage in enumerate(start.cable_voltage):
            farads = circuit.cable_capacitance_per_km * km * (0.5 if node in (0, sections) else 1)
            yield f"c{pole}{node} {pole}{node} 0 {farads} ic={sign * voltage / 2}"
        for k, current in enumerate(start.cable_current):
            henries = circuit.cable_inductance_per_km * km
            yield f"r{pole}{k} {pole}{k} {pole}mid{k} {circuit.cable_resistance_per_km * km}"
            yield f"l{pole}{k} {pole}mid{k} {pole}{k + 1} {henries} ic={sign * current}"


def _ac_side(circuit, point, start, terminal):
    peak = circuit.ac_voltage * math.sqrt(2 / 3)
    yield f"rstar{terminal} star{terminal} 0 1Meg"
    for phase in range(3):
        leg = _name((phase, terminal))
        upper, lower = start.arm_current[:, phase, terminal]
        degrees = math.degrees(point.phase) + 90 - 120 * phase
        yield f"lt{leg} ac{leg} winding{leg} {circuit.transformer_inductance} ic={upper - lower}"
        yield f"rt{leg} winding{leg} source{leg} {circuit.transformer_resistance}"
        yield f"v{leg} source{leg} star{terminal} sin(0 {peak} {point.frequency} 0 0 {degrees})"


def _arm(circuit, start, arm, farads, henries):
    side, phase, terminal = arm
    cable_end, middle = terminal * circuit.cable_sections, f"ac{_name((phase, terminal))}"
    first, last = _chain(arm, 0), _chain(arm, circuit.submodules)
    # The reactor lies on the AC side: between two inductors, the sub-modules' potential is ill-conditioned.
    resistor = f"{last} neg{cable_end}" if side else f"pos{cable_end} {first}"
    reactor = f"{middle} {first}" if side else f"{last} {middle}"
    yield f"r{_name(arm)} {resistor} {circuit.arm_resistance - circuit.submodules * ON_RESISTANCE}"
    yield f"l{_name(arm)} {reactor} {henries[arm]} ic={start.arm_current[arm]}"
    for k in range(circuit.submodules):
        cell, above, below = _name((k, *arm)), _chain(arm, k), _chain(arm, k + 1)
        yield f"c{cell} c{cell} {below} {farads[k, *arm]} ic={start.capacitor_voltage[k, *arm]}"
        yield f"s1_{cell} c{cell} {above} gt1_{cell} 0 igbt"
        yield f"d1_{cell} {above} c{cell} diode"
        yield f"s2_{cell} {above} {below} gt2_{cell} 0 igbt"
        yield f"d2_{cell} {below} {above} diode"
