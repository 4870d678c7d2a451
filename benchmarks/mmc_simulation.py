"""The MMC simulator beside pulsim, per terminal and simulated second.

Ours is the whole `mmc_paper` data set, with compilation, settling and noise on the clock but only the
recorded span counted. pulsim gets a process on every core, warmed up, and an easier job: one healthy
terminal on a stiff DC source, in open loop, with its insertion counts tabulated beforehand.
"""

import cmath
import math
import multiprocessing
import time
from collections.abc import Iterator

import jax
import numpy as np

from benchmarks.measure import Options, Row, measured, operations
from hvdc_jax.plants.mmc import link
from hvdc_jax.plants.mmc.control import OperatingPoint
from hvdc_jax.plants.mmc.frames import TERMINALS
from hvdc_jax.plants.mmc.scenario import PaperScenario, simulate
from hvdc_jax.runtime import usable_cores

TARGET = 50


def pulsim_terminal(scenario: PaperScenario) -> float:
    """Simulates one record of one terminal. Returns the RMS of Ia in kA, to show that it carried the load."""
    import pulsim

    circuit, period = scenario.circuit, scenario.control.period
    omega, half_dc = math.tau * circuit.frequency, circuit.dc_voltage / 2
    current = scenario.power / (1.5 * circuit.peak_phase_voltage)
    resistance = circuit.transformer_resistance + circuit.arm_resistance / 2
    # In open loop the capacitors' ripple acts as a capacitor in series with the AC current.
    reactance = omega * circuit.ac_inductance - circuit.submodules / (12 * omega * circuit.capacitance)
    emf = circuit.peak_phase_voltage + complex(resistance, reactance) * current
    mid_periods = period * (np.arange(round(scenario.duration / period) + 2) + 0.5)

    builder, arms = pulsim.CircuitBuilder(), []
    builder.add_voltage_source("v_pos", "pos", "gnd", half_dc)
    builder.add_voltage_source("v_neg", "gnd", "neg", half_dc)
    builder.add_resistor("r_star", "star", "gnd", 1e6)
    for number, phase in enumerate("abc"):
        lag = number * math.tau / 3
        ac_current = current * math.cos(lag)
        source = 0.0, circuit.peak_phase_voltage, circuit.frequency, math.pi / 2 - lag
        builder.add_sine_voltage_source(f"v_{phase}", f"source_{phase}", "star", *source)
        builder.add_resistor(f"r_{phase}", f"winding_{phase}", f"source_{phase}", circuit.transformer_resistance)
        builder.add_inductor(f"l_{phase}", phase, f"winding_{phase}", circuit.transformer_inductance, ac_current)
        wave = abs(emf) * np.cos(omega * mid_periods + cmath.phase(emf) - lag)
        for arm, top, bottom, sign in ((f"{phase}p", "pos", phase, 1), (f"{phase}n", phase, "neg", -1)):
            levels = np.round(circuit.submodules * (0.5 - sign * wave / circuit.dc_voltage)).astype(int).tolist()
            arm_current = scenario.power / circuit.dc_voltage / 3 + sign * ac_current / 2
            builder.add_inductor(f"l_{arm}", arm, bottom, circuit.arm_inductance, arm_current)
            arms.append(
                pulsim.add_mmc_thevenin_arm(
                    builder,
                    f"arm_{arm}",
                    top,
                    arm,
                    n_sm=circuit.submodules,
                    c_sm=circuit.capacitance,
                    r_on=circuit.arm_resistance / circuit.submodules,
                    v_c_preset=[circuit.dc_voltage / circuit.submodules] * circuit.submodules,
                    n_on=lambda t, levels=levels: levels[int(t / period)],
                )
            )
    result = pulsim.simulate(builder, scenario.duration, scenario.step, mmc_arms=arms)
    return float(np.sqrt(np.mean(np.square(result.i("l_a"))))) / 1e3


def time_pulsim(scenario: PaperScenario, runs_per_core: int) -> tuple[float, float]:
    """Seconds per terminal and simulated second, and the RMS of Ia."""
    cores = usable_cores()
    with multiprocessing.get_context("spawn").Pool(cores) as pool:
        pool.map(pulsim_terminal, [scenario] * cores, chunksize=1)
        start = time.perf_counter()
        currents = pool.map(pulsim_terminal, [scenario] * cores * runs_per_core, chunksize=1)
        return (time.perf_counter() - start) / (len(currents) * scenario.duration), currents[0]


def rows(options: Options) -> Iterator[Row]:
    scenario = PaperScenario()
    with measured() as usage:
        data = simulate(scenario)
    plant = link.Link(scenario.circuit, scenario.control, scenario.step)
    case = link.LinkCase(OperatingPoint._make(jax.numpy.ones((5, len(data)))), (link.no_fault(len(data)),))
    period = operations(
        lambda state, tick: link.run_period(plant, case, state, tick), link.load_flow_state(plant, case, 0), 0
    )
    usage.operations = period * scenario.duration / scenario.control.period
    cost, theirs = time_pulsim(scenario, runs_per_core=2 if options.short else 10)
    ours = float(np.sqrt(np.mean(data.signals[data.labels == data.healthy, :, 0] ** 2)))
    seconds, agrees = cost * len(data) * len(TERMINALS) * scenario.duration, math.isclose(ours, theirs, rel_tol=0.1)
    check = f"Ia {ours:.2f} kA RMS, peer {theirs:.2f} in open loop"
    yield Row(f"MMC, {len(data)} links", usage, "pulsim", seconds, TARGET, agrees, check)
