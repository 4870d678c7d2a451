"""The link's physics. `pytest -s` prints the figures that docs/mmc-plant.md quotes."""

import dataclasses
import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid

from hvdc_jax.plants.mmc.circuit import advance
from hvdc_jax.plants.mmc.control import OperatingPoint
from hvdc_jax.plants.mmc.frames import ARM_AXES
from hvdc_jax.plants.mmc.link import Link, LinkCase, no_fault, run, run_period, settle, source_voltage
from hvdc_jax.plants.mmc.modulation import nearest_level_gates
from hvdc_jax.plants.mmc.open_switch import NEVER, Fault
from hvdc_jax.plants.mmc.parameters import Circuit, Control
from tests.plants import mmc_netlist
from tests.plants.ngspice import needs_ngspice

CIRCUIT = Circuit()
LINK = Link(CIRCUIT, Control(), step=2e-6)
PERIOD = LINK.control.period
CYCLE = 1000  # Control periods.
GRID = 1

# One record for each case. The grid's terminal inverts in the first three and rectifies in the others.
CASES = ["healthy", "t1", "t2", "healthy-reversed", "t1-reversed", "t2-reversed"]
HEALTHY, FAULTY = [0, 3], [1, 2, 4, 5]
FAULTY_ARMS = [(0, 0, GRID), (0, 0, GRID), (1, 1, GRID), (0, 0, GRID), (1, 2, GRID), (0, 1, GRID)]
FAULT = Fault(
    arm=np.int32([np.ravel_multi_index(arm, ARM_AXES) for arm in FAULTY_ARMS]),
    submodule=np.int32([0, 2, 8, 0, 0, 5]),
    t1_open=np.array([True, True, False] * 2),
    onset=np.int32([NEVER, 50, 50] * 2),
)
POINT = OperatingPoint(
    power=np.float32([400e6] * 3 + [-400e6] * 3),
    reactive_power=np.float32([0] * 3 + [-100e6] * 3),
    dc_voltage=np.float32([400e3] * 3 + [410e3] * 3),
    frequency=np.float32([50] * 6),
    phase=np.float32([0] * 3 + [1] * 3),
)


@pytest.fixture(scope="module")
def settled():
    return settle(LINK, POINT, 0.5)


@pytest.fixture(scope="module")
def closed_loop(settled):
    """Five cycles: the circuit at the end of each control period, the gates, and the first exposures."""

    def period(state, tick):
        state, gates = run_period(LINK, LinkCase(POINT, (FAULT,)), state, tick)
        return state, (state.circuit, gates)

    end, (states, gates) = jax.device_get(jax.lax.scan(period, settled, jnp.arange(5 * CYCLE)))
    return jax.tree.map(np.float64, states), gates, end.exposures[0].first


@functools.partial(jax.jit, static_argnames="steps")
def replayed_currents(start, gates, fault, steps):
    def period(state, inputs):
        tick, gates = inputs
        sources = [source_voltage(LINK, LinkCase(POINT, ()), tick + k) for k in range(2)]
        state, _ = advance(CIRCUIT, state, gates, sources, [fault], tick, PERIOD / steps, steps)
        return state, state.arm_current

    return jax.lax.scan(period, start, (jnp.arange(len(gates)), gates))[1]


def ac_side(states):
    """The sources' voltages and the currents into them, as [time, phase, terminal, record]."""
    time = PERIOD * np.arange(1, len(states.arm_current) + 1).reshape(-1, 1, 1, 1)
    angle = 2 * np.pi * (POINT.frequency * time - np.arange(3).reshape(3, 1, 1) / 3) + POINT.phase
    return 220e3 * np.sqrt(2 / 3) * np.cos(angle), states.arm_current[:, 0] - states.arm_current[:, 1]


def per_record(values):
    return values.reshape(len(values), -1, len(CASES)).sum(axis=1)


def rms(values):
    return np.sqrt(np.mean(np.square(values), axis=0))


