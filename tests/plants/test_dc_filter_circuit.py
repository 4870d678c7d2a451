"""The DC filter's physics, against formulas and against ngspice."""

import dataclasses
import math

import jax
import numpy as np
import pytest
import scipy.signal

from hvdc_jax.errors import InputError
from hvdc_jax.plants.dc_filter import circuit, converter, network
from hvdc_jax.plants.dc_filter.faults import FAULT_POINTS, in_bank
from hvdc_jax.plants.dc_filter.measurement import ANALOG_CHANNELS
from hvdc_jax.plants.dc_filter.netlist import GROUND, Ammeter, Capacitor, Inductor, Netlist
from hvdc_jax.plants.dc_filter.parameters import Converter, Plant
from hvdc_jax.plants.dc_filter.transient import OperatingState, build_case, source_phasors, waveforms
from tests.plants import dc_filter_netlist, ngspice

PLANT = Plant()
METALLIC = OperatingState(power_pu=1.0, voltage_pu=1.0, metallic_return=True)
GROUNDED = OperatingState(power_pu=0.3, voltage_pu=0.7, metallic_return=False)
STEP, STEPS_BEFORE, STEPS_AFTER = 50e-6, 46, 400

compiled_waveforms = jax.jit(waveforms, static_argnums=(1, 2, 3, 4))
compiled_phasors = jax.jit(source_phasors)


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64(True):
        yield


@pytest.mark.parametrize(("number", "orders"), [(1, [2, 39]), (2, [12, 24])])
@pytest.mark.parametrize(("damped", "tolerance"), [(False, 0.005), (True, 0.025)])
def test_impedance_has_its_minima_at_the_tuned_orders(number, orders, damped, tolerance):
    """The resistor flattens the minimum at the 2nd harmonic, and pulls it down by 2 %."""
    values = getattr(PLANT, f"filter{number}")
    values = values if damped else dataclasses.replace(values, resistance=1e9)
    netlist = Netlist(
        [
            Inductor("supply", GROUND, "entry", 0.0, 0.0),
            *circuit.filter_elements(values, number, 50.0, in_bank("C1", 0.25)),
            Ammeter("earth", "neutral_A", GROUND),
        ]
    )
    equations, sweep = netlist.network(["supply"]), np.geomspace(1, 60, 4000)
    responses = jax.lax.map(lambda omega: network.phasor_response(equations, omega), 100 * np.pi * sweep)
    impedance = 1 / np.abs(np.asarray(responses)[..., 0] @ netlist.current("supply"))
    minima = sweep[scipy.signal.argrelmin(impedance)]
    print(f"minima at orders {minima.round(2)}")
    np.testing.assert_allclose(minima, orders, rtol=tolerance)


def test_ripple_has_the_textbook_amplitudes():
    ripple = converter.twelve_pulse_ripple(np.array([12, 24, 36, 48]), math.radians(15), math.radians(20))
    np.testing.assert_allclose(100 * np.abs(ripple) / math.sqrt(2), [2.679, 1.544, 1.639, 0.715], atol=5e-4)


@pytest.mark.parametrize(("firing", "overlap"), [(15, 20), (88, 3)])
def test_ripple_is_the_spectrum_of_two_bridges_30_degrees_apart(firing, overlap):
    firing, overlap, count = math.radians(firing), math.radians(overlap), 360_000
    angle = 2 * np.pi * (np.arange(count) + 0.5) / count

    def bridge(angle):
        since_firing = (angle - firing) % (np.pi / 3)
        incoming, outgoing = (np.cos(since_firing + firing + shift) for shift in (-np.pi / 6, np.pi / 6))
        return np.pi / 3 * np.where(since_firing < overlap, (incoming + outgoing) / 2, incoming)

    voltage = (bridge(angle) + bridge(angle - np.pi / 6)) / 2
    for order in (12, 24, 36, 48):
        expected = 2 * np.mean(voltage * np.exp(-1j * order * angle))
        assert complex(converter.twelve_pulse_ripple(order, firing, overlap)) == pytest.approx(expected, abs=1e-6)


def test_firing_angle_is_nominal_at_full_voltage_and_larger_at_reduced():
    def firing(power, voltage):
        control = converter.control_for(Converter(), power, voltage)
        return math.degrees(converter.angles(control, control.voltage, control.current)[0])

    assert [firing(0.1, 1.0), firing(1.0, 1.0)] == pytest.approx([15, 15])
    assert 20 < firing(0.8, 0.7) < firing(0.1, 0.7) < 45


