"""Each terminal's controller: from measurements to the share of each arm's sub-modules to insert.

The wind farm's end holds the active power and the grid's end the DC voltage. Both hold their reactive power.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from hvdc_jax.plants.mmc.circuit import CircuitState, ac_current, circulating_current, dc_voltage, is_bypassed
from hvdc_jax.plants.mmc.frames import AT_GRID, SIDE_SIGN, TOWARDS_AC, Array, Frame, Value, computed_once, total
from hvdc_jax.plants.mmc.parameters import Circuit, Control

# Each PI controller's corner, as a fraction of its bandwidth. A quarter damps the loop critically.
_PI_CORNER = 0.25
_ENERGY_FILTER = 0.2  # Of the AC frequency, to keep the arms' ripple out of their energy control.

_DQ = tuple[jax.Array, jax.Array]


class OperatingPoint(NamedTuple):
    """Each field is [record]."""

    power: jax.Array  # W, from the wind farm into the link.
    reactive_power: jax.Array  # var, from each converter into its AC source.
    dc_voltage: jax.Array  # V, pole to pole, at the grid's end.
    frequency: jax.Array  # Hz, of both AC sources.
    phase: jax.Array  # rad: phase a's voltage is the cosine of this at t = 0.


class Tuning(NamedTuple):
    """How each record's controller departs from `Control`. Each field is [record]; the defaults change nothing."""

    pll: Value = 1.0  # This and the next five are factors on a bandwidth, or on the damping resistance.
    current: Value = 1.0
    circulating: Value = 1.0
    power: Value = 1.0
    dc_voltage: Value = 1.0
    dc_damping: Value = 1.0
    leg_damping: Value = 0.0  # Ohms that each arm emulates against currents from leg to leg.
    feedforward: Value = 0.0  # The share of the power order that goes straight to the current loop.
    compensation: Value = 0.0  # The share of an arm's capacitor ripple that its insertion index corrects for.
    third_harmonic: Value = 0.0  # 1 centres the three AC voltages between the poles, as space vectors do.
    # These two are None where no record uses them, which leaves them out of the program.
    energy_bandwidth: Value | None = (
        None  # rad/s. Above 0, the arms' ripple is compensated and their energy controlled.
    )
    open_loop: Value | None = None  # 1 works the AC voltage out from the current's reference, not from its measurement.


class ControlState(NamedTuple):
    """Integrators and filters. Each field is [terminal, record]."""

    pll_angle: jax.Array
    pll_speed: jax.Array  # Above the nominal.
    dc_voltage_excess: jax.Array  # Filtered.
    active_current: jax.Array  # The outer loops' integrals, on the d and q axes.
    reactive_current: jax.Array
    ac_voltage_d: jax.Array  # The current loops' integrals.
    ac_voltage_q: jax.Array
    circulating_voltage_d: jax.Array
    circulating_voltage_q: jax.Array
    steady_leg_current: jax.Array
    arm_shortfall: jax.Array | None = None  # [side, phase, ...], filtered: volts below the mean of the six arms.