def test_energy_is_conserved(closed_loop):
    states, _, _ = closed_loop
    voltage, current = ac_side(states)
    km = CIRCUIT.cable_km / CIRCUIT.cable_sections
    node_km = km * np.array([0.5, 1, 1, 1, 0.5])[:, None]
    stored = 0.5 * (
        CIRCUIT.capacitance * per_record(states.capacitor_voltage**2)
        + CIRCUIT.arm_inductance * per_record(states.arm_current**2)
        + CIRCUIT.transformer_inductance * per_record(current**2)
        + 2 * km * CIRCUIT.cable_inductance_per_km * per_record(states.cable_current**2)
        + 2 * CIRCUIT.cable_capacitance_per_km * per_record(node_km * (states.cable_voltage / 2) ** 2)
    )
    lost = (
        CIRCUIT.arm_resistance * per_record(states.arm_current**2)
        + CIRCUIT.transformer_resistance * per_record(current**2)
        + 2 * km * CIRCUIT.cable_resistance_per_km * per_record(states.cable_current**2)
    )
    taken_in = cumulative_trapezoid(-per_record(voltage * current) - lost, dx=PERIOD, axis=0, initial=0)
    error = np.abs(stored - stored[0] - taken_in).max(axis=0) / (np.abs(POINT.power) * PERIOD * len(stored))
    print(f"\nenergy error, of the energy transmitted: {error.max():.1e}")
    assert error.max() < 1e-4  # The smallest of the losses is 50 times this.


def test_ac_currents_sum_to_zero(closed_loop):
    _, current = ac_side(closed_loop[0])
    print(f"\nlargest Ia + Ib + Ic: {np.abs(current.sum(axis=1)).max():.2f} A")
    assert np.abs(current).max() > 1400
    assert np.abs(current.sum(axis=1)).max() < 0.5


def test_set_points_are_reached(closed_loop):
    states, _, _ = closed_loop
    voltage, current = ac_side(states)
    lagging_voltage = (np.roll(voltage, -1, axis=1) - np.roll(voltage, 1, axis=1)) / np.sqrt(3)
    wind_power = -(voltage * current).sum(axis=1).mean(axis=0)[0]
    reactive_power = (lagging_voltage * current).sum(axis=1).mean(axis=0)
    power_miss = np.abs(wind_power - POINT.power)[HEALTHY].max()
    reactive_miss = np.abs(reactive_power - POINT.reactive_power)[:, HEALTHY].max()
    voltage_miss = np.abs(states.cable_voltage[:, -1].mean(axis=0) - POINT.dc_voltage)[HEALTHY].max()
    print(f"\nmisses: {power_miss / 1e6:.2f} MW, {reactive_miss / 1e6:.2f} Mvar, {voltage_miss / 1e3:.2f} kV")
    assert power_miss < 1e6
    assert reactive_miss < 1e6
    assert voltage_miss < 400


def test_capacitors_are_balanced(closed_loop):
    voltage = (closed_loop[0].capacitor_voltage / (POINT.dc_voltage / 9))[..., HEALTHY]
    within_arm = np.ptp(voltage, axis=1).max()
    between_arms = np.ptp(voltage.mean(axis=(0, 1)), axis=(0, 1)).max()
    print(f"\ncapacitors apart: {within_arm:.2%} within an arm, {between_arms:.2%} between a terminal's arms")
    assert within_arm < 0.001
    assert between_arms < 0.005
    assert np.abs(voltage - 1).max() < 0.06