def test_source_is_not_monotonic_in_load_and_has_the_other_orders():
    states = [METALLIC._replace(power_pu=power) for power in (0.1, 0.5, 1.0)]
    cases = [build_case(PLANT, state, FAULT_POINTS["F102"], 0.01) for state in states]
    amplitudes = np.abs([compiled_phasors(case)[0, :, 0] for case in cases])
    by_order = dict(zip(PLANT.converter.orders, amplitudes.T, strict=True))
    light, half, full = by_order[12]
    assert half < 0.6 * min(light, full)
    np.testing.assert_allclose([by_order[2], by_order[6]], [by_order[12] / 2, by_order[12] / 4])


def settled(state, label):
    """The case, and the rectifier's voltage and current and the inverter's current before and after."""
    case = build_case(PLANT, state, FAULT_POINTS[label], 0.01)
    stages = [network.Network(*matrices) for matrices in zip(*case.stages, strict=True)]
    means = compiled_phasors(case)[:, 0]
    return case, *(
        np.real(case.terminals @ network.phasor_response(stage, 0.0) @ mean)
        for stage, mean in zip(stages, means, strict=True)
    )


@pytest.mark.parametrize("state", [METALLIC, GROUNDED])
@pytest.mark.parametrize("label", ["F102", "F107", "F108"])
def test_converters_reach_their_set_points_and_keep_the_current(state, label):
    _, before, after = settled(state, label)
    assert before[0] == pytest.approx(state.voltage_pu * 800e3)
    assert before[0] * before[1] == pytest.approx(state.power_pu * 5e9)
    assert after[1] == pytest.approx(before[1])
    assert 0.95 * before[0] < after[0] < 1.0001 * before[0]


@pytest.mark.parametrize(("power", "current_pu"), [(1.0, 0.3), (0.1, 0.1)])
def test_a_shorted_pole_retards_the_rectifier_and_limits_its_current(power, current_pu):
    case, _, (voltage, current, inverter_current) = settled(METALLIC._replace(power_pu=power), "F101")
    assert [current / 6250, inverter_current / 6250] == pytest.approx([current_pu, current_pu - 0.1], abs=1e-6)
    assert 85 < math.degrees(converter.angles(case.control, voltage, current)[0]) < 90


@pytest.mark.parametrize("resistance", [50.0, 1e9])
def test_stepping_is_exact_however_stiff_the_circuit(resistance):
    """A series RLC circuit that 1 V charges from rest, with a time constant of down to 1e-12 s."""
    henries, farads, steps = 1e-3, 1e-6, 77
    netlist = Netlist(
        [
            Inductor("coil", GROUND, "a", henries, resistance),
            Ammeter("meter", "a", "b"),
            Capacitor("b", GROUND, farads),
        ]
    )
    transition, readout = network.discretise(
        netlist.network(["coil"]), np.zeros(1), np.ones((1, 1), complex), netlist.current("meter")[None], 5e-6
    )
    current = network.respond(transition, readout, np.array([0, 0, 0, 1.0, 0]), steps)[:, 0]
    first, second = np.roots([henries, resistance, 1 / farads])
    time = 5e-6 * np.arange(1, steps + 1)
    expected = np.real((np.exp(first * time) - np.exp(second * time)) / (henries * (first - second)))
    np.testing.assert_allclose(current, expected, atol=1e-8 * expected.max())


@pytest.mark.parametrize("position", [0.0, 0.5, 1.2])
def test_a_tap_must_lie_inside_an_arm(position):
    with pytest.raises(InputError, match="position"):
        in_bank("C1", position)


@ngspice.needs_ngspice
@pytest.mark.parametrize("state", [METALLIC, GROUNDED], ids=["C36", "C26"])
@pytest.mark.parametrize("label", ["healthy", *FAULT_POINTS])
def test_waveforms_agree_with_ngspice_through_the_fault(state, label, tmp_path):
    point, resistance = ("F101", math.inf) if label == "healthy" else (label, 0.01)
    fault_time, time = STEPS_BEFORE * STEP, STEP * np.arange(1, STEPS_BEFORE + STEPS_AFTER + 1)
    case = build_case(PLANT, state, FAULT_POINTS[point], resistance)
    ours = np.vstack(compiled_waveforms(case, STEP, fault_time, STEPS_BEFORE, STEPS_AFTER))
    # The difference is ngspice's own truncation error, which needs so short a step at the 39th harmonic.
    text = dc_filter_netlist.netlist(PLANT, state, point, resistance, fault_time, time[-1], step=1e-6)
    theirs = dc_filter_netlist.solve(text, tmp_path, ANALOG_CHANNELS, time)
    error, size = (np.sqrt(np.mean(values**2, axis=0)) for values in (ours - theirs, theirs))
    relative = error / np.maximum(size, 1e-5)  # Some channels are zero.
    print(f"largest RMS difference: {relative.max():.3%} in {ANALOG_CHANNELS[relative.argmax()]}")
    assert relative.max() < 0.01