def regulate(
    circuit: Circuit,
    control: Control,
    point: OperatingPoint,
    state: ControlState,
    measured: CircuitState,
    source_voltage: jax.Array,
    tuning: Tuning | None = None,
    stiff: Array | bool = False,
) -> tuple[ControlState, jax.Array]:
    """One control period. Returns the new state and each arm's insertion index, nominally 0 to 1.

    On a `stiff` DC side there is no voltage to hold, and both ends hold the power.
    """
    gains = tuning or Tuning()
    frame = Frame.at(state.pll_angle)
    voltage = frame.to_dq(source_voltage)
    current = frame.to_dq(ac_current(measured.arm_current))
    state = _phase_locked_loop(circuit, control, gains, state, voltage[1])
    state, reference = _outer_loops(
        circuit, control, gains, point, state, voltage, current, dc_voltage(measured.cable_voltage), stiff
    )
    state, emf = _current_loops(circuit, control, gains, state, reference, voltage, current)
    phases, available = frame.to_phases(*emf), point.dc_voltage * circuit.headroom
    state, leg_drive = _circulating_loops(
        circuit, control, gains, state, frame.doubled(), circulating_current(measured.arm_current)
    )
    if tuning is not None:
        phases -= tuning.third_harmonic * (phases.max(axis=0) + phases.min(axis=0)) / 2
        available += tuning.compensation * (total(measured.capacitor_voltage) - available)
    if gains.energy_bandwidth is not None:
        state, balancing, share = _energy_loops(circuit, control, gains.energy_bandwidth, state, frame, measured)
        leg_drive += gains.leg_damping * balancing
        available = jnp.where(gains.energy_bandwidth > 0, share * point.dc_voltage * circuit.headroom, available)
    return state, (point.dc_voltage / 2 - phases * SIDE_SIGN - leg_drive) / available


def holds_dc_voltage(stiff: Array | bool) -> Value:
    """[terminal, record]"""
    return AT_GRID & jnp.logical_not(stiff)


def ac_power(voltage: _DQ, current: _DQ) -> tuple[jax.Array, jax.Array]:
    """The active and reactive power into an AC source."""
    (voltage_d, voltage_q), (current_d, current_q) = voltage, current
    active = voltage_d * current_d + voltage_q * current_q
    reactive = voltage_q * current_d - voltage_d * current_q
    return 1.5 * active, 1.5 * reactive