def test_suppression_removes_the_second_harmonic(closed_loop):
    def second_harmonic(arm_current):
        circulating = arm_current[..., HEALTHY].mean(axis=1)
        return 2 * np.abs(np.fft.rfft(circulating, axis=0)[2 * len(circulating) // CYCLE]) / len(circulating)

    link = dataclasses.replace(LINK, control=Control(circulating_bandwidth=0.0))
    start = settle(link, POINT, 0.5)
    _, unsuppressed = run(
        link, LinkCase(POINT, (no_fault(6),)), start, lambda state, _: state.circuit.arm_current, 5 * CYCLE
    )
    on, off = (
        second_harmonic(closed_loop[0].arm_current).max(),
        second_harmonic(np.asarray(unsuppressed)).min(),
    )
    print(f"\nsecond harmonic: at most {on:.1f} A, and at least {off:.1f} A without suppression")
    assert on < off / 5


def test_pll_follows_a_source_off_its_nominal_frequency():
    point = POINT._replace(frequency=np.float32([49.8, 50, 50.2] * 2))
    state = settle(LINK, point, 0.5).control
    np.testing.assert_allclose(state.pll_angle, np.tile(point.phase, (2, 1)), atol=1e-3)
    np.testing.assert_allclose(50 + state.pll_speed[GRID] / (2 * np.pi), point.frequency, atol=0.005)


def test_currents_converge_as_the_step_halves(settled, closed_loop):
    gates = closed_loop[1][:CYCLE]
    currents = [replayed_currents(settled.circuit, gates, FAULT, steps) for steps in (1, 2, 4, 10, 20)]
    coarse, fine, _, shipped = (rms(a - b).max(axis=(0, 1, 2)) for a, b in itertools.pairwise(currents))
    print(f"\nRMS change, 20-10, 10-5 and 2-1 us: {coarse.max():.2f}, {fine.max():.2f}, {shipped.max():.2f} A")
    assert fine.max() < coarse.max() / 2  # Of the worst record, since the best are down to rounding.
    assert shipped[HEALTHY].max() < 0.05
    # Where a faulty arm's current passes straight through zero, the diode's voltage acts for all of the step that
    # holds the zero. That error is of first order: up to 44 kV x 2 us / 78 mH = 1.1 A, by where in the step the zero
    # lies. This cycle has one such passage, of 0.28 A, which is 0.10 A RMS in float32 and in float64 alike.
    assert shipped[FAULTY].max() < 0.2


@pytest.mark.parametrize("record", FAULTY, ids=[CASES[record] for record in FAULTY])
def test_a_fault_shows_from_its_first_exposure(settled, closed_loop, record):
    gates, exposure = closed_loop[1][:CYCLE], closed_loop[2][record]
    faulty, healthy = (replayed_currents(settled.circuit, gates, f, 10) for f in (FAULT, no_fault(6)))
    difference = np.abs(faulty - healthy)[..., record].max(axis=(1, 2, 3))
    assert exposure // 10 >= FAULT.onset[record]
    assert np.argmax(difference > 0.01) == exposure // 10
    assert difference.max() > 100


def test_an_open_t1_holds_the_current_at_zero_and_never_discharges_its_capacitor(closed_loop):
    states, record = closed_loop[0], CASES.index("t1")
    current = states.arm_current[:, *FAULTY_ARMS[record], record]
    voltage = states.capacitor_voltage[FAULT.onset[record] :, FAULT.submodule[record], *FAULTY_ARMS[record]]
    assert np.mean(np.abs(current) < 0.01) > 0.05
    assert np.diff(voltage[:, record]).min() >= 0
    assert np.diff(voltage[:, CASES.index("healthy")]).min() < 0


@needs_ngspice
@pytest.mark.parametrize("record", range(len(CASES)), ids=CASES)
def test_agrees_with_ngspice(settled, closed_loop, record, tmp_path):
    states, gates = jax.tree.map(lambda x: x[:CYCLE, ..., record], closed_loop[:2])
    point, fault, start = jax.tree.map(lambda x: x[..., record], (POINT, FAULT, settled.circuit))
    arms, capacitors = mmc_netlist.replay(LINK, LinkCase(point, (fault,)), start, gates, tmp_path)
    ours, theirs = (np.stack([i[:, 0], i[:, 1], i[:, 0] - i[:, 1]], 1) for i in (states.arm_current, arms))
    current_error = (rms(ours - theirs) / rms(theirs)).max()
    voltage_error = np.abs(states.capacitor_voltage - capacitors).max()
    print(f"\n{CASES[record]}: worst current {current_error:.2%} RMS, worst capacitor {voltage_error:.0f} V")
    assert current_error < 0.005
    assert voltage_error < 25


@pytest.mark.parametrize("submodules", [1, 9, 40, 200])
def test_modulation_picks_what_a_sort_would(submodules):
    generator = np.random.default_rng(0)
    voltage = np.float32(generator.integers(1, 6, (submodules, *ARM_AXES, 20)))  # With many ties.
    current = np.float32(generator.normal(size=voltage.shape[1:]))
    index = np.float32(generator.uniform(-0.2, 1.2, current.shape))
    rank = np.argsort(np.argsort(voltage * np.sign(current), axis=0, kind="stable"), axis=0)
    expected = rank < np.round(submodules * index)
    np.testing.assert_array_equal(nearest_level_gates(index, jnp.asarray(voltage), current), expected)