def _pi(
    control: Control, bandwidth: Value, inertia: float, integral: jax.Array, error: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The new integral and the output of a PI controller, tuned for the plant 1 / (inertia s)."""
    proportional = bandwidth * inertia * error
    return integral + control.period * _PI_CORNER * bandwidth * proportional, integral + proportional


def _low_pass(control: Control, bandwidth: float, filtered: jax.Array, value: jax.Array) -> jax.Array:
    return filtered - math.expm1(-bandwidth * control.period) * (value - filtered)


def _phase_locked_loop(
    circuit: Circuit, control: Control, gains: Tuning, state: ControlState, voltage_q: jax.Array
) -> ControlState:
    bandwidth = control.pll_bandwidth * gains.pll
    integral, speed = _pi(control, bandwidth, 1.0, state.pll_speed, voltage_q / circuit.peak_phase_voltage)
    angle = state.pll_angle + control.period * (math.tau * circuit.frequency + speed)
    return state._replace(pll_angle=jnp.where(angle > math.pi, angle - math.tau, angle), pll_speed=integral)


def _outer_loops(
    circuit: Circuit,
    control: Control,
    gains: Tuning,
    point: OperatingPoint,
    state: ControlState,
    voltage: _DQ,
    current: _DQ,
    pole_to_pole: jax.Array,
    stiff: Array | bool,
) -> tuple[ControlState, _DQ]:
    """The references of the AC current."""
    watts_per_amp = 1.5 * circuit.peak_phase_voltage
    power_out, reactive_out = ac_power(voltage, current)
    gain = control.period * control.power_bandwidth * gains.power / watts_per_amp
    order = TOWARDS_AC * point.power
    direct = gains.feedforward * order / watts_per_amp
    holding_power = direct + state.active_current + gain * (order - power_out)
    reactive = state.reactive_current - gain * (point.reactive_power - reactive_out)

    excess = _low_pass(control, control.dc_voltage_filter, state.dc_voltage_excess, pole_to_pole - point.dc_voltage)
    # From the DC side, the six arms store energy as one capacitor of 6 C / N would.
    inertia = 6 * circuit.capacitance / circuit.submodules * circuit.dc_voltage / watts_per_amp
    bandwidth = control.dc_voltage_bandwidth * gains.dc_voltage
    integral, holding_voltage = _pi(control, bandwidth, inertia, state.active_current, excess)

    def limited(amps: jax.Array) -> jax.Array:
        limit = control.current_limit * circuit.rated_power / watts_per_amp
        return jnp.clip(amps, -limit, limit)

    holds = holds_dc_voltage(stiff)
    state = state._replace(
        dc_voltage_excess=excess,
        active_current=jnp.where(holds, limited(integral), limited(holding_power) - direct),
        reactive_current=limited(reactive),
    )
    return state, (limited(jnp.where(holds, holding_voltage, holding_power)), state.reactive_current)


def _current_loops(
    circuit: Circuit, control: Control, gains: Tuning, state: ControlState, reference: _DQ, voltage: _DQ, current: _DQ
) -> tuple[ControlState, _DQ]:
    """The converter's internal AC voltage, with the source fed forward and the axes decoupled."""
    tuning = control, control.current_bandwidth * gains.current, circuit.ac_inductance
    integral_d, drive_d = _pi(*tuning, state.ac_voltage_d, reference[0] - current[0])
    integral_q, drive_q = _pi(*tuning, state.ac_voltage_q, reference[1] - current[1])
    reactance: Value = circuit.ac_reactance
    if gains.open_loop is not None:
        reactance -= gains.open_loop * circuit.ripple_reactance
        d, q = (jnp.where(gains.open_loop, *pair) for pair in zip(reference, current, strict=True))
        current = d, q
    emf = voltage[0] + drive_d - reactance * current[1], voltage[1] + drive_q + reactance * current[0]
    return state._replace(ac_voltage_d=integral_d, ac_voltage_q=integral_q), (
        computed_once(emf[0]),
        computed_once(emf[1]),
    )


def _circulating_loops(
    circuit: Circuit, control: Control, gains: Tuning, state: ControlState, frame: Frame, circulating: jax.Array
) -> tuple[ControlState, jax.Array]:
    """The voltage left across each leg's reactors, to cancel the second harmonic and to damp the cable."""
    current_d, current_q = frame.to_dq(circulating)
    tuning = control, control.circulating_bandwidth * gains.circulating, circuit.arm_inductance
    integral_d, drive_d = _pi(*tuning, state.circulating_voltage_d, -current_d)
    integral_q, drive_q = _pi(*tuning, state.circulating_voltage_q, -current_q)
    leg_current = total(circulating) / 3
    steady = _low_pass(control, control.dc_damping_washout, state.steady_leg_current, leg_current)
    state = state._replace(
        circulating_voltage_d=integral_d, circulating_voltage_q=integral_q, steady_leg_current=steady
    )
    damping = control.dc_damping_resistance * gains.dc_damping * (leg_current - steady)
    damping += gains.leg_damping * (circulating - leg_current)
    return state, frame.to_phases(drive_d, drive_q) - damping


def _energy_loops(
    circuit: Circuit, control: Control, bandwidth: Value, state: ControlState, frame: Frame, measured: CircuitState
) -> tuple[ControlState, jax.Array, jax.Array]:
    """The circulating currents that even out the arms' energies, and each arm's voltage over the mean of the six.

    A direct current moves energy from leg to leg, and one in phase with the AC voltage from upper arm to lower.
    The mean is left to follow the DC voltage, so the outer loops meet the same converter as without this control.
    """
    assert state.arm_shortfall is not None
    arms = total(jnp.where(is_bypassed(circuit, measured.capacitor_voltage), 0, measured.capacitor_voltage))
    arms = computed_once(jnp.maximum(arms, circuit.submodule_voltage))
    mean = computed_once(total(arms, axes=2)) / 6
    upper, lower = shortfall = _low_pass(
        control, _ENERGY_FILTER * math.tau * circuit.frequency, state.arm_shortfall, mean - arms
    )
    per_volt = bandwidth * circuit.capacitance / circuit.submodules
    current = per_volt * (upper + lower + 2 / circuit.modulation_index * (lower - upper) * frame.cos)
    return state._replace(arm_shortfall=shortfall), current - total(current) / 3, arms / mean
